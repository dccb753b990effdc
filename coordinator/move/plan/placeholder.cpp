#include "coordinator/move/plan/placeholder.hpp"

#include "coordinator/move/plan/placement.hpp"

namespace poolshift {

bool is_empty(ImageReader& storage, const ImageRef& image) {
    const auto info = storage.inspect(image);
    return !info || (info->snapshots.empty() && !info->parent && !image_obstacle({}, *info) &&
                     storage.watchers(image).empty() && storage.used_bytes(image, false) == 0);
}

void require_empty(ImageReader& storage, const ImageRef& image, const ImageSpec& name) {
    if (is_empty(storage, image)) return;
    throw Error(code::name_taken,
                to_string(name) +
                    " cannot be adopted: it has data, snapshots, a parent or a watcher, or could "
                    "not be moved itself",
                "Name an empty image that nothing has open.");
}

void return_placeholder(Storage& storage, const MoveRecord& move) {
    const auto& placeholder = move.route.placeholder;
    const auto& name = move.route.destination.image;
    const auto aside = move.names().placeholder();
    // After a rename that was cut short, both names open the placeholder.
    if (placeholder && storage.find({name.pool, aside}) &&
        storage.find(name).value_or(*placeholder) == *placeholder)
        storage.rename(*placeholder, aside, name.name);
}

}  // namespace poolshift
