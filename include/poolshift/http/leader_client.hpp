#pragma once

#include <string>
#include <vector>

#include "poolshift/http/http.hpp"

namespace poolshift::http {

/// Sends requests to whichever coordinator leads. For one thread.
class LeaderClient {
public:
    explicit LeaderClient(std::vector<std::string> coordinators);

    /// Throws `no-coordinator` if none answers, and `not-leader` if none of those that do leads.
    /// After either, the next call looks for the leader again.
    std::string call(const Request& request, Millis timeout);

private:
    std::string find_leader() const;

    std::vector<std::string> coordinators_;
    std::string leader_;
};

}  // namespace poolshift::http
