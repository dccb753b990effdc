#pragma once

// Guests can name images through libvirt's storage pools on RBD.

#include "poolshift/model/attachment.hpp"

namespace poolshift {

struct StoragePool {
    std::string name{};
    /// The source's path is the name of the Ceph pool.
    DiskSource source{};
};
POOLSHIFT_FIELDS(StoragePool, name, source)

struct StoragePoolList {
    std::vector<StoragePool> pools{};
};
POOLSHIFT_FIELDS(StoragePoolList, pools)

}  // namespace poolshift
