#include "lib/ceph/data/comparer.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "lib/ceph/data/blocks.hpp"
#include "lib/ceph/data/object_pairs.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::size_t objects_compared_at_once = 8;

bool report_part(const Geometry& geometry, std::uint64_t object, Extent part,
                 const OnExtent& report) {
    return std::ranges::all_of(geometry.image_extents(object, part), report);
}

/// Reads as librbd does without the image's lock: it uses the object map only at a snapshot.
class ByteReader {
public:
    explicit ByteReader(const Image& image)
        : view_(image), map_(image.at() == no_snapshot ? std::nullopt : load_object_map(image)) {}

    librados::bufferlist read(std::uint64_t object, std::uint64_t length) const {
        auto seen =
            !map_ || map_->existing.test(object) ? ObjectVersion::unknown() : ObjectVersion();
        return view_.content(object, length, seen);
    }

private:
    ObjectView view_;
    std::optional<ObjectMap> map_;
};

/// The objects of two layouts do not pair up, so this reads both images from start to end.
void compare_by_offset(const Image& left, const Image& right, const OnExtent& report,
                       const OnProgress& progress) {
    constexpr std::uint64_t step = 4 << 20;
    const ObjectView ours(left);
    const ObjectView theirs(right);
    std::mutex mutex;
    std::atomic<bool> going_on = true;
    for_each_index((left.size() + step - 1) / step, objects_compared_at_once, [&](auto index) {
        if (!going_on) return;
        const Extent extent{index * step, std::min(step, left.size() - index * step)};
        std::vector<char> one(extent.length);
        std::vector<char> other(extent.length);
        ours.read(extent.offset, one);
        theirs.read(extent.offset, other);
        const std::scoped_lock lock(mutex);
        going_on = going_on && (one == other || report(extent));
        progress({});
    });
}

}  // namespace

void compare_checksums(const Image& left, const Image& right, const OnExtent& report,
                       const OnProgress& progress) {
    if (left.layout() != right.layout()) return compare_by_offset(left, right, report, progress);
    const Geometry geometry(left);
    const ObjectPairs pairs(left, right, Parents::compared);
    std::mutex mutex;
    std::atomic<bool> going_on = true;
    pairs.for_each_changed({}, [&](std::vector<ObjectPair>& batch) {
        for_each_index(batch.size(), objects_compared_at_once, [&](std::size_t index) {
            if (!going_on) return;
            auto& pair = batch[index];
            const auto differing =
                patches(pairs.from().any_sums(pair.object, pair.length, pair.source),
                        pairs.to().any_sums(pair.object, pair.length, pair.copy), Zeros::write,
                        block_bytes);
            const std::scoped_lock lock(mutex);
            for (const auto& patch : differing)
                going_on = going_on && report_part(geometry, pair.object, patch.part, report);
            progress({});
        });
    });
}

void compare_bytes(const Image& left, const Image& right, const OnExtent& report,
                   const OnProgress& progress) {
    if (left.layout() != right.layout()) return compare_by_offset(left, right, report, progress);
    const Geometry geometry(left);
    const ByteReader ours(left);
    const ByteReader theirs(right);
    IndexSet periods;
    for (const auto* image : {&left, &right}) {
        periods |= geometry.periods_of(probe_objects(*image, IndexSet::below(geometry.objects())));
        periods |= inherited_periods(*image);
    }
    for (std::uint64_t object = 0; object < geometry.objects(); ++object) {
        if (!periods.test(object / geometry.objects_per_period())) continue;
        const auto length = geometry.bytes_before(object, left.size());
        if (length == 0) continue;
        auto one = ours.read(object, length);
        auto other = theirs.read(object, length);
        progress({});
        if (one.contents_equal(other)) continue;
        const char* start = one.c_str();
        auto at = std::uint64_t(std::mismatch(start, start + length, other.c_str()).first - start);
        at -= at % block_bytes;
        if (!report_part(geometry, object, {at, length - at}, report)) return;
    }
}

}  // namespace poolshift::ceph
