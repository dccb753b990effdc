#include "coordinator/fleet/news.hpp"

#include "coordinator/move/guard_list.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift {

HeartbeatReply News::gather(const ClusterMap& clusters) const {
    HeartbeatReply news{.epoch = journal_.epoch()};
    std::vector<MoveRecord> cutting_over;
    journal_.look([&](const Live& live) {
        news.levels = live.levels;
        for (const auto& revocation : live.fleet.revoked) {
            if (!revocation.only_agent) news.revoked.push_back(revocation);
        }
        for (const auto& [id, move] : live.moves) {
            if (move.attempt) cutting_over.push_back(move);
            if (move.attempt || move.restored) news.cutovers.push_back(id);
            if (move.throttle && !is_at_rest(move.state)) news.throttles.push_back(id);
        }
    });
    news.guard = guard_list(clusters, cutting_over, journal_.retired());
    news.guard_revision = digest_of(encode(*news.guard));
    return news;
}

HeartbeatReply News::reply_to(const Heartbeat& heartbeat, const ClusterMap& clusters) {
    if (heartbeat.member.role != Role::agent) return {journal_.epoch()};
    const std::scoped_lock lock(mutex_);
    if (const auto now = journal_.news(); now != made_at_ || clusters != clusters_) {
        news_ = gather(clusters);
        guard_ = *std::exchange(news_.guard, std::nullopt);
        made_at_ = now;
        clusters_ = clusters;
    }
    auto reply = news_;
    if (heartbeat.guard_revision != reply.guard_revision) reply.guard = guard_;
    return reply;
}

}  // namespace poolshift
