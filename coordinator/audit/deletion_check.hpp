#pragma once

#include "coordinator/fleet/members.hpp"
#include "coordinator/journal/relocation.hpp"
#include "coordinator/records/deletion.hpp"
#include "coordinator/records/drivers.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

struct DeletionCheck {
    const Journal& journal;
    Members& hosts;
    PoolReader& storage;
    const Config& config;
    /// The journal is in this pool now.
    PoolSpec journal_pool;
    OpenStore open_store;
    std::function<Drivers()> drivers;
};

/// Asks the journal, the hosts and Ceph whether anything needs the pool or the cluster. It only
/// reads.
DeletionReport check_deletion(const DeletionRequest& request, const DeletionCheck& with);

}  // namespace poolshift
