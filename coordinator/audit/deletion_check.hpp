#pragma once

#include "coordinator/fleet/members.hpp"
#include "coordinator/records/deletion.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// Asks the journal, the hosts and Ceph whether anything needs the pool. It only reads.
DeletionReport check_deletion(const PoolSpec& pool, const Journal& journal, Members& hosts,
                              PoolReader& storage, const Config& config);

}  // namespace poolshift
