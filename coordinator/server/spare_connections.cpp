#include "coordinator/server/spare_connections.hpp"

namespace poolshift {
namespace {

/// This is short so that a withdrawn key soon stops working. A batch's next move starts at once.
constexpr Millis longest_idle = std::chrono::seconds(2);

}  // namespace

std::unique_ptr<Storage> SpareConnections::Lender::open(const Settings& settings,
                                                        OnConnect on_connect) {
    Spare spare;
    {
        const std::scoped_lock lock(spares_.mutex_);
        auto& all = spares_.newest_first_;
        if (!all.empty() && all.front().use->settings == settings &&
            all.front().use->pools == pools_) {
            spare = std::move(all.front());
            all.pop_front();
        }
    }
    use_ = spare.use ? spare.use : std::make_shared<Use>(Use{settings, pools_});
    use_->on_connect = std::move(on_connect);
    for (const auto& client : use_->clients) use_->on_connect(client);
    if (spare.storage) return std::move(spare.storage);
    return ceph::open_storage(settings->clusters, [use = use_](const CephClient& client) {
        use->on_connect(client);
        use->clients.push_back(client);
    });
}

void SpareConnections::Lender::give_back(std::unique_ptr<Storage> storage) {
    if (!storage) return;
    use_->on_connect = {};
    const std::scoped_lock lock(spares_.mutex_);
    spares_.newest_first_.push_front({std::move(storage), std::move(use_), real_clock().now()});
}

void SpareConnections::close_idle() {
    // Closing takes a while, and is not done under the lock.
    std::list<Spare> idle;
    const std::scoped_lock lock(mutex_);
    while (!newest_first_.empty() && real_clock().now() - newest_first_.back().since > longest_idle)
        idle.splice(idle.end(), newest_first_, std::prev(newest_first_.end()));
}

}  // namespace poolshift
