#include "coordinator/fleet/heartbeats.hpp"

#include "coordinator/fleet/guard_list.hpp"
#include "poolshift/support/encoding.hpp"

namespace poolshift {

namespace {

/// A batch of small moves changes the guard's list many times a second, and each time every agent
/// gets and stores all of it. So the list has only the newest names, until it has stood still.
constexpr std::size_t many_moves = 20;
constexpr std::size_t names_in_a_rush = 50;
constexpr Millis stillness = std::chrono::seconds(2);

}  // namespace

void Heartbeats::gather(const ClusterMap& clusters, bool soon_again) {
    HeartbeatReply reply{.epoch = journal_.epoch(),
                         .levels = journal_.levels.get(),
                         .revoked = journal_.fleet.revoked()};
    std::erase_if(reply.revoked, std::mem_fn(&Revocation::only_agent));
    std::vector<MoveRecord> cutting_over;
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        shortened_ = soon_again && jobs.moves.size() > many_moves;
        for (const auto& [id, move] : jobs.moves) {
            if (move.attempt) cutting_over.push_back(move);
            if (move.attempt || move.restored) reply.cutovers.push_back(id);
        }
    });
    guard_ = guard_list(clusters, cutting_over, journal_.retired.index(),
                        shortened_ ? names_in_a_rush : max_guarded_names);
    reply.guard_revision = digest_of(encode(guard_));
    for_agents_ = std::move(reply);
}

HeartbeatReply Heartbeats::answer(const Heartbeat& heartbeat, const ClusterMap& clusters,
                                  Time now) {
    if (heartbeat.member.role != Role::agent) return {journal_.epoch()};
    const std::scoped_lock lock(mutex_);
    const bool still = now - gathered_at_ > stillness;
    if (const auto changes = journal_.changes_for_agents();
        changes != changes_gathered_ || clusters != clusters_ || (shortened_ && still)) {
        gather(clusters, !still);
        gathered_at_ = now;
        changes_gathered_ = changes;
        clusters_ = clusters;
    }
    auto reply = for_agents_;
    if (heartbeat.guard_revision != reply.guard_revision) reply.guard = guard_;
    return reply;
}

}  // namespace poolshift
