#include "coordinator/move/plan/reconnect.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/plan/checks.hpp"
#include "coordinator/move/plan/descendants.hpp"
#include "coordinator/move/plan/monitor_names.hpp"
#include "coordinator/move/plan/owners.hpp"
#include "coordinator/move/plan/parents.hpp"
#include "coordinator/move/plan/pool_settings.hpp"

namespace poolshift {
namespace {

/// Returns the monitors to write into the disks, or none if every disk may keep its own.
std::vector<Monitor> monitors_for(const MoveRequest& request, const Placement& placement,
                                  ImageReader& storage) {
    const auto& cluster = request.source.pool.cluster;
    const auto addresses = storage.monitor_addresses(cluster);
    const auto is_gone = [&](const Monitor& one) { return is_missing_from(one, addresses); };
    const auto chosen = request.monitors.empty() ? storage.monitors(cluster) : request.monitors;
    // The hosts' logins would not show one wrong address among several.
    if (const auto wrong = std::ranges::find_if(chosen, is_gone); wrong != chosen.end()) {
        throw Error(
            code::unknown_cluster,
            fmt::format("the cluster '{}' has no monitor at {}", cluster, to_string(*wrong)),
            "`ceph mon dump` lists its monitors. Correct --monitors, or `monitors` in "
            "poolshift.toml.");
    }
    require_monitors_of(cluster, chosen, storage);
    // Host names, and a disk with no monitors, follow the DNS or a ceph.conf by themselves.
    const auto is_stale = [&](const Attachment& attachment) {
        const auto& named = attachment.disk->source.monitors;
        const bool has_addresses = !named.empty() && is_missing_from(named.front(), {});
        return std::ranges::any_of(named, is_gone) ||
               (has_addresses && named.size() < chosen.size());
    };
    return !request.monitors.empty() || std::ranges::any_of(placement.attachments, is_stale)
               ? chosen
               : std::vector<Monitor>();
}

Planned plan_reopening(const MoveRequest& request, const ImageRef& source, const ImageInfo& image,
                       const std::vector<HostReport>& reports, const Planning& planning,
                       Work work) {
    const bool follows = work == Work::follow;
    auto& storage = planning.storage;
    const auto& name = request.source;
    if (const auto low = level_obstacle(request, true, planning.level)) throw Error(*low);

    const auto placement =
        place(request, name, storage.watchers(source), reports, storage.clusters());
    if (placement.refusal) throw Error(*placement.refusal);
    if (const auto odd = size_obstacle(name, image, placement)) throw Error(*odd);
    if (const auto host = unknown_host(reports)) throw Error(*host);
    if (follows && !awaited_host(reports)) refuse_managed_image(request, placement.attachments);
    Route route{.plan = {.source = name, .destination = name, .work = work},
                .source = source,
                .destination = {name}};
    if (!follows)
        route.destination = {name, monitors_for(request, placement, storage), request.credentials};
    note_delay(route, placement, storage);
    if (placement.guest) require_uncached(storage, name.pool);
    AccessRequest wanted{.pools = {name.pool}};
    if (!image.data_pool.empty()) wanted.pools.push_back({name.pool.cluster, image.data_pool});
    check_guests_access(route.destination, wanted,
                        image.parent && !placement.attachments.empty()
                            ? pools_read_through(image.parent->image, storage)
                            : std::vector<PoolSpec>(),
                        placement, planning.hosts);
    check_releases(placement, planning.hosts);
    describe_guests(route, placement);
    std::vector<std::string> warnings;
    for (const auto& warning :
         {follows ? std::nullopt : manager_warning(request, placement.attachments),
          check_monitor_names(placement.attachments, storage.clusters()[name.pool.cluster])}) {
        if (warning) route.plan.notes.push_back("Warning: " + warnings.emplace_back(*warning));
    }
    return {route,
            placement.delay,
            warnings,
            guests_of(placement, reports),
            {image.size, image.data_pool},
            changes_of(route.destination, placement)};
}

}  // namespace

Planned plan_reconnect(const MoveRequest& request, const Planning& planning) {
    const auto [source, image] = find_source(request.source, planning.storage, planning.retired);
    return plan_reopening(request, source, image,
                          planning.hosts.inventory({{request.source.path()}}), planning,
                          Work::reconnect);
}

std::optional<Planned> plan_following(MoveRequest request, const Route& copying,
                                      const ImageInfo& image,
                                      const std::vector<PoolSpec>& ancestors,
                                      const Planning& planning) try {
    auto& storage = planning.storage;
    const auto below = storage.descendants(copying.source);
    const auto reports = planning.hosts.inventory(readers_of(request.source, below));
    if (any_is_open(below, reports, storage.clusters())) return std::nullopt;
    // A connection keeps the capabilities that it began with, so a running guest gets a new one.
    request.reconnect = true;
    const auto own = below.empty() ? reports : planning.hosts.inventory({{request.source.path()}});
    auto planned = plan_reopening(request, copying.source, image, own, planning, Work::follow);
    require_access_to_follow(request.source, below, reports, ancestors, storage, planning.hosts);
    auto& route = planned.route;
    route.source_parent = copying.source_parent;
    route.destination_parent = copying.destination_parent;
    route.plan.reason = "the clone gets the copy of its parent, and nothing is copied";
    return planned;
} catch (const Error& error) {
    if (error.code() != code::unsupported_disk && error.code() != code::no_access) throw;
    return std::nullopt;
}

}  // namespace poolshift
