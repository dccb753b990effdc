#include "coordinator/audit/deletion_check.hpp"

#include "coordinator/audit/deletion.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift {
namespace {

constexpr std::size_t concurrent_hosts = 32;

void ask_hosts(DeletionFacts& facts, Members& hosts) {
    facts.hosts = hosts.inventory({});
    facts.removed_hosts = hosts.removed_hosts();
    std::mutex mutex;
    for_each_index(facts.hosts.size(), concurrent_hosts, [&](std::size_t index) {
        const auto& host = facts.hosts[index];
        if (host.failure) return;
        try {
            auto pools = hosts.storage_pools(host.host);
            const std::scoped_lock lock(mutex);
            facts.storage_pools[host.host] = std::move(pools);
        } catch (const Error& error) {
            const std::scoped_lock lock(mutex);
            facts.failures.emplace_back(host.host, error.problem());
        }
    });
}

void ask_ceph(DeletionFacts& facts, const std::vector<PoolSpec>& pools, const DeletionCheck& with) {
    auto& storage = with.storage;
    const auto attempt = [&](const PoolSpec& about, const auto& ask) {
        try {
            ask();
        } catch (const Error& error) {
            facts.failures.emplace_back(to_string(about), error.problem());
        }
    };
    facts.pools = storage.survey(facts.pool.name.empty() ? std::vector<PoolSpec>() : pools).pools;
    std::erase_if(facts.pools,
                  [&](const SurveyedPool& one) { return one.pool.cluster != facts.pool.cluster; });
    for (const auto& one : facts.pools) {
        if (one.failure || !one.pool.space.empty()) continue;
        attempt(one.pool, [&] {
            facts.default_data_pools[one.pool.name] =
                storage.overrides(one.pool)["rbd_default_data_pool"];
        });
    }
    // The census comes last, so an image that was made or renamed meanwhile shows by its objects.
    for (const auto& pool : pools) {
        attempt(pool, [&] {
            const auto& census = facts.censuses[pool.name] = storage.census(pool);
            if (census.journal_objects > 0 && has_signpost(*with.open_store(pool)))
                facts.left_by_journal.insert(pool.name);
        });
    }
    facts.clusters = storage.clusters();
}

}  // namespace

DeletionReport check_deletion(const DeletionRequest& request, const DeletionCheck& with) {
    if (request.pool.name.empty() != request.cluster.has_value() || !request.pool.space.empty())
        throw Error(code::bad_request, "name a cluster, or a pool without a namespace");
    DeletionFacts facts{.pool = request.pool, .journal = with.journal_pool};
    std::vector<PoolSpec> pools;
    const auto& moves = with.journal.moves;
    if (const auto& cluster = request.cluster) {
        facts.pool = {*cluster};
        for (const auto& [name, id] : with.storage.pool_ids(*cluster))
            pools.push_back({*cluster, name});
        facts.drivers = with.drivers();
        std::ranges::copy_if(
            moves.open_hand_overs(), std::back_inserter(facts.open_hand_overs),
            [&](const auto& id) { return moves.get(id).request.source.pool.cluster == *cluster; });
    } else {
        require_pool(with.storage, pools.emplace_back(request.pool));
    }
    ask_hosts(facts, with.hosts);
    ask_ceph(facts, pools, with);
    facts.unfinished = moves.unfinished();
    return judge_deletion(facts, with.journal.retired.index(), with.config);
}

}  // namespace poolshift
