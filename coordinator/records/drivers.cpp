#include "coordinator/records/drivers.hpp"

#include <algorithm>

#include "poolshift/model/codec.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

constexpr std::string_view nova_prefix = "nova:";

/// The detail "login CLUSTER" has a Ceph user, a space and a secret.
ComputeHost compute_host(Workflow workflow) {
    ComputeHost host{workflow.name.substr(nova_prefix.size()), workflow.details["agent"]};
    for (const auto& text : split(workflow.details["pools"], ",")) {
        if (text.empty()) continue;
        auto pool = PoolSpec::stored(text);
        if (text.find("::") == std::string::npos) pool.cluster.clear();
        const auto login = split(workflow.details["login " + pool.cluster], " ");
        auto& credentials = host.pools[pool];
        if (login.size() == 2) credentials = {login[0], lower_case(login[1])};
    }
    return host;
}

}  // namespace

const std::optional<Credentials>* ComputeHost::login_to(const PoolSpec& pool,
                                                        const std::string& home) const {
    auto found = pools.find(pool);
    if (found == pools.end() && pool.cluster == home)
        found = pools.find({"", pool.name, pool.space});
    return found == pools.end() ? nullptr : &found->second;
}

Drivers::Drivers(const std::vector<Workflow>& workflows) {
    for (auto workflow : workflows) {
        auto& details = workflow.details;
        if (workflow.name.starts_with(nova_prefix)) {
            if (!details.contains("misfit")) hosts.push_back(compute_host(workflow));
        } else if (details.contains("backend") &&
                   std::ranges::count(backends, details["backend"], &CinderBackend::name) == 0) {
            try {
                const auto move = decode<MoveRequest>(details["move"], Reading::reply);
                backends.push_back({details["backend"], move.to.value_or(PoolSpec{}), move});
            } catch (const Error& error) {
                log::warning("workflows", workflow.name + " is passed over: " + error.what());
            }
        }
    }
}

}  // namespace poolshift
