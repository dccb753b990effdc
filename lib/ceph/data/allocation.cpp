#include "lib/ceph/data/allocation.hpp"

#include <xxhash.h>

#include <cmath>
#include <mutex>
#include <numeric>

#include "lib/ceph/data/blocks.hpp"
#include "lib/ceph/data/data_objects.hpp"
#include "lib/ceph/open_image.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::uint64_t sizes_at_once = 1024;
constexpr std::size_t freed_at_once = 4;
constexpr std::uint64_t most_sampled = 8192;

bool only_zeros(librados::bufferlist& data) {
    for (std::uint64_t at = 0; at < data.length(); at += block_bytes) {
        if (!all_zero(data.c_str() + at, std::min<std::uint64_t>(block_bytes, data.length() - at)))
            return false;
    }
    return true;
}

std::uint64_t counted_objects(const std::vector<Image>& views) {
    std::uint64_t objects = 0;
    IndexSet seen;
    for (const auto& view : views) {
        // Without fast-diff, only objects that are new can be told from those that are shared.
        const auto before = seen.count();
        const auto map = load_object_map(view);
        seen |= map ? map->existing : existing_objects(view);
        objects += std::max(seen.count() - before,
                            map && view.valid_fast_diff() ? map->written.count() : 0);
    }
    return objects;
}

/// Asks for one object in each stretch of the image, and adds over three standard errors. Even
/// steps could fall in with a file system's groups of blocks.
std::uint64_t sampled_objects(const std::vector<Image>& views, std::uint64_t all) {
    const auto stretch = (all + most_sampled - 1) / most_sampled;
    IndexSet sample;
    for (std::uint64_t first = 0; first < all; first += stretch)
        sample.set(first + XXH3_64bits(&first, sizeof first) % stretch);
    IndexSet seen;
    for (const auto& view : views) seen |= probe_objects(view, sample);
    const auto hits = seen.count();
    // Callers rely on zero to mean an empty image, and on an empty image to give zero.
    if (hits == 0) return counted_objects(views);
    return std::min(all, (hits + 3 * std::uint64_t(std::sqrt(hits)) + 6) * stretch);
}

}  // namespace

bool is_thick(const Image& image) {
    const Geometry geometry(image);
    const auto size = image.size();
    // A striped image may have no use for some objects of its last period.
    if (size == 0 ||
        possible_objects(image).count() + geometry.objects_per_period() <= geometry.objects())
        return false;
    const DataObjects objects(image);
    for (std::uint64_t first = 0; first < geometry.objects(); first += sizes_at_once) {
        std::vector<std::uint64_t> batch(std::min(sizes_at_once, geometry.objects() - first));
        std::iota(batch.begin(), batch.end(), first);
        auto object = first;
        for (const auto& seen : objects.versions(batch)) {
            if (seen.size < geometry.bytes_before(object++, size)) return false;
        }
    }
    return true;
}

std::uint64_t used_bytes(const Image& head, bool with_parent) {
    std::vector<Image> views;
    for (auto id = head.snapshot_ids().rbegin(); id != head.snapshot_ids().rend(); ++id) {
        if (auto snapshot = Image::try_read(head.pool(), head.id(), *id))
            views.push_back(std::move(*snapshot));
    }
    views.push_back(head);
    const auto all = Geometry(std::ranges::max(views, {}, &Image::size)).objects();
    const auto objects = head.valid_object_map() || all <= most_sampled
                             ? counted_objects(views)
                             : sampled_objects(views, all);
    const auto inherited = with_parent ? inherited_periods(views.front()).count() : 0;
    return objects * head.layout().object_size + inherited * Geometry(head).period_bytes();
}

void free_zero_objects(const Image& source, const Image& copy, const OnProgress& progress) {
    const Geometry geometry(copy);
    const auto object_size = copy.layout().object_size;
    const auto wanted = existing_objects(source);
    const auto inherited = inherited_periods(source);
    const auto present = existing_objects(copy);
    std::vector<std::uint64_t> extra;
    for (auto object = present.next(0); object != IndexSet::none;
         object = present.next(object + 1)) {
        if (!wanted.test(object) && !inherited.test(object / geometry.objects_per_period()))
            extra.push_back(object);
    }
    // An object map would go on listing a removed object, and a clone would show its parent there.
    const bool keep_object =
        (copy.layout().features & RBD_FEATURE_OBJECT_MAP) != 0 || copy.parent().has_value();
    const DataObjects objects(copy);
    std::mutex mutex;
    for_each_index(extra.size(), freed_at_once, [&](std::size_t index) {
        librados::bufferlist data;
        const auto seen = objects.read(extra[index], object_size, data);
        if (seen.size > 0 && seen.size == data.length() && only_zeros(data))
            objects.empty(extra[index], seen, keep_object);
        const std::scoped_lock lock(mutex);
        progress({});
    });
}

}  // namespace poolshift::ceph
