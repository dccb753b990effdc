#pragma once

// libvirt's storage pools on RBD, through which guests can name images.

#include "poolshift/model/attachment.hpp"

namespace poolshift {

struct StoragePool {
    std::string name{};
    /// Its path is the name of Ceph's pool.
    DiskSource source{};
};
POOLSHIFT_FIELDS(StoragePool, name, source)

struct StoragePoolList {
    std::vector<StoragePool> pools{};
};
POOLSHIFT_FIELDS(StoragePoolList, pools)

}  // namespace poolshift
