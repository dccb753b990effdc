#pragma once

// Does anything need this pool? It does no I/O.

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
    /// By host.
    std::map<std::string, StoragePoolList> storage_pools{};
    std::vector<Revocation> removed_hosts{};
    /// Those of the pool's cluster.
    std::vector<SurveyedPool> pools{};
    /// The `rbd_default_data_pool` of each pool that has one.
    std::map<std::string, std::string> default_data_pools{};
    std::optional<PoolCensus> census{};
    std::vector<MoveRecord> unfinished{};
    /// What else could not be asked, and why.
    std::vector<std::pair<std::string, Problem>> failures{};
};

DeletionReport judge_deletion(const DeletionFacts& facts, const RetiredIndex& retired,
                              const Config& config);

}  // namespace poolshift
