#include "coordinator/dispatcher.hpp"

#include <algorithm>

namespace poolshift {

std::vector<std::string> Dispatcher::due(const MoveLimits& limits) {
    return journal_.look([&](const Live& live) {
        const std::scoped_lock lock(mutex_);
        if (stopping_) return std::vector<std::string>();
        conditions_.limits = limits;
        conditions_.now = clock_.now();
        auto made = schedule(live, conditions_);
        holds_ = std::move(made.holds);
        together_ = std::move(made.together);
        conditions_.working.insert(made.start.begin(), made.start.end());
        return made.start;
    });
}

void Dispatcher::finished(const std::string& id) {
    const std::scoped_lock lock(mutex_);
    conditions_.working.erase(id);
}

Permit Dispatcher::permit(const std::string& id) const {
    return journal_.look([&](const Live& live) {
        const std::scoped_lock lock(mutex_);
        const auto hold = holds_.find(id);
        const auto others = together_.find(id);
        const auto& fleet = live.fleet;
        return Permit{
            .copy = hold == holds_.end() || lets_copy(hold->second),
            .cut_over = hold == holds_.end() && !stopping_,
            .held_hosts = sharing_a_host(live, fleet.rollout ? fleet.rollout->member : ""),
            .fleet_bandwidth = fleet.bandwidth,
            .sharers = std::max<std::size_t>(1, conditions_.working.size()),
            .level = live.levels.writing,
            .together = others == together_.end() ? std::vector<std::string>() : others->second};
    });
}

void Dispatcher::look_at_pools(Storage& storage, std::size_t full_percent) {
    std::set<PoolSpec> pools;
    journal_.look([&](const Live& live) {
        for (const auto& [id, move] : live.moves) pools.insert(filled_pool(move));
    });
    std::erase_if(pools, [&](const PoolSpec& pool) {
        if (!storage.exists(pool)) return true;
        const auto space = storage.space(pool);
        return space.used / 100 <= (space.used + space.free) / 10'000 * full_percent ||
               full_percent == 100;
    });
    const std::scoped_lock lock(mutex_);
    conditions_.full_pools = std::move(pools);
}

bool Dispatcher::wind_down() {
    return journal_.look([&](const Live& live) {
        const std::scoped_lock lock(mutex_);
        stopping_ = true;
        return std::ranges::none_of(conditions_.working, [&](const std::string& id) {
            const auto move = live.moves.find(id);
            return move != live.moves.end() && guards_source(move->second) && !move->second.waiting;
        });
    });
}

std::optional<Problem> Dispatcher::waiting(const MoveRecord& move, const Live& live) const {
    const auto hold = holds_.find(move.id);
    if (hold == holds_.end() || !can_park(move) || conditions_.working.contains(move.id))
        return move.waiting;
    return poolshift::explain(hold->second, move, live);
}

Job Dispatcher::describe(const MoveRecord& move) const {
    return journal_.look([&](const Live& live) {
        const std::scoped_lock lock(mutex_);
        auto job = job_of(move);
        job.waiting = waiting(move, live);
        return job;
    });
}

void Dispatcher::add_moves(Batch& batch, const Live& live) const {
    const std::scoped_lock lock(mutex_);
    for (const auto& [id, move] : live.moves) {
        if (!batch.id.empty() && move.batch != batch.id) continue;
        const auto planned = move.route.plan.bytes_to_copy;
        if (move.batch.empty()) {
            ++batch.counts.volumes;
            batch.bytes_to_copy += planned;
        }
        batch.bytes_copied += move.bytes_copied;
        batch.bytes_done +=
            move.ready || move.committed() ? planned : std::min(planned, move.bytes_copied);
        if (is_at_rest(move.state)) {
            ++batch.need_attention;
        } else if (conditions_.working.contains(id)) {
            batch.active.push_back(job_of(move));
        } else if (!batch.waiting) {
            batch.waiting = waiting(move, live);
        }
    }
}

Batch Dispatcher::describe(const BatchRecord& given) const {
    return journal_.look([&](const Live& live) {
        const auto found = live.batches.find(given.id);
        // It must be of the same moment as its moves.
        if (found == live.batches.end())
            return batch_of(given.ended() ? given : journal_.batch(given.id));
        const auto& record = found->second;
        auto batch = batch_of(record);
        add_moves(batch, live);
        const auto idle = [&](const auto& entry) {
            const auto& move = entry.second;
            return move.batch != record.id || move.state == MoveState::needs_attention ||
                   (move.state == MoveState::queued && !move.cancel_requested &&
                    (record.too_many_failures(batch.need_attention) ||
                     (live.moves.contains(move.after) &&
                      !has_ended(live.moves.at(move.after).state))));
        };
        if (!std::ranges::all_of(live.moves, idle) || !batch.active.empty()) return batch;
        batch.state = record.too_many_failures(batch.need_attention) &&
                              record.counts.unfinished() > batch.need_attention
                          ? BatchState::stopped
                          : BatchState::needs_attention;
        return batch;
    });
}

Batch Dispatcher::activity() const {
    return journal_.look([&](const Live& live) {
        Batch all;
        for (const auto& [id, record] : live.batches) {
            all.counts.volumes += record.counts.unfinished() + record.counts.complete;
            all.counts.complete += record.counts.complete;
            all.bytes_to_copy += record.bytes_to_copy;
            all.bytes_done += record.bytes_done;
            all.bytes_copied += record.bytes_copied;
        }
        add_moves(all, live);
        return all;
    });
}

void Dispatcher::explain(std::vector<BatchEntry>& entries) const {
    journal_.look([&](const Live& live) {
        const std::scoped_lock lock(mutex_);
        for (auto& entry : entries) {
            const auto move = live.moves.find(entry.move);
            if (move != live.moves.end() && !entry.reason)
                entry.reason = waiting(move->second, live);
        }
    });
}

}  // namespace poolshift
