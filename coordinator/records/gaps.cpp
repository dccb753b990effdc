#include "coordinator/records/gaps.hpp"

#include <fmt/core.h>

#include "poolshift/support/text.hpp"

namespace poolshift {

std::string describe_removed(const std::vector<Revocation>& hosts) {
    constexpr std::size_t most_named = 10;
    std::vector<std::string> named;
    for (auto host = hosts.rbegin(); host != hosts.rend() && named.size() < most_named; ++host)
        named.push_back(fmt::format("{} (on {:.10})", host->name, to_string(host->at)));
    if (hosts.size() > most_named)
        named.push_back(fmt::format("{} more", hosts.size() - most_named));
    return "the definitions on hosts that were removed from the fleet are unknown: " + join(named);
}

Gap absent_hosts(const std::vector<std::string>& hosts) {
    return {"absent-hosts",
            fmt::format("the definitions on {:.500}, which could not be asked; they are changed "
                        "when the host returns",
                        join(hosts))};
}

std::vector<Gap> unseen_users(const std::vector<Revocation>& removed_hosts) {
    std::vector<Gap> gaps{
        {"other-users",
         "stopped guests on hosts that were not asked, `virsh save` files, backing files that only "
         "a qcow2 header names, and readers that set no watch"}};
    if (!removed_hosts.empty()) gaps.push_back({"removed-hosts", describe_removed(removed_hosts)});
    return gaps;
}

}  // namespace poolshift
