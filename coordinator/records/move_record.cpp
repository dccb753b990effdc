#include "coordinator/records/move_record.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace poolshift {
namespace {

constexpr std::size_t longest_timeline = 200;

void require_unfinished(const MoveRecord& record) {
    if (has_ended(record.state))
        throw Error(code::conflict, fmt::format("move {} is {}", record.id, name_of(record.state)));
}

void require_halted(const MoveRecord& record, std::string remedy) {
    if (record.state == MoveState::needs_attention) return;
    throw Error(
        code::conflict,
        fmt::format("move {} is {}, and does not need attention", record.id, name_of(record.state)),
        std::move(remedy));
}

}  // namespace

void MoveRecord::enter(MoveState next, Time now) {
    if (next == MoveState::needs_attention) halted_in = state;
    state = next;
    waiting.reset();
    if (timeline.size() == longest_timeline)
        timeline.erase(timeline.begin() + longest_timeline / 2);
    timeline.push_back({next, now});
}

ImageSpec MoveRecord::overlay() const {
    if (attempt && !attempt->request.terms.overlay.image.name.empty())
        return attempt->request.terms.overlay.image;
    return {route.source.pool, names().overlay(cutovers.attempts)};
}

CutoverRequest MoveRecord::cutover() const {
    if (attempt && attempt->request.attempt > 0) return attempt->request;
    return {.move = id,
            .relocation = {request.source, route.destination},
            .source = route.source,
            .destination = destination()};
}

std::string MoveRecord::present_name_of(const PoolSpec& pool, PoolReader& storage) const {
    const auto whole = to_string(PoolSpec{pool.cluster, pool.name});
    if (!extra.pool_ids || !extra.pool_ids->contains(whole)) return pool.name;
    for (const auto& [name, pool_id] : storage.pool_ids(pool.cluster)) {
        if (pool_id == extra.pool_ids->at(whole)) return name;
    }
    return pool.name;
}

void MoveRecord::set_check(Check check) {
    const auto found = std::ranges::find(checks, check.name, &Check::name);
    (found == checks.end() ? checks.emplace_back() : *found) = std::move(check);
}

bool MoveRecord::passed(std::string_view check) const {
    const auto found = std::ranges::find(checks, check, &Check::name);
    return found != checks.end() && found->ok;
}

void MoveRecord::note_in_use(bool in_use) {
    if (in_use) {
        extra.stopped_guest.reset();
    } else if (!route.plan.domain.empty()) {
        extra.stopped_guest = route.plan.domain;
    }
}

void MoveRecord::note_guests(std::vector<VolumeUser> guests) {
    // A shared image can have any number of guests, and the record is written at each checkpoint.
    constexpr std::size_t most = 20;
    guests.resize(std::min(guests.size(), most));
    extra.guests = guests.empty() ? std::nullopt : std::optional(std::move(guests));
}

std::string first_id_at(Time time) {
    return fmt::format("{:011x}", std::max(time, Time()).time_since_epoch().count());
}

MoveRecord new_move(std::string id, const MoveRequest& request, Route route, const Order& order) {
    MoveRecord record{.id = std::move(id),
                      .request = request,
                      .route = std::move(route),
                      .asked = {.bandwidth = request.bandwidth, .orders = {order}}};
    record.enter(MoveState::queued, order.at);
    return record;
}

bool can_park(const MoveRecord& record) {
    return record.state <= MoveState::catching_up && !record.restored;
}

bool guards_source(const MoveRecord& record) {
    if (has_ended(record.state) || record.cleanup.source_retired || !record.attempt) return false;
    // After the cutover of a move in place, the name belongs to the proved copy.
    if (record.in_place() && record.stage() != MoveState::cutting_over) return false;
    return record.committed() || record.stage() == MoveState::cutting_over;
}

void note_order(std::vector<Order>& orders, const Order& order) {
    if (orders.size() == longest_timeline) orders.erase(orders.begin() + 1);
    orders.push_back(order);
}

std::string stop_warning(std::string_view guests) {
    return fmt::format(
        "{} stopped, or gave up the disk, during the move. poolshift starts no guest: if nobody "
        "meant that, see \"A guest that dies in the cutover\" in docs/recovery.md.",
        guests);
}

Job job_of(const MoveRecord& record) {
    const auto& plan = record.route.plan;
    auto notes = plan.notes;
    if (const auto& guest = record.extra.stopped_guest)
        notes.push_back("Warning: " + stop_warning(*guest));
    if (const auto& why = record.extra.backed_out)
        notes.push_back(fmt::format("The last cutover backed out, because {}.", why->message));
    return {.id = record.id,
            .state = record.state,
            .source = record.request.source,
            .destination = plan.destination,
            .method = plan.method,
            .host = plan.host,
            .domain = plan.domain,
            .bytes_copied = record.bytes_copied,
            .bytes_to_copy = plan.bytes_to_copy,
            .pause_ms = record.cutovers.pause_ms,
            .cutover_attempts = record.cutovers.attempts,
            .cancellable = !has_ended(record.state) && !record.committed(),
            .checks = record.checks,
            .notes = std::move(notes),
            .timeline = record.timeline,
            .waiting = record.waiting,
            .error = record.error,
            .orders = record.asked.orders,
            .batch = record.batch,
            .bandwidth = record.asked.bandwidth,
            .hand_over = record.request.hand_over,
            .overlay_ms = record.extra.overlay_ms,
            .unchecked = record.extra.unchecked,
            .guests = record.extra.guests,
            .hosts_not_asked = record.unasked,
            .work = plan.work,
            .undone_by = record.extra.undone_by};
}

void request_cancel(MoveRecord& record, Time now) {
    if (record.state == MoveState::cancelled) return;
    if (record.committed()) {
        throw Error(
            code::conflict,
            fmt::format("move {} is past its commit point, and cannot be cancelled", record.id),
            fmt::format("A complete move is taken back with `poolshift undo {}`.", record.id));
    }
    if (has_ended(record.state))
        throw Error(code::conflict, fmt::format("move {} has failed already", record.id));
    const bool halted = record.state == MoveState::needs_attention;
    const auto cause = halted ? record.error.value_or(Problem{}).code : "";
    // The agent would take a second cancel for a retry, and save the guest.
    if (std::exchange(record.asked.cancel_requested, true) && cause == code::libvirt_wrong) return;
    record.asked.discard_last_copy = cause == code::source_gone;
    if (halted) request_retry(record, now);
}

void request_retry(MoveRecord& record, Time now) {
    require_halted(record, "To repeat a move that has ended, run `poolshift move` again.");
    record.enter(record.halted_in, now);
    if (record.state != MoveState::backing_out) record.error.reset();
    record.cutovers.failed_attempts = 0;
    record.extra.backed_out.reset();
    if (!record.attempt) return;
    record.attempt->repointed = false;
    ++record.attempt->request.look;
    const auto look_again = [](CutoverOutcome& outcome) {
        if (outcome == CutoverOutcome::needs_attention) outcome = CutoverOutcome::running;
    };
    look_again(record.attempt->status.outcome);
    if (auto& readers = record.attempt->readers) {
        for (auto& reader : *readers) look_again(reader.status.outcome);
    }
}

void request_forget(MoveRecord& record, Time now) {
    require_halted(record, "Use `poolshift cancel` for a move that is under way.");
    if (record.work() == Work::follow && record.halted_in == MoveState::retiring) {
        throw Error(code::conflict, "only this job can tell when the clone's old parent may go",
                    "Mend what it waits for, or stop that guest. Then run `poolshift retry`.");
    }
    record.enter(MoveState::failed, now);
    record.error = Problem{
        code::forgotten, "an operator ended it after: " + record.error.value_or(Problem{}).message,
        "Nothing was removed. `poolshift verify` lists what is left."};
}

void request_pause(MoveRecord& record, bool paused) {
    require_unfinished(record);
    record.asked.paused = paused;
}

void request_limit(MoveRecord& record, std::uint64_t bandwidth) {
    require_unfinished(record);
    record.asked.bandwidth = bandwidth;
}

}  // namespace poolshift
