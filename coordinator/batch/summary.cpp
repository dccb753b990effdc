#include "coordinator/batch/summary.hpp"

#include <algorithm>
#include <numeric>

#include "coordinator/batch/approval.hpp"
#include "coordinator/batch/estimate.hpp"
#include "coordinator/move/decide/methods/method.hpp"

namespace poolshift {
namespace {

constexpr std::size_t most_examples = 5;

using Moves = std::vector<const PlannedEntry*>;

std::vector<PoolNeed> space_for(const Moves& moves, const Planning& planning, std::size_t at_once) {
    std::map<PoolSpec, PoolNeed> needs;
    Spaces spaces;
    const auto need_of = [&](const PoolSpec& pool) -> PoolNeed& {
        const auto [need, is_new] = needs.try_emplace(pool, PoolNeed{pool});
        if (!is_new) return need->second;
        look_up(spaces, pool, planning.promised, planning.storage);
        need->second.free = room_in(pool, planning.promised, spaces);
        return need->second;
    };
    std::map<PoolSpec, std::vector<std::uint64_t>> overlays;
    for (const auto* move : moves) {
        const auto& plan = move->made.route.plan;
        const auto& source = move->made.source;
        need_of(pool_with_data(plan.destination.pool, plan.data_pool)).copies += plan.space_needed;
        need_of(pool_with_data(plan.source.pool, source.data_pool)).retired += plan.bytes_to_copy;
        if (plan.host.empty() || plan.method != Method::precopy) continue;
        const auto& from = need_of(pool_with_data(plan.source.pool, {}));
        const auto& to = need_of(pool_with_data(plan.destination.pool, {}));
        const bool there = overlay_goes_to_destination({from.free, to.free}, source.size);
        overlays[there ? to.pool : from.pool].push_back(source.size);
    }
    std::vector<PoolNeed> all;
    for (auto& [pool, need] : needs) {
        auto& sizes = overlays[pool];
        std::ranges::sort(sizes, std::greater());
        sizes.resize(at_once);
        need.overlays = std::reduce(sizes.begin(), sizes.end());
        all.push_back(need);
    }
    return all;
}

std::vector<PlannedGuest> guests_of(const Moves& moves) {
    std::map<std::pair<std::string, std::string>, PlannedGuest> by_host;
    for (const auto* move : moves) {
        for (const auto& guest : move->made.guests) {
            auto& known = by_host[{guest.host, guest.domain}];
            known = {guest.domain, guest.host, known.running || guest.running, known.disks + 1};
        }
    }
    std::vector<PlannedGuest> all;
    for (const auto& [key, guest] : by_host) all.push_back(guest);
    return all;
}

std::vector<Refusals> refusals_of(const std::vector<BatchEntry>& entries) {
    std::vector<Refusals> all;
    for (const auto& entry : entries) {
        if (entry.state != EntryState::refused) continue;
        const auto reason = entry.reason.value_or(Problem{});
        auto kind =
            std::ranges::find(all, reason.code, [](const Refusals& one) { return one.first.code; });
        if (kind == all.end()) kind = all.insert(kind, {reason});
        if (++kind->volumes <= most_examples) kind->examples.push_back(entry.source);
    }
    std::ranges::stable_sort(all, std::greater(), &Refusals::volumes);
    return all;
}

}  // namespace

BatchPlan summarise(const std::vector<PlannedEntry>& planned, const Planning& planning,
                    const std::vector<MoveRecord>& history, std::uint64_t fleet_bandwidth) {
    BatchPlan plan{.counts = {planned.size()}};
    Moves moves;
    for (const auto& one : planned) {
        plan.entries.push_back(one.entry);
        if (one.entry.state == EntryState::skipped) ++plan.counts.skipped;
        if (one.entry.state == EntryState::refused) ++plan.counts.refused;
        if (one.entry.state != EntryState::planned) continue;
        moves.push_back(&one);
        plan.entries.back().work = one.made.route.plan.work;
        plan.entries.back().facts = facts_of(one);
        plan.bytes_to_copy += one.made.route.plan.bytes_to_copy;
        plan.space_needed += one.made.route.plan.space_needed;
        if (!one.made.route.plan.work) plan.space_free = one.made.route.plan.space_free;
    }
    plan.refusals = refusals_of(plan.entries);
    if (moves.empty()) return plan;
    const auto limits = planning.config.coordinator.value_or(default_coordinator()).max_moves;
    const auto at_once = std::min({limits.fleet, limits.pool, moves.size()});
    plan.space = space_for(moves, planning, at_once);
    plan.guests = guests_of(moves);
    plan.estimate = estimate(
        {.like = std::ranges::max(moves, {},
                                  [](const PlannedEntry* one) { return one->entry.bytes_to_copy; })
                     ->made.route.plan,
         .moves = moves.size(),
         .bytes = plan.bytes_to_copy,
         .at_once = at_once,
         .bandwidth = moves.front()->request.bandwidth,
         .fleet_bandwidth = fleet_bandwidth},
        history);
    return plan;
}

}  // namespace poolshift
