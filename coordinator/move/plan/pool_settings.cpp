#include "coordinator/move/plan/pool_settings.hpp"

#include <fmt/core.h>

#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

using Settings = std::map<std::string, std::string>;

constexpr auto cache_mode = "rbd_persistent_cache_mode";

bool turns_cache_on(const Settings& settings, const std::string& key) {
    return settings.contains(key) && settings.at(key) != "disabled";
}

}  // namespace

std::optional<Problem> cache_obstacle(const ImageSpec& name, const ImageInfo& image) {
    const auto& meta = image.settings.meta;
    const auto path = shell_word(name.path());
    // librbd notes in these keys which host has the cache. Ceph before 16.2.8 uses the second.
    if (meta.contains(".rbd_persistent_cache_state") ||
        meta.contains(".librbd/image_cache_state")) {
        return Problem{code::persistent_cache,
                       to_string(name) +
                           " has a persistent write cache on some host, which may "
                           "hold writes that the cluster lacks",
                       fmt::format("Stop its guest, and run `rbd persistent-cache flush {}` on the "
                                   "host that `rbd status` names.",
                                   path)};
    }
    if (!turns_cache_on(meta, std::string("conf_") + cache_mode)) return std::nullopt;
    return Problem{code::persistent_cache,
                   to_string(name) +
                       " turns on librbd's persistent write cache, which would keep "
                       "writes from the cluster during the move",
                   fmt::format("Run `rbd config image remove {} {}`, and set it again afterwards.",
                               path, cache_mode)};
}

void require_uncached(ImageReader& storage, const PoolSpec& pool) {
    if (!turns_cache_on(storage.overrides(pool), cache_mode)) return;
    throw Error(
        code::persistent_cache,
        fmt::format("the pool {} turns on librbd's persistent write cache, which would keep "
                    "writes from the cluster during the move",
                    pool.name),
        fmt::format("Run `rbd config pool remove {} {}`, and set it again afterwards.",
                    shell_word(pool.name), cache_mode));
}

std::string default_data_pool(ImageReader& storage, const ImageSpec& source, const ImageInfo& image,
                              const PoolSpec& destination) {
    auto chosen = storage.overrides(destination)["rbd_default_data_pool"];
    const bool leaves =
        source.pool.cluster == destination.cluster && source.pool.name != destination.name;
    if (chosen.empty() || !leaves || (chosen != source.pool.name && chosen != image.data_pool))
        return chosen;
    throw Error(code::default_data_pool,
                fmt::format("{} has rbd_default_data_pool set to {}, so the data would not leave "
                            "the pools of the source",
                            destination.name, chosen),
                fmt::format("Give --data-pool {} to put the data there, or --data-pool {} if that "
                            "is meant.",
                            shell_word(destination.name), shell_word(chosen)));
}

}  // namespace poolshift
