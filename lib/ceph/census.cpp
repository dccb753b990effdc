#include "lib/ceph/census.hpp"

#include <rados/librados.hpp>

#include "lib/ceph/metadata.hpp"
#include "poolshift/support/text.hpp"

#include <algorithm>

namespace poolshift::ceph {
namespace {

constexpr std::size_t most_examples = 3;

bool is_there(const Pool& whole, const std::string& space, const char* locator,
              const std::string& name) {
    const Pool pool(whole.cluster(), {whole.spec().cluster, whole.spec().name, space});
    rados_ioctx_locator_set_key(pool.get(), locator);
    return found(cxx_context(pool.get()).stat(name, nullptr, nullptr), "ask about an object");
}

}  // namespace

PoolCensus take_census(const Pool& pool) {
    const auto& cluster = pool.cluster();
    PoolCensus census{cluster.pool_map()->pools.at(pool.spec().name).applications,
                      cluster.setting("rbd_default_data_pool")};
    // poolshift's user seldom may look into such a pool, and its application settles the verdict.
    if (std::ranges::any_of(census.applications,
                            [](const auto& one) { return one != "rbd" && one != "poolshift"; }))
        return census;
    const Pool all(cluster, {cluster.name(), pool.spec().name, LIBRADOS_ALL_NSPACES});
    std::map<std::pair<std::string, std::string>, ObjectGroup> groups;
    std::size_t seen = 0;
    all.for_each_object([&](std::string_view text, const char* space, const char* locator) {
        census.whole = ++seen <= PoolCensus::most_objects;
        const std::string name(text);
        if (!census.whole || is_bookkeeping(name)) return census.whole;
        if (name.starts_with("poolshift.") && *space == '\0') return ++census.journal_objects > 0;
        const ObjectGroup empty{printable(space), printable(image_of_object(name))};
        auto& group = groups.try_emplace({empty.space, empty.image_id}, empty).first->second;
        group.only_snapshots = group.only_snapshots && !is_there(pool, space, locator, name);
        if (++group.count <= most_examples) group.examples.push_back(printable(name));
        return true;
    });
    for (auto& [key, group] : groups) census.objects.push_back(std::move(group));
    return census;
}

}  // namespace poolshift::ceph
