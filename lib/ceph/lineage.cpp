#include "lib/ceph/lineage.hpp"

#include <fmt/core.h>

#include "lib/ceph/ancestry.hpp"

namespace poolshift::ceph {

Lineage::Lineage(const Image& image) {
    for (auto parent = image.parent(); parent; parent = ancestors_.back().parent()) {
        const auto& [ref, snapshot] = *parent;
        const auto name = fmt::format("its ancestor with id {} in {}", ref.id, to_string(ref.pool));
        auto ancestor = Image::try_read({image.pool().cluster(), ref.pool}, ref.id, snapshot);
        if (!ancestor || ancestors_.size() == most_ancestors)
            throw Error(code::unreadable_image,
                        "the image cannot be read, since " + name + " is gone");
        if (ancestor->is_migrating()) {
            throw Error(code::image_migrating,
                        "the image cannot be copied while " + name + " is in an RBD migration");
        }
        ancestors_.push_back(std::move(*ancestor));
    }
}

void Lineage::require_still_there() const {
    for (const auto& ancestor : ancestors_) {
        if (!has_snapshot(ancestor.pool(), ancestor.id(), ancestor.at()))
            fail(-ENOENT, "read a parent's snapshot");
    }
}

}  // namespace poolshift::ceph
