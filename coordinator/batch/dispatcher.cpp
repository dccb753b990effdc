#include "coordinator/batch/dispatcher.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/records/window.hpp"

namespace poolshift {
namespace {

constexpr Millis spaces_last = std::chrono::seconds(10);

void add_progress(Batch& batch, const MoveRecord& move) {
    const auto planned = move.route.plan.bytes_to_copy;
    batch.bytes_copied += move.bytes_copied;
    batch.bytes_done +=
        move.cutovers.ready || move.committed() ? planned : std::min(planned, move.bytes_copied);
}

std::uint64_t batch_share(const std::string& id, const Unfinished& jobs,
                          const std::set<std::string>& working) {
    const auto batch_of_move = [&](const std::string& move) {
        const auto found = jobs.moves.find(move);
        return found == jobs.moves.end() ? std::string() : found->second.batch;
    };
    const auto batch = jobs.batches.find(batch_of_move(id));
    if (batch == jobs.batches.end()) return 0;
    const auto sharers = std::ranges::count(working, batch->first, batch_of_move);
    return batch->second.request.bandwidth.value_or(0) /
           std::uint64_t(std::max<std::ptrdiff_t>(1, sharers));
}

/// No cutover can start before the window opens, however little is left to copy.
void add_window(Batch& batch, Time now) {
    const auto opens = CutoverWindow::opens(batch.window, now);
    const bool waits = std::ranges::count(batch.waits, code::outside_window.name,
                                          [](const Waits& one) { return one.first.code; }) > 0 ||
                       std::ranges::any_of(batch.active, [](const Job& job) {
                           return job.state <= MoveState::catching_up;
                       });
    if (opens == now) return;
    batch.window_opens = opens;
    if (!waits || batch.state != BatchState::running) return;
    batch.left_ms =
        opens
            ? std::optional(std::max<Millis>(batch.left_ms.value_or(Millis()),
                                             std::chrono::ceil<std::chrono::seconds>(*opens - now)))
            : std::nullopt;
}

/// An agent switches no other disk of a guest while one of its cutovers needs attention.
bool waits_for_halted_disk(const MoveRecord& move, const Unfinished& jobs) {
    if (move.state != MoveState::catching_up || !move.cutovers.guest_busy ||
        move.asked.cancel_requested)
        return false;
    return std::ranges::any_of(jobs.moves, [&](const auto& entry) {
        const auto& other = entry.second;
        return other.state == MoveState::needs_attention && other.batch == move.batch &&
               other.halted_in == MoveState::cutting_over &&
               other.route.plan.host == move.route.plan.host &&
               other.route.plan.domain == move.route.plan.domain;
    });
}

}  // namespace

std::vector<std::string> Dispatcher::due(const MoveLimits& limits,
                                         std::map<std::string, Problem> absent) {
    // This uses the host's inventory and not the move's plan, since a guest may migrate away.
    std::map<std::string, std::string> in_maintenance;
    for (const auto& host : journal_.fleet.in_maintenance()) {
        for (const auto& disk : journal_.hosts.get(host).value_or(HostRecord{}).seen.disks) {
            if (disk.open) in_maintenance[disk.path] = host;
        }
    }
    std::vector<std::string> start;
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        const std::scoped_lock lock(mutex_);
        if (stopping_) return;
        conditions_.limits = limits;
        conditions_.now = clock_.now();
        conditions_.absent = std::move(absent);
        conditions_.in_maintenance = std::move(in_maintenance);
        auto made = schedule(jobs, conditions_);
        holds_ = std::move(made.holds);
        together_ = std::move(made.together);
        start = std::move(made.start);
        conditions_.working.insert(start.begin(), start.end());
        note_paces(jobs);
    });
    return start;
}

void Dispatcher::note_paces(const Unfinished& jobs) {
    if (conditions_.now - paced_ < std::chrono::seconds(1)) return;
    paced_ = conditions_.now;
    std::map<std::string, Batch> batches;
    for (const auto& [id, record] : jobs.batches)
        batches[id] = {.bytes_copied = record.bytes_copied, .bytes_done = record.bytes_done};
    for (const auto& [id, move] : jobs.moves) {
        if (!move.batch.empty()) add_progress(batches[move.batch], move);
    }
    std::erase_if(paces_, [&](const auto& pace) { return !batches.contains(pace.first); });
    for (const auto& [id, batch] : batches) paces_[id].note(paced_, batch);
}

void Dispatcher::finished(const std::string& id) {
    const std::scoped_lock lock(mutex_);
    conditions_.working.erase(id);
}

Permit Dispatcher::permit(const std::string& id) const {
    const auto& fleet = journal_.fleet;
    Permit permit{.held_hosts = fleet.sharing_a_host(fleet.rollout().value_or(Rollout{}).member),
                  .fleet_bandwidth = fleet.bandwidth(),
                  .level = journal_.levels.get().writing};
    permit.held_hosts.merge(fleet.in_maintenance());
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        const std::scoped_lock lock(mutex_);
        const auto hold = holds_.find(id);
        permit.awaits_host = hold != holds_.end() && hold->second == Hold::host_absent;
        // A copy goes on while its host is absent, since the agent may only be restarting.
        permit.copy = hold == holds_.end() || lets_copy(hold->second) || permit.awaits_host;
        permit.cut_over = hold == holds_.end() && !stopping_;
        permit.sharers = std::max<std::size_t>(1, conditions_.working.size());
        permit.batch_share = batch_share(id, jobs, conditions_.working);
        if (const auto others = together_.find(id); others != together_.end())
            permit.together = others->second;
        if (const auto* agreement = jobs.agreement(id)) {
            for (const auto& [name, stance] : agreement->parties) permit.parties.insert(name);
        }
    });
    return permit;
}

void Dispatcher::look_at_pools(PoolReader& storage, std::size_t full_percent) {
    const auto now = clock_.now();
    std::set<PoolSpec> pools;
    Promises unreported;
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        for (const auto& [id, move] : jobs.moves) pools.insert(filled_pool(move.route.plan));
        const std::scoped_lock lock(mutex_);
        writes_.note(jobs.moves, now);
        unreported = writes_.unreported();
    });
    if (pools.empty() || now - spaces_seen_ >= spaces_last) {
        spaces_.clear();
        spaces_seen_ = now;
    }
    std::erase_if(pools, [&](const PoolSpec& pool) {
        if (!storage.exists(pool)) return true;
        look_up(spaces_, pool, unreported, storage);
        const auto& space = spaces_.at(pool);
        return room_in(pool, unreported, spaces_) > 0 &&
               (space.used / 100 <= (space.used + space.free) / 10'000 * full_percent ||
                full_percent == 100);
    });
    const std::scoped_lock lock(mutex_);
    conditions_.full_pools = std::move(pools);
}

Promises Dispatcher::promised(const std::string& before) const {
    Promises all;
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        const std::scoped_lock lock(mutex_);
        all = writes_.promised(jobs.moves, before);
    });
    return all;
}

bool Dispatcher::wind_down() {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    const auto working = conditions_.working;
    lock.unlock();
    const auto in_cutover = [&](const MoveRecord& move) {
        return working.contains(move.id) && guards_source(move) && !move.waiting;
    };
    return journal_.moves.unfinished(in_cutover).empty();
}

std::optional<Problem> Dispatcher::waiting(const MoveRecord& move, const Unfinished& jobs) const {
    const auto hold = holds_.find(move.id);
    if (hold == holds_.end() || !can_park(move) || conditions_.working.contains(move.id))
        return move.waiting;
    return poolshift::explain(hold->second, move, jobs, conditions_);
}

Job Dispatcher::describe(const MoveRecord& move) const {
    auto job = job_of(move);
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        const std::scoped_lock lock(mutex_);
        job.waiting = waiting(move, jobs);
        if (const auto* agreement = jobs.agreement(move.id)) job.agreement = *agreement;
    });
    return job;
}

std::vector<std::string> Dispatcher::due_hand_overs() const {
    std::vector<std::string> due;
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        const std::scoped_lock lock(mutex_);
        for (const auto& [id, open] : jobs.hand_overs) {
            const auto hold = holds_.find(id);
            if (!open.agreement || open.agreement->has_answer() || !jobs.moves.contains(id) ||
                (hold != holds_.end() && hold->second == Hold::agreement))
                due.push_back(id);
        }
    });
    return due;
}

void Dispatcher::add_moves(Batch& batch, const Unfinished& jobs) const {
    const std::scoped_lock lock(mutex_);
    // Each kind of hold is explained once, since thousands of moves may share it.
    std::map<Hold, std::size_t> places;
    for (const auto& [id, move] : jobs.moves) {
        if (!batch.id.empty() && move.batch != batch.id) continue;
        if (move.batch.empty()) {
            ++batch.counts.volumes;
            batch.bytes_to_copy += move.route.plan.bytes_to_copy;
        }
        add_progress(batch, move);
        if (is_at_rest(move.state)) {
            ++batch.need_attention;
        } else if (conditions_.working.contains(id)) {
            batch.active.push_back(job_of(move));
        } else if (const auto hold = holds_.find(id); hold != holds_.end()) {
            const auto [place, is_new] = places.emplace(hold->second, batch.waits.size());
            if (is_new)
                batch.waits.push_back({poolshift::explain(hold->second, move, jobs, conditions_)});
            ++batch.waits[place->second].volumes;
        }
    }
    if (!batch.waits.empty()) batch.waiting = batch.waits.front().first;
    if (const auto pace = paces_.find(batch.id); pace != paces_.end()) pace->second.add_to(batch);
}

Batch Dispatcher::describe(const BatchRecord& given) const {
    Batch batch;
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        const auto found = jobs.batches.find(given.id);
        // The batch's record must be read at the same moment as its moves.
        if (found == jobs.batches.end()) {
            batch = batch_of(given.ended() ? given : journal_.batches.get(given.id));
            if (const auto open = jobs.open_hand_overs_of(given.id); open > 0) {
                batch.state = BatchState::running;
                batch.waiting = Problem{
                    code::awaits_records,
                    fmt::format("a workflow, such as Cinder, has yet to record {} of its moves",
                                open)};
            }
            return;
        }
        const auto& record = found->second;
        batch = batch_of(record);
        add_moves(batch, jobs);
        add_window(batch, clock_.now());
        const auto idle = [&](const auto& entry) {
            const auto& move = entry.second;
            return move.batch != record.id || move.state == MoveState::needs_attention ||
                   waits_for_halted_disk(move, jobs) ||
                   (move.state == MoveState::queued && !move.asked.cancel_requested &&
                    (record.too_many_failures(batch.need_attention) ||
                     (jobs.moves.contains(move.after) &&
                      !has_ended(jobs.moves.at(move.after).state))));
        };
        const auto held_up = [&](const Job& job) {
            return waits_for_halted_disk(jobs.moves.at(job.id), jobs);
        };
        if (!std::ranges::all_of(jobs.moves, idle) || !std::ranges::all_of(batch.active, held_up))
            return;
        batch.state = record.too_many_failures(batch.need_attention) &&
                              record.counts.unfinished() > batch.need_attention
                          ? BatchState::stopped
                          : BatchState::needs_attention;
        batch.left_ms.reset();
    });
    return batch;
}

Batch Dispatcher::activity() const {
    Batch all;
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        for (const auto& [id, record] : jobs.batches) {
            all.counts.volumes += record.counts.unfinished() + record.counts.complete;
            all.counts.complete += record.counts.complete;
            all.bytes_to_copy += record.bytes_to_copy;
            all.bytes_done += record.bytes_done;
            all.bytes_copied += record.bytes_copied;
        }
        add_moves(all, jobs);
    });
    return all;
}

void Dispatcher::explain(std::vector<BatchEntry>& entries) const {
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        const std::scoped_lock lock(mutex_);
        for (auto& entry : entries) {
            const auto move = jobs.moves.find(entry.move);
            if (move != jobs.moves.end() && !entry.reason)
                entry.reason = waiting(move->second, jobs);
        }
    });
}

}  // namespace poolshift
