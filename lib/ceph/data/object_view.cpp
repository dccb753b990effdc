#include "lib/ceph/data/object_view.hpp"

namespace poolshift::ceph {

ObjectView::ObjectView(const Image& image)
    : geometry_(image),
      objects_(image),
      listed_(existing_objects(image)),
      overlap_(image.parent_overlap()) {
    if (const auto parent = image.parent()) {
        parent_pool_.emplace(image.pool().cluster(), parent->image.pool);
        parent_ = Image::reading(*parent_pool_, parent->image.id, parent->snapshot);
    }
}

std::vector<ObjectVersion> ObjectView::versions(const std::vector<std::uint64_t>& batch) const {
    auto present = batch;
    std::erase_if(present, [&](std::uint64_t object) { return !listed_.test(object); });
    const auto asked = objects_.versions(present);
    std::vector<ObjectVersion> all;
    all.reserve(batch.size());
    auto next = asked.begin();
    for (const auto object : batch) all.push_back(listed_.test(object) ? *next++ : ObjectVersion());
    return all;
}

librados::bufferlist ObjectView::content(std::uint64_t object, std::uint64_t length,
                                         ObjectVersion& seen) const {
    librados::bufferlist data;
    if (seen.exists()) seen = objects_.read(object, length, data);
    data.append_zero(unsigned(length - data.length()));
    char* next = data.c_str();
    if (seen.exists()) return data;
    for (const auto& extent : geometry_.image_extents(object, {0, inherited_bytes(object)})) {
        parent_->read(extent.offset, {next, extent.length});
        next += extent.length;
    }
    return data;
}

std::optional<BlockSums> ObjectView::sums(std::uint64_t object, std::uint64_t length,
                                          ObjectVersion& seen, Reuse reuse) const {
    auto found = seen.exists() ? objects_.block_sums(object, length, seen, reuse) : BlockSums();
    if (!found || (!seen.exists() && inherited_bytes(object) > 0)) return std::nullopt;
    found->pad(length);
    return found;
}

BlockSums ObjectView::any_sums(std::uint64_t object, std::uint64_t length, ObjectVersion& seen,
                               const std::function<void()>& before_reading) const {
    if (auto found = sums(object, length, seen, Reuse::none)) return *found;
    before_reading();
    return BlockSums::of(content(object, length, seen).c_str(), length);
}

}  // namespace poolshift::ceph
