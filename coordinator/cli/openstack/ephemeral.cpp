// This file chooses the disks for `move --server`.

#include <fmt/core.h>

#include "coordinator/cli/openstack/checks/obstacles.hpp"
#include "coordinator/cli/openstack/cloud.hpp"
#include "coordinator/cli/openstack/retype.hpp"
#include "coordinator/records/drivers.hpp"
#include "poolshift/model/managers.hpp"
#include "poolshift/support/text.hpp"

#include <set>

namespace poolshift::cli::openstack {
namespace {

/// A host that does not look in the pool would give an evacuated server a new, empty disk.
std::vector<std::string> hosts_without_pool(const std::map<std::string, bool>& hosts,
                                            const WorkflowList& heard, const PoolSpec& pool) {
    std::set<std::string> ready;
    const Drivers drivers(heard.workflows);
    for (const auto& host : drivers.hosts) {
        if (host.login_to(pool, pool.cluster) != nullptr) ready.insert(host.name);
    }
    std::vector<std::string> blind;
    for (const auto& [host, is_up] : hosts) {
        if (is_up && !ready.contains(host)) blind.push_back(host);
    }
    return blind;
}

}  // namespace

void choose_ephemeral_disks(Session& session, const std::string& server, BatchRequest& batch) {
    auto& move = batch.move;
    const auto to = move.to.value();
    if (!to.space.empty() || !move.name.empty())
        throw Error(code::bad_request,
                    "Nova would not find a disk in a namespace, or by a new name");
    if (!is_uuid(lower_case(server)))
        throw Error(code::bad_request, fmt::format("--server takes a UUID, and not '{}'", server),
                    "`openstack server list --all-projects` shows it.");
    Cloud::require_login();
    Cloud cloud;
    // This comes first, since Nova tells anyone but an admin that another project has no server.
    const auto hosts = cloud.compute_hosts();
    const auto found = cloud.server(server);
    if (found.host.empty() || found.status == "RESCUE" || found.status == "VERIFY_RESIZE")
        throw Error(code::server_busy, fmt::format("the server {} is {}", found.id, found.status));
    batch.guest = {found.id, batch.guest.value_or(GuestDisks{}).pool};
    batch.match = {found.id + "_*"};
    move.keep_parent = glance_snapshot;
    move.hand_over = {"nova", {{"server", found.id}, {"host", found.host}}, true};
    for (;; real_clock().sleep(std::chrono::seconds(1))) {
        const auto heard = session.get<WorkflowList>("/v1/workflows");
        const auto blind = hosts_without_pool(hosts, heard, to);
        if (blind.empty()) break;
        if (heard.listening_ms < roll_call) continue;
        // A mistyped pool is no reason to restart every nova-compute.
        session.post<BatchPlan>("/v1/batch-plans", batch, planning_time);
        throw Error(code::unlisted_pool,
                    fmt::format("Nova would not look for the disks in {} on {:.500}", to.name,
                                join(blind)));
    }
    for (const auto& [host, is_up] : hosts) {
        if (!is_up)
            complain(
                fmt::format("nova-compute is down on {}, so its ephemeral_pools are unknown", host),
                fmt::format("They must have {} before it is started.", to.name));
    }
}

}  // namespace poolshift::cli::openstack
