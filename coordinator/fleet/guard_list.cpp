#include "coordinator/fleet/guard_list.hpp"

#include <algorithm>
#include <set>

#include "poolshift/cutover/claim.hpp"

namespace poolshift {

GuardList guard_list(ClusterMap clusters, const std::vector<MoveRecord>& unfinished,
                     const RetiredIndex& retired, std::size_t names) {
    std::vector<GuardEntry> entries;
    std::set<ImageSpec> arriving;
    // The guard must know the cluster of any monitor that a move writes into an XML, whatever
    // ceph.conf says.
    const auto learn = [&](const Location& location) {
        for (const auto& monitor : location.monitors) {
            auto& known = clusters[location.image.pool.cluster];
            if (std::ranges::count(known, monitor) == 0) known.push_back(monitor);
        }
    };
    for (const auto& record : unfinished) {
        const auto& destination = record.route.destination.image;
        learn(record.route.destination);
        if (record.stage() == MoveState::cutting_over || record.committed())
            arriving.insert(destination);
        if (record.stage() == MoveState::cutting_over && record.attempt && record.attempt->live()) {
            std::ranges::copy(guard_entries(record.attempt->request), std::back_inserter(entries));
            continue;
        }
        if (!guards_source(record)) continue;
        entries.push_back(
            {record.request.source, GuardReason::cutting_over, destination, record.id});
        // Where the proof has failed, the claim's verdict is in doubt.
        const bool in_doubt = record.state == MoveState::needs_attention &&
                              record.halted_in != MoveState::cutting_over;
        if (record.attempt && !record.attempt->agent_leads() && record.attempt->claimed() &&
            !in_doubt)
            entries.back().claimed = record.route.source.id;
    }
    for (const auto& old : retired.newest(names)) {
        learn(old.location);
        if (!old.guarded || arriving.contains(old.name)) continue;
        entries.push_back(
            {old.name, GuardReason::moved, retired.latest(old).location.image, old.move});
    }
    return {std::move(clusters), std::move(entries)};
}

}  // namespace poolshift
