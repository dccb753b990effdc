#include "lib/ceph/lock_owner.hpp"

#include <algorithm>
#include <thread>

#include "poolshift/support/log.hpp"
#include "poolshift/support/periodic.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::chrono::seconds longest_operation{15};

bool has(const std::vector<Watcher>& watchers, const std::string& address) {
    return std::ranges::count(watchers, address, &Watcher::address) > 0;
}

void require_answering_owner(const Pool& pool, const std::string& id, StaleLock stale) {
    for (const auto& owner : pool.lock_owners(id)) {
        if (stale == StaleLock::take && !has(pool.watchers(id), owner)) continue;
        if (has(pool.answering_watchers(id), owner)) continue;
        throw Error(code::silent_lock_owner,
                    "the image's lock is held by " + owner + ", which does not answer");
    }
}

void blocklist_self_unless_stopped(const std::stop_token& stop, const Cluster& cluster) {
    for (auto wait = longest_operation; sleep_unless_stopped(stop, wait);
         wait = std::chrono::seconds(1)) {
        try {
            cluster.blocklist(cluster.address());
            return;
        } catch (const Error& error) {
            log::warning("ceph", error.what());
        }
    }
}

}  // namespace

void through_lock_owner(const Pool& pool, const std::string& id, StaleLock stale,
                        const std::function<void(const OpenImage&)>& operation) {
    require_answering_owner(pool, id, stale);
    std::jthread watchdog;
    if (stale == StaleLock::leave || !pool.watchers(id).empty())
        watchdog = std::jthread(blocklist_self_unless_stopped, std::cref(pool.cluster()));
    operation(OpenImage::writing(pool, id));
}

}  // namespace poolshift::ceph
