#pragma once

// These functions parse what Ceph's maps say of each pool. They do no I/O.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "poolshift/model/stack.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift::ceph {

struct PoolTraits {
    std::vector<std::string> applications{};
    bool erasure_coded = false;
    bool overwrites = false;
    bool ec_optimizations = false;
    bool crimson = false;
    bool full = false;
    /// One of the pool's OSDs is nearly full.
    bool nearfull = false;
    bool has_quota = false;
    /// The pool's rule can choose these OSDs. `weight` is their share of the cluster's weight.
    std::set<int> osds{};
    double weight = 0;
};

struct PoolMap {
    std::uint64_t epoch = 0;
    /// This share of an OSD lies between `nearfull` and `full`.
    double margin = 0;
    std::map<std::string, PoolTraits> pools{};
};

/// Parses what `osd dump` and `osd crush dump` print as JSON.
PoolMap read_pool_map(const std::string& osd_dump, const std::string& crush_dump);
/// `df` is what `df detail` prints.
PoolSpace read_space(const PoolMap& map, const std::string& df, const std::string& pool);
/// Applies what `osd pool get-quota` prints. A quota counts the holes in objects, unlike `df`.
PoolSpace within_quota(PoolSpace space, const std::string& quota);
/// Returns the releases of the monitors and the OSDs, from what `versions` prints.
std::vector<Release> read_releases(const std::string& versions);
/// Returns the reason, if any, why a copy must not be written to this pool on these releases.
std::optional<Problem> pool_hazard(const std::string& name, const PoolTraits& pool,
                                   const std::vector<Release>& releases);

}  // namespace poolshift::ceph
