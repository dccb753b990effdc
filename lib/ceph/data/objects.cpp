#include "lib/ceph/data/objects.hpp"

#include <algorithm>

#include "lib/ceph/lineage.hpp"

namespace poolshift::ceph {

Geometry::Geometry(const Image& image) : layout_(image.layout()), size_(image.size()) {}

Extent Geometry::extent(std::uint64_t period, std::uint64_t count) const {
    const auto start = std::min(size_, period * period_bytes());
    return {start, std::min(size_ - start, count * period_bytes())};
}

IndexSet Geometry::periods_of(const IndexSet& objects) const {
    IndexSet result;
    for (auto object = objects.next(0); object < this->objects();
         object = objects.next(object + 1)) {
        result.set(object / objects_per_period());
    }
    return result;
}

std::vector<Extent> Geometry::image_extents(std::uint64_t object, Extent part) const {
    const auto count = layout_.stripe_count;
    const auto unit = stripe_unit();
    std::vector<Extent> extents;
    for (auto at = part.offset; at < part.end(); at += unit - at % unit) {
        const auto start = object / count * period_bytes() +
                           (at / unit * count + object % count) * unit + at % unit;
        if (start >= size_) break;
        extents.push_back({start, std::min({unit - at % unit, part.end() - at, size_ - start})});
    }
    return extents;
}

std::pair<std::uint64_t, Extent> Geometry::locate(std::uint64_t offset) const {
    const auto count = layout_.stripe_count;
    const auto unit = stripe_unit();
    const auto stripe = offset % period_bytes() / unit;
    return {offset / period_bytes() * count + stripe % count,
            {stripe / count * unit + offset % unit, unit - offset % unit}};
}

std::uint64_t Geometry::bytes_before(std::uint64_t object, std::uint64_t offset) const {
    std::uint64_t bytes = 0;
    for (const auto& extent : image_extents(object, {0, layout_.object_size}))
        bytes += std::clamp(offset, extent.offset, extent.end()) - extent.offset;
    return bytes;
}

IndexSet possible_objects(const Image& image, const std::optional<ObjectMap>& map) {
    return map ? map->existing : IndexSet::below(Geometry(image).objects());
}

IndexSet existing_objects(const Image& image) {
    const auto map = load_object_map(image);
    return map ? map->existing : probe_objects(image, possible_objects(image, map));
}

IndexSet probe_objects(const Image& image, const IndexSet& objects) {
    IndexSet existing;
    for_each_version(image, objects, [&](std::uint64_t object, const ObjectVersion& seen) {
        if (seen.exists()) existing.set(object);
    });
    return existing;
}

IndexSet inherited_periods(const Image& image) {
    const auto period_bytes = Geometry(image).period_bytes();
    IndexSet periods;
    auto overlap = image.parent_overlap();
    const Lineage lineage(image);
    for (const auto& ancestor : lineage.ancestors()) {
        const Geometry geometry(ancestor);
        const auto own = geometry.periods_of(existing_objects(ancestor));
        for (auto period = own.next(0); period != IndexSet::none; period = own.next(period + 1)) {
            const auto extent = geometry.extent(period);
            const auto end = std::min(extent.end(), overlap);
            if (extent.offset >= end) break;
            for (auto ours = extent.offset / period_bytes; ours * period_bytes < end; ++ours)
                periods.set(ours);
        }
        overlap = std::min(overlap, ancestor.parent_overlap());
    }
    lineage.require_still_there();
    return periods;
}

void for_each_batch(const IndexSet& objects, std::uint64_t end,
                    const std::function<void(const std::vector<std::uint64_t>&)>& visit) {
    constexpr std::size_t largest_batch = 4096;
    for (auto next = objects.next(0); next < end;) {
        std::vector<std::uint64_t> batch;
        for (; next < end && batch.size() < largest_batch; next = objects.next(next + 1))
            batch.push_back(next);
        visit(batch);
    }
}

void for_each_version(const Image& image, const IndexSet& objects,
                      const std::function<void(std::uint64_t, const ObjectVersion&)>& visit,
                      const OnProgress& progress) {
    const DataObjects data(image);
    for_each_batch(objects, Geometry(image).objects(), [&](const auto& batch) {
        const auto versions = data.versions(batch);
        for (std::size_t index = 0; index < batch.size(); ++index)
            visit(batch[index], versions[index]);
        progress({});
    });
}

}  // namespace poolshift::ceph
