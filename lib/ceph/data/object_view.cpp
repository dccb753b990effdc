#include "lib/ceph/data/object_view.hpp"

namespace poolshift::ceph {

void ObjectView::read_inherited(std::uint64_t offset, std::span<char> into) const {
    const auto overlap = image_.parent_overlap();
    if (offset >= overlap) return;
    std::unique_lock lock(mutex_);
    if (!parent_) {
        Lineage lineage(image_);
        const auto& parent = lineage.ancestors().at(0);
        auto opened = OpenImage::reading(parent.pool(), parent.id(), parent.at());
        parent_.emplace(std::move(lineage), std::move(opened));
    }
    const auto& [lineage, parent] = *parent_;
    lock.unlock();
    parent.read(offset, into.first(std::min<std::uint64_t>(into.size(), overlap - offset)));
    lineage.require_still_there();
}

void ObjectView::read(std::uint64_t offset, std::span<char> into) const {
    std::ranges::fill(into, 0);
    while (!into.empty() && offset < image_.size()) {
        auto [object, part] = geometry_.locate(offset);
        part.length = std::min({part.length, std::uint64_t(into.size()), image_.size() - offset});
        std::array<librados::bufferlist, 1> data;
        if (objects_.read(object, std::array{part}, data).exists()) {
            data[0].cbegin().copy(unsigned(part.length), into.data());
        } else {
            read_inherited(offset, into.first(part.length));
        }
        offset += part.length;
        into = into.subspan(part.length);
    }
}

librados::bufferlist ObjectView::content(std::uint64_t object, std::uint64_t length,
                                         ObjectVersion& seen) const {
    librados::bufferlist data;
    if (seen.exists()) seen = objects_.read(object, length, data);
    data.append_zero(unsigned(length - data.length()));
    char* next = data.c_str();
    if (seen.exists()) return data;
    for (const auto& extent : geometry_.image_extents(object, {0, inherited_bytes(object)})) {
        read_inherited(extent.offset, {next, extent.length});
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
