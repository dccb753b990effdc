#pragma once

#include <mutex>

#include "coordinator/journal/journal.hpp"

namespace poolshift {

/// What the leader tells each member with its heartbeat. It is made again only after a change.
class News {
public:
    explicit News(const Journal& journal) : journal_(journal) {}

    HeartbeatReply reply_to(const Heartbeat& heartbeat, const ClusterMap& clusters);

private:
    HeartbeatReply gather(const ClusterMap& clusters) const;

    const Journal& journal_;
    std::mutex mutex_;
    std::optional<std::uint64_t> made_at_;
    ClusterMap clusters_;
    HeartbeatReply news_;
    GuardList guard_;
};

}  // namespace poolshift
