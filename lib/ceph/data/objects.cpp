#include "lib/ceph/data/objects.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <numeric>

#include "lib/ceph/data/data_objects.hpp"
#include "lib/ceph/metadata.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::uint64_t probed_at_once = 4096;

enum ObjectState : unsigned { absent = 0, written = 1, pending = 2, clean = 3 };

bool marked(unsigned state) { return state == written || state == pending; }

/// Returns the objects whose state is `wanted`, or nothing if the map is missing or malformed.
///
/// librbd exposes the map only through its diff, which takes 200 ms for each TiB: too slow for a
/// guest's suspension. The format is fixed by the kernel client, which reads it too: the length of
/// a header, the header ending in the number of objects, then two bits an object with the first in
/// the high bits. The OSD checks the map's CRCs as it loads it.
std::optional<IndexSet> load_map(const Image& image, SnapshotId at, std::uint64_t objects,
                                 bool (*wanted)(unsigned)) {
    const auto name =
        "rbd_object_map." + image.id() + (at == no_snapshot ? "" : fmt::format(".{:016x}", at));
    const Handle<rados_read_op_t, rados_release_read_op> operation(rados_create_read_op());
    char* data = nullptr;
    std::size_t length = 0;
    rados_read_op_exec(operation.get(), "rbd", "object_map_load", "", 0, &data, &length, nullptr);
    const int result = rados_read_op_operate(operation.get(), image.pool().get(), name.c_str(), 0);
    const Handle<char*, rados_buffer_free> owner(data);
    if (result == -EINVAL || !found(result, "read an object map")) return std::nullopt;

    constexpr std::size_t header_bytes = 18;
    if (length < header_bytes) return std::nullopt;
    const auto* bytes = reinterpret_cast<const unsigned char*>(data);
    const auto header_length = boost::endian::load_little_u32(bytes);
    const auto count = boost::endian::load_little_u64(bytes + header_bytes - sizeof(std::uint64_t));
    if (header_length != header_bytes - sizeof header_length || count < objects ||
        (count + 3) / 4 > length - header_bytes) {
        return std::nullopt;
    }
    IndexSet bits;
    for (std::uint64_t first = 0; first < count; first += 4) {
        const unsigned states = bytes[header_bytes + first / 4];
        for (unsigned place = 0; states != 0 && place < 4 && first + place < count; ++place) {
            if (wanted(states >> (6 - 2 * place) & 3U)) bits.set(first + place);
        }
    }
    return bits;
}

/// A map need not cover the objects of a last period that is only partly used.
std::uint64_t mapped_objects(const Geometry& geometry) {
    return geometry.objects() - std::min(geometry.objects(), geometry.objects_per_period() - 1);
}

}  // namespace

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
    const auto unit = count == 1 ? layout_.object_size : layout_.stripe_unit;
    std::vector<Extent> extents;
    for (auto at = part.offset; at < part.end(); at += unit - at % unit) {
        const auto start = object / count * period_bytes() +
                           (at / unit * count + object % count) * unit + at % unit;
        if (start >= size_) break;
        extents.push_back({start, std::min({unit - at % unit, part.end() - at, size_ - start})});
    }
    return extents;
}

std::uint64_t Geometry::bytes_before(std::uint64_t object, std::uint64_t offset) const {
    std::uint64_t bytes = 0;
    for (const auto& extent : image_extents(object, {0, layout_.object_size}))
        bytes += std::clamp(offset, extent.offset, extent.end()) - extent.offset;
    return bytes;
}

IndexSet existing_objects(const Image& image) {
    if (image.valid_object_map()) {
        auto bits = load_map(image, image.at(), mapped_objects(Geometry(image)),
                             [](unsigned state) { return state != absent; });
        if (bits) return std::move(*bits);
    }
    return probe_objects(image);
}

IndexSet probe_objects(const Image& image) {
    const DataObjects data(image);
    const auto objects = Geometry(image).objects();
    IndexSet bits;
    for (std::uint64_t first = 0; first < objects; first += probed_at_once) {
        std::vector<std::uint64_t> batch(std::min(probed_at_once, objects - first));
        std::iota(batch.begin(), batch.end(), first);
        const auto versions = data.versions(batch);
        for (std::size_t index = 0; index < batch.size(); ++index) {
            if (versions[index].exists()) bits.set(batch[index]);
        }
    }
    return bits;
}

IndexSet rewritten_objects(const Image& image) {
    if (!image.valid_fast_diff()) return {};
    return load_map(image, image.at(), 0, marked).value_or(IndexSet());
}

IndexSet inherited_periods(const Image& image) {
    const auto period_bytes = Geometry(image).period_bytes();
    IndexSet periods;
    auto overlap = image.parent_overlap();
    for (auto parent = image.parent(); parent && overlap > 0;) {
        const Pool pool(image.pool().cluster(), parent->image.pool);
        const auto ancestor = Image::reading(pool, parent->image.id, parent->snapshot);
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
        parent = ancestor.parent();
    }
    return periods;
}

}  // namespace poolshift::ceph
