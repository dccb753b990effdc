#pragma once

// These rules decide whether anything needs a pool. They do no I/O.

#include "coordinator/records/deletion.hpp"
#include "coordinator/records/retired.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/model/storage_pools.hpp"
#include "poolshift/model/survey.hpp"

namespace poolshift {

struct DeletionFacts {
    PoolSpec pool{};
    ClusterMap clusters{};
    std::vector<HostReport> hosts{};
    /// The key is the host.
    std::map<std::string, StoragePoolList> storage_pools{};
    std::vector<Revocation> removed_hosts{};
    /// These are the pools of the same cluster as `pool`.
    std::vector<SurveyedPool> pools{};
    /// This has the `rbd_default_data_pool` of each pool that sets one.
    std::map<std::string, std::string> default_data_pools{};
    std::optional<PoolCensus> census{};
    std::vector<MoveRecord> unfinished{};
    /// Each pair says what else could not be asked, and why.
    std::vector<std::pair<std::string, Problem>> failures{};
};

DeletionReport judge_deletion(const DeletionFacts& facts, const RetiredIndex& retired,
                              const Config& config);

}  // namespace poolshift
