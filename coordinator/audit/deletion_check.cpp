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

void ask_ceph(DeletionFacts& facts, PoolReader& storage) {
    const auto attempt = [&](const PoolSpec& about, const auto& ask) {
        try {
            ask();
        } catch (const Error& error) {
            facts.failures.emplace_back(to_string(about), error.problem());
        }
    };
    facts.pools = storage.survey({facts.pool}).pools;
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
    attempt(facts.pool, [&] { facts.census = storage.census(facts.pool); });
    facts.clusters = storage.clusters();
}

}  // namespace

DeletionReport check_deletion(const PoolSpec& pool, const Journal& journal, Members& hosts,
                              PoolReader& storage, const Config& config) {
    if (pool.name.empty() || !pool.space.empty())
        throw Error(code::bad_request, "name a pool, without a namespace");
    require_pool(storage, pool);
    DeletionFacts facts{pool};
    ask_hosts(facts, hosts);
    ask_ceph(facts, storage);
    facts.unfinished = journal.moves.unfinished();
    return judge_deletion(facts, journal.retired.index(), config);
}

}  // namespace poolshift
