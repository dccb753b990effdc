#include "census.hpp"

#include <rados/librados.hpp>

#include "metadata.hpp"
#include "poolshift/support/text.hpp"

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
    const auto action = "list the objects of " + pool.spec().name;
    const Pool all(cluster, {cluster.name(), pool.spec().name, LIBRADOS_ALL_NSPACES});
    rados_list_ctx_t raw = nullptr;
    check(rados_nobjects_list_open(all.get(), &raw), action);
    const Handle<rados_list_ctx_t, rados_nobjects_list_close> listing(raw);
    std::map<std::pair<std::string, std::string>, ObjectGroup> groups;
    const char* text = nullptr;
    const char* locator = nullptr;
    const char* space = nullptr;
    std::size_t length = 0;
    for (std::size_t seen = 0;
         found(rados_nobjects_list_next2(raw, &text, &locator, &space, &length, nullptr, nullptr),
               action);) {
        census.whole = ++seen <= PoolCensus::most_objects;
        if (!census.whole) break;
        const std::string name(text, length);
        if (is_bookkeeping(name)) continue;
        const ObjectGroup empty{printable(space), printable(image_of_object(name))};
        auto& group = groups.try_emplace({empty.space, empty.image_id}, empty).first->second;
        group.only_snapshots = group.only_snapshots && !is_there(pool, space, locator, name);
        if (++group.count <= most_examples) group.examples.push_back(printable(name));
    }
    for (auto& [key, group] : groups) census.objects.push_back(std::move(group));
    return census;
}

}  // namespace poolshift::ceph
