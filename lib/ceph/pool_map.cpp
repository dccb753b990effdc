#include "lib/ceph/pool_map.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>
#include <regex>

#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::ceph {
namespace {

using Json = nlohmann::json;
using Weights = std::map<int, double>;

/// Returns the OSDs that each rule can choose. A device class is a bucket of its own.
std::map<int, Weights> osds_by_rule(const Json& crush) {
    std::map<int, const Json*> buckets;
    for (const auto& bucket : crush.at("buckets")) buckets[bucket.at("id")] = &bucket;
    std::map<int, Weights> rules;
    for (const auto& rule : crush.at("rules")) {
        auto& osds = rules[rule.at("rule_id")];
        std::vector<int> left;
        for (const auto& step : rule.at("steps")) {
            if (step.at("op") == "take") left.push_back(step.at("item"));
        }
        while (!left.empty()) {
            const auto bucket = buckets.find(left.back());
            left.pop_back();
            if (bucket == buckets.end()) continue;
            for (const auto& item : bucket->second->at("items")) {
                const int id = item.at("id");
                if (id < 0) left.push_back(id);
                if (id >= 0) osds[id] = item.at("weight");
            }
        }
    }
    return rules;
}

double total_weight(const Json& crush) {
    Weights osds;
    for (const auto& bucket : crush.at("buckets")) {
        for (const auto& item : bucket.at("items")) {
            if (item.at("id") >= 0) osds[item.at("id")] = item.at("weight");
        }
    }
    double total = 0;
    for (const auto& [id, weight] : osds) total += weight;
    return total;
}

PoolTraits traits_of(const Json& pool) {
    constexpr int erasure_type = 3;
    const auto flags = split(pool.at("flags_names").get<std::string>(), ",");
    const auto has_flag = [&](const char* name) { return std::ranges::count(flags, name) > 0; };
    PoolTraits traits{
        .erasure_coded = pool.at("type") == erasure_type,
        .overwrites = has_flag("ec_overwrites"),
        .ec_optimizations = has_flag("ec_optimizations"),
        .crimson = has_flag("crimson"),
        .full = has_flag("full"),
        .nearfull = has_flag("nearfull") || has_flag("backfillfull"),
        .has_quota = pool.at("quota_max_bytes") > 0 || pool.value("quota_max_objects", 0ULL) > 0};
    for (const auto& one : pool.at("application_metadata").items())
        traits.applications.push_back(one.key());
    return traits;
}

}  // namespace

PoolMap read_pool_map(const std::string& osd_dump, const std::string& crush_dump) {
    // Ceph 18.2.0 to 18.2.4 can print a pool's balance as a bare inf, which is not JSON.
    const auto dump = Json::parse(boost::replace_all_copy(osd_dump, "\":inf", "\":null"));
    const auto crush = Json::parse(crush_dump);
    auto rules = osds_by_rule(crush);
    const auto total = total_weight(crush);
    PoolMap map{dump.at("epoch"), std::max(0.0, dump.at("full_ratio").get<double>() -
                                                    dump.at("nearfull_ratio").get<double>())};
    for (const auto& pool : dump.at("pools")) {
        auto& traits = map.pools[pool.at("pool_name")] = traits_of(pool);
        for (const auto& [osd, weight] : rules[pool.at("crush_rule")]) {
            traits.osds.insert(osd);
            traits.weight += total > 0 ? weight / total : 0;
        }
    }
    return map;
}

PoolSpace read_space(const PoolMap& map, const std::string& df, const std::string& pool) {
    const auto report = Json::parse(df);
    const auto& traits = map.pools.at(pool);
    // A new pool has no figures until ceph-mgr's next report.
    PoolSpace space{.free = report.at("stats").at("total_avail_bytes"), .osds = traits.osds};
    for (const auto& entry : report.at("pools")) {
        if (entry.at("name") != pool) continue;
        const auto& stats = entry.at("stats");
        space.used = stats.at("stored");
        space.objects = stats.at("objects");
        const std::uint64_t most = stats.at("max_avail");
        if (most > 0 || space.used > 0) space.free = most;
        if (most > 0) space.raw_rate = std::max(1.0, stats.value("avail_raw", 0.0) / double(most));
    }
    // Ceph's figure is the room until the fullest OSD is `full`.
    const auto margin = std::uint64_t(report.at("stats").at("total_bytes").get<double>() *
                                      traits.weight * map.margin / space.raw_rate);
    space.below_nearfull = traits.nearfull ? 0 : space.free - std::min(space.free, margin);
    if (traits.full) space.free = 0;
    return space;
}

PoolSpace within_quota(PoolSpace space, const std::string& quota) {
    const auto report = Json::parse(quota);
    // RBD's objects are of 4 MiB by default.
    for (const auto& [what, bytes] :
         {std::pair<std::string, std::uint64_t>{"bytes", 1}, {"objects", 4 * mib}}) {
        const std::uint64_t most = report.at("quota_max_" + what);
        const std::uint64_t used = report.at("current_num_" + what);
        const auto left = most - std::min(most, used);
        if (most > 0 && left <= space.free / bytes) space.free = left * bytes;
    }
    space.used = report.at("current_num_bytes");
    return space;
}

std::vector<Release> read_releases(const std::string& versions) {
    const auto report = Json::parse(versions);
    const std::regex numbers(R"(version (\d{1,3})\.(\d{1,3})\.(\d{1,3}))");
    std::set<Release> all;
    for (const char* daemon : {"mon", "osd"}) {
        const auto counts = report.value(daemon, Json::object());
        for (const auto& entry : counts.items()) {
            if (std::smatch found; std::regex_search(entry.key(), found, numbers))
                all.insert(
                    release(std::stoul(found[1]), std::stoul(found[2]), std::stoul(found[3])));
        }
    }
    return {all.begin(), all.end()};
}

std::optional<Problem> pool_hazard(const std::string& name, const PoolTraits& pool,
                                   const std::vector<Release>& releases) {
    if (pool.crimson) {
        return Problem{code::unsafe_release,
                       name + " is on Crimson's OSDs, which cannot copy an object by themselves",
                       "Choose a pool on classic OSDs."};
    }
    const auto faulty = std::ranges::find_if(
        releases, [](Release one) { return release(20, 2) <= one && one < release(20, 2, 3); });
    if (!pool.ec_optimizations || faulty == releases.end()) return std::nullopt;
    return Problem{code::unsafe_release,
                   fmt::format("{} has ec_optimizations, with which a truncation can crash the "
                               "OSDs of Ceph {} or corrupt an object",
                               name, release_text(*faulty)),
                   "Upgrade the cluster to 20.2.3 or later, or choose another pool."};
}

}  // namespace poolshift::ceph
