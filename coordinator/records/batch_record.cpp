#include "coordinator/records/batch_record.hpp"

#include <algorithm>
#include <span>

#include "poolshift/support/text.hpp"

#include <fmt/core.h>

namespace poolshift {
namespace {

constexpr std::size_t most_stopped_guests = 20;

}  // namespace

bool BatchRecord::too_many_failures(std::size_t need_attention) const {
    return request.max_failures > 0 &&
           counts.failed + need_attention >= failures_accepted + request.max_failures;
}

void BatchRecord::count(const BatchEntry& entry, int times) {
    // Unsigned arithmetic wraps, so this subtracts too.
    const auto step = std::size_t(times);
    switch (entry.state) {
        case EntryState::complete: counts.complete += step; break;
        case EntryState::skipped: counts.skipped += step; break;
        case EntryState::refused: counts.refused += step; break;
        case EntryState::failed: counts.failed += step; break;
        case EntryState::cancelled: counts.cancelled += step; break;
        default: return;
    }
    bytes_done += entry.bytes_to_copy * step;
}

void BatchRecord::note_ended(const MoveRecord& move) {
    if (move.state == MoveState::complete &&
        (move.work() == Work::follow || move.work() == Work::prove))
        extra.without_copy = extra.without_copy.value_or(0) + 1;
    for (const auto& host : move.unasked.value_or(std::vector<std::string>())) {
        auto& hosts = extra.unasked ? *extra.unasked : extra.unasked.emplace();
        if (std::ranges::count(hosts, host) == 0) hosts.push_back(host);
    }
    const auto& guest = move.extra.stopped_guest;
    if (!guest) return;
    auto& guests = extra.stopped_guests ? *extra.stopped_guests : extra.stopped_guests.emplace();
    if (guests.size() > most_stopped_guests || std::ranges::count(guests, *guest) > 0) return;
    guests.push_back(guests.size() < most_stopped_guests ? *guest : "more guests");
}

BatchEntry entry_of(const MoveRecord& move) {
    const auto state = move.state == MoveState::complete    ? EntryState::complete
                       : move.state == MoveState::failed    ? EntryState::failed
                       : move.state == MoveState::cancelled ? EntryState::cancelled
                                                            : EntryState::unfinished;
    return {move.request.source,
            move.route.destination.image,
            state,
            move.id,
            move.route.plan.bytes_to_copy,
            move.error};
}

EntryReport report_of(const MoveRecord& move, const RetiredIndex& retired) {
    EntryReport report{.guests = move.extra.guests.value_or(std::vector<VolumeUser>()),
                       .pause_ms = move.cutovers.pause_ms,
                       .bytes_copied = move.bytes_copied,
                       .undone_by = move.extra.undone_by};
    if (const auto start =
            std::ranges::find(move.timeline, MoveState::planning, &StateChange::state);
        start != move.timeline.end())
        report.started = start->at;
    if (has_ended(move.state)) report.ended = move.timeline.back().at;
    for (const auto& check : move.checks) {
        if (check.ok) report.checks.push_back(check.name);
    }
    if (const auto later = retired.find(move.destination()); report.undone_by) {
        report.since.push_back("undone by move " + *report.undone_by);
    } else if (later && later->move > move.id) {
        report.since.push_back(retired.whereabouts(*later));
    }
    for (const auto& order : move.asked.orders) {
        if (order.what == "purge")
            report.since.push_back(
                fmt::format("its source was purged by {} at {}", order.by, to_string(order.at)));
    }
    return report;
}

Batch batch_of(const BatchRecord& record) {
    const auto& counts = record.counts;
    const auto ending = counts.cancelled > 0                 ? BatchState::cancelled
                        : counts.failed + counts.refused > 0 ? BatchState::failed
                                                             : BatchState::complete;
    const auto going = record.paused ? BatchState::paused : BatchState::running;
    Batch batch{.id = record.id,
                .state = record.ended() ? ending : going,
                .counts = counts,
                .bytes_copied = record.bytes_copied,
                .bytes_to_copy = record.bytes_to_copy,
                .bytes_done = record.bytes_done,
                .orders = record.orders,
                .warnings = record.extra.warnings.value_or(std::vector<std::string>()),
                .hosts_not_asked = record.extra.unasked,
                .changes = record.extra.changes,
                .from = record.extra.from.value_or(std::vector<PoolSpec>()),
                .to = record.extra.to.value_or(std::vector<PoolSpec>()),
                .window = record.request.window,
                .bandwidth = record.request.bandwidth};
    if (const auto& hosts = record.extra.unasked) batch.unchecked.push_back(absent_hosts(*hosts));
    if (const auto& guests = record.extra.stopped_guests)
        batch.warnings.push_back(stop_warning(join(*guests)));
    if (record.request.drain && !record.request.takes_dependents()) {
        batch.unchecked.push_back({"dependents",
                                   "images of other pools that have their data or their parent in "
                                   "the drained one; --dependents takes them"});
    }
    if (counts.complete == 0) return batch;
    const auto checks = record.request.move.reconnects()
                            ? std::span<const std::string_view>(reconnect_checks)
                            : proof_checks;
    const auto without_copy = record.extra.without_copy.value_or(0);
    if (without_copy < counts.complete) batch.checked.assign(checks.begin(), checks.end());
    if (without_copy > 0) {
        batch.unchecked.push_back(
            {"no-copy", fmt::format("a move's checks, for the {} jobs that followed a parent or "
                                    "proved a copy; they have checks of their own",
                                    without_copy)});
    }
    std::ranges::copy(unseen_users({}), std::back_inserter(batch.unchecked));
    batch.unchecked.push_back(
        {"each-move", "what `poolshift show MOVE` lists for each of its moves"});
    return batch;
}

}  // namespace poolshift
