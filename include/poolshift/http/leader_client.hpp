#pragma once

#include <string>
#include <vector>

#include "poolshift/http/http.hpp"
#include "poolshift/http/tls.hpp"

namespace poolshift::http {

/// Spaces out a daemon's attempts to renew its certificate.
class Renewals {
public:
    /// Returns whether to try now. `asked` means that the leader says the authority was replaced.
    bool begin(const Peer& own, bool asked, Time now);

private:
    Time last_{};
};

/// Sends requests to whichever coordinator leads. Threads must not share it.
class LeaderClient {
public:
    LeaderClient(Tls& tls, std::vector<std::string> coordinators);

    /// Finds the leader if it is not known, and adopts the fleet's level from it. Throws
    /// `no-coordinator` if no coordinator answers, and `not-leader` if some answer but none leads.
    void locate();
    /// After a failure, the next call looks for the leader again.
    std::string call(const Request& request, Millis timeout);
    /// Returns whether the leader, when it was found, trusted other authorities than this identity.
    bool trusts_differently();
    /// Gets a new certificate for the same key, and saves it with the authorities to trust.
    void renew(const std::vector<std::string>& hosts);

    void use(std::vector<std::string> coordinators);
    /// Stops accepting answers from these removed coordinators.
    void distrust(std::vector<Revocation> revoked) { revoked_ = std::move(revoked); }

private:
    Callee callee(const std::string& url) const;

    Tls& tls_;
    Client client_;
    std::vector<std::string> coordinators_;
    std::vector<Revocation> revoked_;
    std::string leader_;
    std::optional<std::string> authorities_;
};

}  // namespace poolshift::http
