#pragma once

#include "lib/ceph/rados.hpp"

namespace poolshift::ceph {

/// Watches an image's header, as a client that has the image open does. It heeds no notification.
class HeaderWatch {
public:
    HeaderWatch(Pool pool, const std::string& id) : pool_(std::move(pool)), header_(header_of(id)) {
        check(rados_watch2(
                  pool_.get(), header_.c_str(), &cookie_, acknowledge,
                  [](void* /*self*/, std::uint64_t /*cookie*/, int /*error*/) {}, this),
              "watch the image " + id);
    }
    HeaderWatch(const HeaderWatch&) = delete;
    HeaderWatch& operator=(const HeaderWatch&) = delete;

    ~HeaderWatch() {
        rados_unwatch2(pool_.get(), cookie_);
        rados_watch_flush(pool_.cluster().get());
    }

private:
    static void acknowledge(void* self, std::uint64_t notification, std::uint64_t cookie,
                            std::uint64_t /*sender*/, void* /*data*/, std::size_t /*length*/) {
        const auto& watch = *static_cast<HeaderWatch*>(self);
        rados_notify_ack(watch.pool_.get(), watch.header_.c_str(), notification, cookie, "", 0);
    }

    Pool pool_;
    std::string header_;
    std::uint64_t cookie_ = 0;
};

}  // namespace poolshift::ceph
