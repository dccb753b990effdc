#pragma once

#include <map>
#include <mutex>

#include "coordinator/fleet/hosts.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift {

/// Spares a batch's plans the same questions: a host's logins to Ceph cost more than the rest of a
/// plan. An answer is kept for a few seconds, and a refusal never.
class RecentChecks : public Inspection {
public:
    RecentChecks(Inspection& hosts, Clock& clock) : hosts_(hosts), clock_(clock) {}

    std::vector<HostReport> inventory(const InventoryRequest& request) override {
        return hosts_.inventory(request);
    }
    std::vector<Revocation> removed_hosts() override { return hosts_.removed_hosts(); }
    void check_access(const std::string& host, const AccessRequest& request) override;
    std::optional<HostStack> stack(const std::string& host) override;

private:
    struct Answers {
        Time since{};
        std::vector<AccessRequest> allowed{};
        std::optional<HostStack> stack{};
    };

    /// The caller holds the mutex.
    Answers& answers_of(const std::string& host);

    Inspection& hosts_;
    Clock& clock_;
    std::mutex mutex_;
    std::map<std::string, Answers> answers_;
};

}  // namespace poolshift
