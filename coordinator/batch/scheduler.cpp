#include "coordinator/batch/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/plan/room.hpp"
#include "coordinator/records/window.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

/// Nothing holds a move that may have fenced its source, or that has only to clear up.
bool must_run(const MoveRecord& move) { return !can_park(move) || move.asked.cancel_requested; }

/// This many moves that copy nothing may run beyond the limits. Each has a worker and a connection.
constexpr std::size_t most_clearing_up = 16;

PoolSpec whole(const PoolSpec& pool) { return {pool.cluster, pool.name}; }

const Problem* absent_host(const MoveRecord& move, const Conditions& conditions) {
    if (conditions.absent.empty()) return nullptr;
    for (const auto* image : {&move.request.source, &move.route.destination.image}) {
        if (const auto found = conditions.absent.find(image->path());
            found != conditions.absent.end())
            return &found->second;
    }
    return nullptr;
}

Problem awaited_parties(const MoveRecord& move, const Unfinished& jobs) {
    std::vector<std::string> awaited;
    if (const auto* agreement = jobs.agreement(move.id)) {
        for (const auto& [name, stance] : agreement->parties) {
            if (stance == Stance::asked) awaited.push_back(name);
        }
    }
    if (awaited.empty()) awaited.push_back(move.request.hand_over.value_or(HandOver{}).owner);
    return {code::awaits_agreement,
            fmt::format("its cutover waits for {:.300} to agree", join(awaited))};
}

class Scheduler {
public:
    Scheduler(const Unfinished& jobs, const Conditions& conditions)
        : jobs_(jobs), conditions_(conditions) {}

    Schedule run() {
        std::map<std::string, std::size_t> halted;
        for (const auto& [id, move] : jobs_.moves) {
            if (is_at_rest(move.state)) {
                ++halted[move.batch];
            } else if (is_answered(move)) {
                ++turns_[move.request.source.pool];
            }
        }
        for (const auto& [id, batch] : jobs_.batches) {
            batches_[id] = {batch.paused, batch.too_many_failures(halted[id]),
                            !CutoverWindow::is_open(batch.request.window, conditions_.now)};
        }
        group_by_guest();
        std::vector<const MoveRecord*> begun;
        std::vector<const MoveRecord*> queued;
        for (const auto& [id, move] : jobs_.moves) {
            if (is_at_rest(move.state)) continue;
            auto hold = hold_on(move);
            if (hold == Hold::agreement && !take_turn(move)) hold = Hold::turn;
            if (!hold && waits_for_other_disks(move)) hold = Hold::other_disks;
            if (hold) result_.holds[id] = *hold;
            if (conditions_.working.contains(id)) {
                occupy(move);
            } else if (must_run(move)) {
                urgent_.push_back(&move);
            } else if (!hold || (lets_copy(*hold) && !move.cutovers.ready)) {
                (move.state == MoveState::queued ? queued : begun).push_back(&move);
            }
        }
        for (const auto* move : urgent_) start_urgent(*move);
        // Moves that have begun go first, since their copies fall behind while they wait.
        for (const auto* move : begun) start_within_limits(*move);
        for (const auto* move : queued) start_within_limits(*move);
        return std::move(result_);
    }

private:
    struct BatchHolds {
        bool paused = false;
        bool stopped = false;
        bool outside_window = false;
    };

    std::optional<Hold> hold_on(const MoveRecord& move) {
        const auto& batch = batches_[move.batch];
        const bool queued = move.state == MoveState::queued;
        if (move.asked.paused) return Hold::paused;
        if (batch.paused) return Hold::batch_paused;
        if (queued && batch.stopped) return Hold::too_many_failures;
        if (queued && jobs_.moves.contains(move.after)) return Hold::parent;
        if (conditions_.full_pools.contains(filled_pool(move.route.plan))) return Hold::pool_full;
        if (absent_host(move, conditions_) != nullptr) return Hold::host_absent;
        if (!conditions_.in_maintenance.empty() &&
            conditions_.in_maintenance.contains(move.request.source.path()))
            return Hold::maintenance;
        if (batch.outside_window) return Hold::window;
        return move.request.asks_first() && !is_agreed(move) ? std::optional(Hold::agreement)
                                                             : std::nullopt;
    }

    bool is_answered(const MoveRecord& move) const {
        const auto* agreement = jobs_.agreement(move.id);
        return agreement != nullptr && agreement->has_answer();
    }

    bool is_agreed(const MoveRecord& move) const {
        const auto* agreement = jobs_.agreement(move.id);
        return agreement != nullptr && agreement->all_at_least(Stance::agreed);
    }

    /// A workflow that is asked to agree keeps its users from the volume, so few ask at a time.
    bool take_turn(const MoveRecord& move) {
        if (!move.cutovers.ready) return false;
        const bool guest_has_turn =
            any_other_disk(move, [&](const MoveRecord& other) { return is_answered(other); });
        return is_answered(move) || guest_has_turn ||
               turns_[move.request.source.pool]++ < conditions_.limits.pool;
    }

    /// A guest is reconnected once, so its disks wait for each other's parties.
    bool awaits_only_parties(const MoveRecord& move) {
        return move.request.reconnects() && hold_on(move) == Hold::agreement;
    }

    /// A disk that is held, or past its cutover, keeps no other disk of its guest waiting. Disks
    /// that are reopened have a cutover apart from those that move.
    void group_by_guest() {
        using Guest = std::tuple<std::string_view, std::string_view, std::string_view, bool>;
        std::map<Guest, std::vector<std::string>> guests;
        for (const auto& [id, move] : jobs_.moves) {
            const auto& plan = move.route.plan;
            if (!move.batch.empty() && !plan.host.empty() &&
                move.state <= MoveState::cutting_over && !move.asked.cancel_requested &&
                !move.restored && !(move.attempt && move.attempt->readers) &&
                (!can_park(move) || !hold_on(move) || awaits_only_parties(move)))
                guests[{move.batch, plan.host, plan.domain, move.reopens()}].push_back(id);
        }
        for (const auto& [guest, ids] : guests) {
            for (const auto& id : ids) {
                std::ranges::copy_if(ids, std::back_inserter(result_.together[id]),
                                     [&](const std::string& other) { return other != id; });
            }
        }
        std::erase_if(result_.together, [](const auto& entry) { return entry.second.empty(); });
    }

    template <class Test>
    bool any_other_disk(const MoveRecord& move, const Test& test) const {
        const auto others = result_.together.find(move.id);
        return others != result_.together.end() &&
               std::ranges::any_of(others->second,
                                   [&](const std::string& id) { return test(jobs_.moves.at(id)); });
    }

    bool waits_for_other_disks(const MoveRecord& move) const {
        return can_park(move) && any_other_disk(move, [&](const MoveRecord& other) {
                   return can_park(other) && (!other.cutovers.ready ||
                                              (other.request.asks_first() && !is_agreed(other)));
               });
    }

    /// Once a guest's disks are all copied, their moves take the last steps together, whatever the
    /// limits. The moves with a worker would otherwise wait for those that cannot get one.
    bool follows_other_disks(const MoveRecord& move) const {
        return !waits_for_other_disks(move) && any_other_disk(move, [&](const MoveRecord& other) {
            return working_.contains(other.id);
        });
    }

    static std::set<PoolSpec> pools_of(const MoveRecord& move) {
        return {whole(move.request.source.pool), whole(move.route.destination.image.pool)};
    }

    void occupy(const MoveRecord& move) {
        working_.insert(move.id);
        // An undo ends by removing its snapshot, and waits a second for the monitors to commit
        // that.
        if (move.route.reused && move.state == MoveState::retiring &&
            ++ending_undos_ <= most_clearing_up)
            return;
        ++in_fleet_;
        for (const auto& pool : pools_of(move)) ++in_pool_[pool];
        if (!move.route.plan.host.empty()) ++on_host_[move.route.plan.host];
    }

    void start(const MoveRecord& move) {
        occupy(move);
        result_.start.push_back(move.id);
    }

    /// A restore or a cancel can make thousands of moves urgent.
    void start_urgent(const MoveRecord& move) {
        const bool can_wait = move.state <= MoveState::catching_up;
        if (can_wait && in_fleet_ >= conditions_.limits.fleet + most_clearing_up) {
            result_.holds[move.id] = Hold::fleet_limit;
        } else {
            start(move);
        }
    }

    std::optional<Hold> limit_on(const MoveRecord& move) {
        const auto& limits = conditions_.limits;
        if (in_fleet_ >= limits.fleet) return Hold::fleet_limit;
        for (const auto& pool : pools_of(move)) {
            if (in_pool_[pool] >= limits.pool) return Hold::pool_limit;
        }
        if (on_host_[move.route.plan.host] >= limits.host) return Hold::host_limit;
        return std::nullopt;
    }

    /// A move that has its agreement was already limited in `take_turn`.
    void start_within_limits(const MoveRecord& move) {
        if (const auto limit = limit_on(move);
            limit && !follows_other_disks(move) && !(move.cutovers.ready && is_agreed(move))) {
            result_.holds[move.id] = *limit;
        } else {
            start(move);
        }
    }

    const Unfinished& jobs_;
    const Conditions& conditions_;
    Schedule result_;
    std::vector<const MoveRecord*> urgent_;
    std::map<std::string, BatchHolds> batches_;
    std::set<std::string_view> working_;
    std::size_t in_fleet_ = 0;
    std::size_t ending_undos_ = 0;
    std::map<PoolSpec, std::size_t> in_pool_;
    std::map<PoolSpec, std::size_t> turns_;
    std::map<std::string, std::size_t> on_host_;
};

}  // namespace

Schedule schedule(const Unfinished& jobs, const Conditions& conditions) {
    return Scheduler(jobs, conditions).run();
}

Problem explain(Hold hold, const MoveRecord& move, const Unfinished& jobs,
                const Conditions& conditions) {
    const auto resume = [](const std::string& id) {
        return fmt::format("Run `poolshift resume {}`.", id);
    };
    switch (hold) {
        case Hold::paused: return {code::paused, "it is paused", resume(move.id)};
        case Hold::batch_paused: return {code::paused, "its batch is paused", resume(move.batch)};
        case Hold::too_many_failures:
            return {code::too_many_failures, "its batch has reached --max-failures",
                    resume(move.batch)};
        case Hold::pool_full:
            return {code::pool_full, to_string(filled_pool(move.route.plan)) + " is nearly full"};
        case Hold::host_absent: return *absent_host(move, conditions);
        case Hold::maintenance: {
            const auto& host = conditions.in_maintenance.at(move.request.source.path());
            return {code::maintenance, "its cutover waits for the maintenance of " + host,
                    fmt::format("Run `poolshift fleet maintenance exit {}` when that has ended.",
                                host)};
        }
        case Hold::window: {
            const auto batch = jobs.batches.find(move.batch);
            const auto window = batch == jobs.batches.end() ? "" : batch->second.request.window;
            const bool has_zone = window.find('/') != std::string::npos || window.ends_with("UTC");
            const auto opens = CutoverWindow::opens(window, conditions.now);
            return {code::outside_window,
                    fmt::format("its cutover waits for the window {}{}, which {}", window,
                                has_zone ? "" : " UTC",
                                opens ? fmt::format("opens at {:.16}Z", to_string(*opens))
                                      : "will not open again"),
                    fmt::format("`poolshift reschedule {}` changes that.", move.batch)};
        }
        case Hold::turn:
            return {code::pool_limit, "its cutover waits for those of its pool that are before it"};
        case Hold::agreement: return awaited_parties(move, jobs);
        case Hold::other_disks:
            return {code::other_disks,
                    "its cutover waits for the other disks of " + move.route.plan.domain};
        case Hold::parent:
            return {code::parent_first,
                    "it is a clone, and waits for its parent's move " + move.after};
        case Hold::fleet_limit: return {code::fleet_limit, "the fleet is at `max_moves`"};
        case Hold::pool_limit:
            return {code::pool_limit, "one of its pools is at `max_moves_per_pool`"};
        case Hold::host_limit: break;
    }
    return {code::host_limit, move.route.plan.host + " is at `max_moves_per_host`"};
}

}  // namespace poolshift
