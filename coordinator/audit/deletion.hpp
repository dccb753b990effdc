#pragma once

// These rules decide whether anything needs a pool or a cluster. They do no I/O.

#include "coordinator/records/deletion.hpp"
#include "coordinator/records/drivers.hpp"
#include "coordinator/records/retired.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/model/storage_pools.hpp"
#include "poolshift/model/survey.hpp"

#include <set>

namespace poolshift {

struct DeletionFacts {
    /// The pool has no name if the whole cluster is in question.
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
    /// The key is the pool's name.
    std::map<std::string, PoolCensus> censuses{};
    /// The journal is here now, and has moved out of these pools.
    std::optional<PoolSpec> journal{};
    std::set<std::string> left_by_journal{};
    /// These two are gathered for a whole cluster.
    std::optional<Drivers> drivers{};
    std::vector<std::string> open_hand_overs{};
    std::vector<MoveRecord> unfinished{};
    /// Each pair says what else could not be asked, and why.
    std::vector<std::pair<std::string, Problem>> failures{};
};

DeletionReport judge_deletion(const DeletionFacts& facts, const RetiredIndex& retired,
                              const Config& config);

}  // namespace poolshift
