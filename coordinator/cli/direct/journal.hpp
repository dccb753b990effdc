#pragma once

#include "coordinator/journal/relocation.hpp"
#include "poolshift/ceph/ceph.hpp"

namespace poolshift::cli {

/// Opens the configured journal, wherever it has been moved.
inline std::shared_ptr<Store> open_journal(const Config& config) {
    auto pool = config.coordinator.value_or(default_coordinator()).journal_pool;
    return find_journal(std::bind_front(ceph::open_store, config.clusters), pool);
}

}  // namespace poolshift::cli
