#include "coordinator/fleet/heartbeats.hpp"

#include "coordinator/fleet/guard_list.hpp"
#include "poolshift/support/encoding.hpp"

namespace poolshift {

void Heartbeats::gather(const ClusterMap& clusters) {
    HeartbeatReply reply{.epoch = journal_.epoch(),
                         .levels = journal_.levels.get(),
                         .revoked = journal_.fleet.revoked()};
    std::erase_if(reply.revoked, std::mem_fn(&Revocation::only_agent));
    std::vector<MoveRecord> cutting_over;
    journal_.moves.with_unfinished([&](const Unfinished& jobs) {
        for (const auto& [id, move] : jobs.moves) {
            if (move.attempt) cutting_over.push_back(move);
            if (move.attempt || move.restored) reply.cutovers.push_back(id);
        }
    });
    guard_ = guard_list(clusters, cutting_over, journal_.retired.index());
    reply.guard_revision = digest_of(encode(guard_));
    for_agents_ = std::move(reply);
}

HeartbeatReply Heartbeats::answer(const Heartbeat& heartbeat, const ClusterMap& clusters) {
    if (heartbeat.member.role != Role::agent) return {journal_.epoch()};
    const std::scoped_lock lock(mutex_);
    if (const auto changes = journal_.changes_for_agents();
        changes != changes_gathered_ || clusters != clusters_) {
        gather(clusters);
        changes_gathered_ = changes;
        clusters_ = clusters;
    }
    auto reply = for_agents_;
    if (heartbeat.guard_revision != reply.guard_revision) reply.guard = guard_;
    return reply;
}

}  // namespace poolshift
