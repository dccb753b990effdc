#include "coordinator/batch/estimate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::uint64_t guessed_rate = 100 * mib;
constexpr Seconds guessed_overhead{5};
/// A shorter copy is mostly overhead, and says little of the rate.
constexpr std::uint64_t least_telling_bytes = 256 * mib;
constexpr Millis remembered = std::chrono::minutes(1);

Millis whole_seconds(Seconds time) {
    constexpr Seconds longest = std::chrono::years(100);
    return std::chrono::ceil<std::chrono::seconds>(std::min(time, longest));
}

Time last_entered(const MoveRecord& move, MoveState state) {
    Time at = move.timeline.back().at;
    for (const auto& change : move.timeline) at = change.state == state ? change.at : at;
    return at;
}

Time first_entered(const MoveRecord& move, MoveState state) {
    const auto change = std::ranges::find(move.timeline, state, &StateChange::state);
    return change == move.timeline.end() ? move.timeline.back().at : change->at;
}

bool was_steered(const MoveRecord& move) {
    return std::ranges::count_if(move.asked.orders,
                                 [](const Order& order) { return order.what != "purge"; }) > 1;
}

/// Returns the combined bytes a second of concurrent copies, without held or limited moves.
std::optional<double> rate_of(const std::vector<const MoveRecord*>& moves) {
    std::vector<std::pair<Time, Time>> spans;
    double bytes = 0;
    for (const auto* move : moves) {
        if (move->route.plan.method != Method::precopy || move->asked.bandwidth > 0 ||
            was_steered(*move) || move->bytes_copied < least_telling_bytes)
            continue;
        spans.emplace_back(first_entered(*move, MoveState::copying),
                           first_entered(*move, MoveState::catching_up));
        bytes += double(move->route.plan.bytes_to_copy);
    }
    std::ranges::sort(spans);
    Seconds busy{};
    Time reached{};
    for (const auto& [start, end] : spans) {
        busy += std::max(end, reached) - std::max(start, reached);
        reached = std::max(end, reached);
    }
    return busy.count() > 0 && bytes > 0 ? std::optional(bytes / busy.count()) : std::nullopt;
}

/// Returns a move's median time outside its copy. Mirrors are left out: they copy in the cutover.
Seconds overhead_of(const std::vector<const MoveRecord*>& moves) {
    std::vector<Millis> times;
    for (const auto* move : moves) {
        if (move->route.plan.method != Method::precopy) continue;
        times.push_back(first_entered(*move, MoveState::copying) -
                        first_entered(*move, MoveState::planning) + move->timeline.back().at -
                        last_entered(*move, MoveState::cutting_over));
    }
    std::ranges::sort(times);
    return times.empty() ? guessed_overhead : Seconds(times[times.size() / 2]);
}

}  // namespace

Estimate estimate(const Workload& work, const std::vector<MoveRecord>& history) {
    std::vector<const MoveRecord*> all;
    std::vector<const MoveRecord*> alike;
    for (const auto& move : history) {
        if (move.state != MoveState::complete || move.timeline.empty() ||
            move.route.plan.work != work.like.work)
            continue;
        const auto& plan = move.route.plan;
        // Between clusters all data passes through the leader and a link, which set another pace.
        if (plan.source.pool.cluster != work.like.source.pool.cluster ||
            plan.destination.pool.cluster != work.like.destination.pool.cluster)
            continue;
        all.push_back(&move);
        if (plan.source.pool == work.like.source.pool &&
            plan.destination.pool == work.like.destination.pool)
            alike.push_back(&move);
    }
    const auto here = rate_of(alike);
    const auto anywhere = rate_of(all);
    auto rate = here.value_or(anywhere.value_or(double(guessed_rate)));
    const char* basis = here       ? "as earlier moves between these pools"
                        : anywhere ? "as earlier moves between other pools"
                                   : "a guess, since no large volume has been moved lately";
    for (const auto limit : {work.bandwidth * work.at_once, work.fleet_bandwidth}) {
        if (limit == 0 || double(limit) >= rate) continue;
        rate = double(limit);
        basis = "the bandwidth limit";
    }
    const auto turns = std::ceil(double(work.moves) / double(work.at_once));
    return {whole_seconds(Seconds(double(work.bytes) / rate) +
                          turns * overhead_of(alike.empty() ? all : alike)),
            std::uint64_t(rate), basis};
}

void Pace::note(Time now, const Batch& batch) {
    // The counts can fall, since a retry takes the failed moves out of them.
    if (!samples_.empty() &&
        (batch.bytes_done < samples_.back().done || batch.bytes_copied < samples_.back().copied))
        samples_.clear();
    samples_.push_back({now, batch.bytes_copied, batch.bytes_done});
    while (now - samples_.front().at > remembered) samples_.pop_front();
}

void Pace::add_to(Batch& batch) const {
    if (samples_.size() < 2) return;
    const auto& first = samples_.front();
    const auto& last = samples_.back();
    const Seconds span = last.at - first.at;
    batch.bytes_per_second = std::uint64_t(double(last.copied - first.copied) / span.count());
    if (last.done == first.done || batch.state != BatchState::running) return;
    const auto left = batch.bytes_to_copy - std::min(batch.bytes_to_copy, batch.bytes_done);
    // With nothing left to copy, only cutovers and waits of unknown length remain.
    if (left == 0) return;
    batch.left_ms = whole_seconds(span * double(left) / double(last.done - first.done));
}

}  // namespace poolshift
