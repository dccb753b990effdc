// The actions that only level 1 has.

#include <algorithm>
#include <set>

#include "coordinator/move/level1/level1.hpp"
#include "coordinator/move/mover.hpp"

namespace poolshift {

Pass level1::final_pass(const MoveRecord& record) {
    const bool live = record.attempt && record.attempt->live();
    return {.source = record.route.source,
            .destination = record.destination(),
            .from = record.copy.base,
            .scan = live ? Scan::quick : Scan::thorough,
            .flatten = !record.route.destination_parent};
}

void Mover::copy_diff(const Snapshot& snapshot) {
    const auto& state = record_.copy;
    storage().copy({.source = record_.route.source,
                    .destination = record_.destination(),
                    .from = state.base,
                    .to = snapshot.id,
                    .scan = state.dirty ? Scan::reconcile : Scan::thorough,
                    .flatten = !record_.route.destination_parent,
                    .offset = state.offset,
                    .bandwidth = bandwidth(),
                    .compared_next = snapshot.name == state.round && !state.compared},
                   checkpoints(true));
}

void Mover::copy_last_diff() {
    auto pass = level1::final_pass(record_);
    pass.bandwidth = bandwidth();
    storage().copy(pass, checkpoints(false));
    // Read apart from the copy, whose chunks a bandwidth limit cuts differently.
    record_.attempt.value().status.seal = storage().digest(level1::final_pass(record_));
}

void Mover::unthrottle(const std::vector<HostReport>& hosts) {
    const auto held = record_.level1.throttle.value();
    // A live migration takes the limits along.
    std::set<std::string> holders{held.host};
    bool seen = false;
    for (const auto& host : hosts) {
        const auto domain =
            std::ranges::find(host.domains, held.throttle.disk.domain, &Domain::uuid);
        if (domain == host.domains.end()) continue;
        holders.insert(host.host);
        seen = seen || domain->active();
    }
    if (const auto unknown = unreachable_host(hosts); unknown && !seen) throw Error(*unknown);
    for (const auto& host : holders) fleet_.hosts.unthrottle(host, held.throttle);
    record_.level1.throttle.reset();
}

}  // namespace poolshift
