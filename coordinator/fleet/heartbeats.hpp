#pragma once

#include <mutex>

#include "coordinator/journal/journal.hpp"

namespace poolshift {

/// Makes the leader's reply to a heartbeat. The reply is gathered again only after a change.
class Heartbeats {
public:
    explicit Heartbeats(const Journal& journal) : journal_(journal) {}

    HeartbeatReply answer(const Heartbeat& heartbeat, const ClusterMap& clusters, Time now);

private:
    void gather(const ClusterMap& clusters, bool soon_again);

    const Journal& journal_;
    std::mutex mutex_;
    std::optional<std::uint64_t> changes_gathered_;
    Time gathered_at_{};
    bool shortened_ = false;
    ClusterMap clusters_;
    HeartbeatReply for_agents_;
    GuardList guard_;
};

}  // namespace poolshift
