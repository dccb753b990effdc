#include "coordinator/server/ceph_access.hpp"

#include "poolshift/ceph/ceph.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {

std::shared_ptr<ImageReader> CephAccess::shared() const {
    const std::scoped_lock lock(mutex_);
    return shared_;
}

std::unique_ptr<Storage> CephAccess::connect() const {
    return ceph::open_storage(daemon_.config()->clusters);
}

void CephAccess::reconnect() {
    std::shared_ptr<ImageReader> fresh = connect();
    const std::scoped_lock lock(mutex_);
    shared_.swap(fresh);
}

}  // namespace poolshift
