#include <fmt/core.h>

#include <algorithm>

#include "poolshift/model/storage/comparisons.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

void require_pool(PoolReader& storage, const PoolSpec& pool) {
    if (storage.exists(pool)) return;
    throw Error(code::no_such_pool,
                fmt::format("there is no {} {}", pool.space.empty() ? "pool" : "namespace",
                            to_string(pool)));
}

Naming naming_of(ImageReader& storage, const ImageRef& image, const std::string& permanent,
                 const std::vector<std::string>& temporary) {
    const auto opens = [&](const std::string& name) {
        return storage.find({image.pool, name}) == image;
    };
    bool has_permanent = false;
    bool has_temporary = false;
    storage.ask_together({[&] { has_permanent = opens(permanent); },
                          [&] { has_temporary = std::ranges::any_of(temporary, opens); }});
    if (has_permanent) return has_temporary ? Naming::torn : Naming::permanent;
    if (has_temporary) return Naming::temporary;
    const auto info = storage.inspect(image);
    const bool listed = info && !info->trashed &&
                        (info->name == permanent || std::ranges::count(temporary, info->name) > 0);
    return listed ? Naming::torn : Naming::neither;
}

void require_identical(Comparisons& storage, const Comparison& comparison, const std::string& what,
                       const OnProgress& progress) {
    if (const auto offset = storage.compare(comparison, progress)) {
        throw Error(code::data_mismatch,
                    fmt::format("the copy of {} differs from the source at byte {}", what, *offset),
                    "The source is intact. Check the destination pool's health and who writes to "
                    "it, then move again.");
    }
}

}  // namespace poolshift
