#include "differences.hpp"

#include <xxhash.h>

#include <algorithm>

#include "blocks.hpp"
#include "changes.hpp"
#include "object_pairs.hpp"
#include "poolshift/support/parallel.hpp"
#include "qcow2.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::size_t threads = 8;
constexpr std::uint64_t sector_bytes = 512;
/// No guest has this many writes on their way.
constexpr std::size_t most_differences = 1'000'000;

/// The disk in an image.
class DiskReader {
public:
    DiskReader(const Image& image, bool qcow2) : image_(image) {
        if (qcow2) qcow2_.emplace(image);
    }

    std::uint64_t size() const { return qcow2_ ? qcow2_->size() : image_.size(); }
    const std::optional<Qcow2>& qcow2() const { return qcow2_; }

    Bytes read(Extent extent) const {
        if (qcow2_) return qcow2_->read(extent);
        Bytes bytes(extent.length);
        image_.read(extent.offset, bytes);
        return bytes;
    }

private:
    const Image& image_;
    std::optional<Qcow2> qcow2_;
};

class Finder {
public:
    Finder(const Image& top, DiskFormat format, const Image& target, const OnProgress& progress)
        : top_(top, format != DiskFormat::raw),
          target_(target, format == DiskFormat::qcow2),
          progress_(progress) {
        if (top_.size() != target_.size()) throw Error(code::changed, "the disk was resized");
    }

    void compare(const std::vector<Extent>& extents) {
        for_each_index(extents.size(), threads,
                       [&](std::size_t index) { compare(extents[index]); });
    }

    /// An overlay is compared where it holds data, and a qcow2 disk where either side does.
    void compare_allocated() {
        const auto& top = top_.qcow2().value();
        for (std::uint64_t offset = 0; offset < top.size(); offset += top.table_span())
            compare(top.allocated(offset));
        const auto& target = target_.qcow2();
        for (std::uint64_t offset = 0; target && offset < top.size();
             offset += target->table_span()) {
            for (const auto& extent : target->allocated(offset)) compare(beyond_top(extent));
        }
    }

    std::vector<Difference> found() && {
        std::ranges::sort(found_, {}, [](const Difference& one) { return one.extent.offset; });
        return std::move(found_);
    }

private:
    /// The parts of it that the top has not allocated. The calls come in order of offset.
    std::vector<Extent> beyond_top(Extent extent) {
        const auto& top = top_.qcow2().value();
        std::vector<Extent> parts;
        for (auto at = extent.offset; at < extent.end();) {
            const auto table = at - at % top.table_span();
            if (std::exchange(listed_table_, table) != table) listed_ = top.allocated(table);
            const auto next = std::ranges::upper_bound(listed_, at, {}, &Extent::end);
            const auto table_end = table + top.table_span();
            const auto end =
                std::min(extent.end(), next == listed_.end() ? table_end : next->offset);
            if (at < end) parts.push_back({at, end - at});
            at = next == listed_.end() ? table_end : next->end();
        }
        return parts;
    }

    void compare(Extent extent) {
        const auto ours = top_.read(extent);
        const auto theirs = target_.read(extent);
        std::vector<Difference> here;
        for (std::uint64_t at = 0; at < extent.length; at += sector_bytes) {
            const auto size = std::min(sector_bytes, extent.length - at);
            if (std::memcmp(&ours[at], &theirs[at], size) == 0) continue;
            if (here.empty() || here.back().extent.end() < extent.offset + at)
                here.push_back({{extent.offset + at, 0}, true});
            here.back().extent.length += size;
            here.back().digest = XXH3_64bits_withSeed(&ours[at], size, here.back().digest);
            if (!all_zero(&ours[at], size) && !all_zero(&theirs[at], size))
                here.back().in_zeros = false;
        }
        const std::scoped_lock lock(mutex_);
        found_.insert(found_.end(), here.begin(), here.end());
        if (found_.size() > most_differences) {
            throw Error(code::data_mismatch, "the copy differs from the disk in a million places",
                        "The source is intact. Check who writes to the destination.");
        }
        progress_({extent.end(), 0});
    }

    const DiskReader top_;
    const DiskReader target_;
    const OnProgress& progress_;
    std::optional<std::uint64_t> listed_table_;
    std::vector<Extent> listed_;
    std::mutex mutex_;
    std::vector<Difference> found_;
};

/// A part of `base`, with whatever the overlay holds of it.
Bytes read_through(const std::optional<Qcow2>& overlay, const Image& base, Extent extent) {
    Bytes bytes(extent.length);
    base.read(extent.offset, bytes);
    if (!overlay) return bytes;
    const auto span = overlay->table_span();
    for (auto table = extent.offset / span * span; table < extent.end(); table += span) {
        for (const auto& part : overlay->allocated(table)) {
            const auto start = std::max(part.offset, extent.offset);
            const auto end = std::min(part.end(), extent.end());
            if (start < end)
                std::ranges::copy(overlay->read({start, end - start}),
                                  &bytes[start - extent.offset]);
        }
    }
    return bytes;
}

}  // namespace

bool disks_differ(const JobSides& sides, const Image& top, const Image& base, const Image& target,
                  std::uint64_t stamp, const OnProgress& progress) {
    const bool qcow2 = sides.format == DiskFormat::qcow2;
    if (DiskReader(top, sides.format != DiskFormat::raw).size() != DiskReader(target, qcow2).size())
        return true;
    const auto later = stamp == 0 ? IndexSet() : written_after(target, stamp);
    if (stamp != 0 && later.count() == 0) return false;
    // A qcow2 image's objects do not tell which parts of its disk they hold.
    if (qcow2) return !find_differences(sides, top, target, std::nullopt, progress).empty();
    if (base.size() != target.size()) return true;

    std::optional<Qcow2> overlay;
    if (sides.format == DiskFormat::overlay) overlay.emplace(top);
    bool differ = false;
    const auto is_equal = [&](Extent extent) {
        progress({extent.offset, 0});
        differ = read_through(overlay, base, extent) != read_through({}, target, extent);
        return !differ;
    };
    if (stamp == 0) {
        if (overlay && !find_differences(sides, top, target, std::nullopt, progress).empty())
            return true;
        for_each_difference(base, target, 0, false, is_equal,
                            [&](std::uint64_t offset) { progress({offset, 0}); });
        return differ;
    }
    const Geometry geometry(target);
    const auto periods = geometry.periods_of(later);
    for (auto period = periods.next(0); period < geometry.periods() && !differ;
         period = periods.next(period + 1))
        is_equal(geometry.extent(period));
    return differ;
}

std::vector<Difference> find_differences(const JobSides& sides, const Image& top,
                                         const Image& target,
                                         const std::optional<std::vector<Difference>>& earlier,
                                         const OnProgress& progress) {
    Finder finder(top, sides.format, target, progress);
    if (earlier) {
        std::vector<Extent> extents;
        for (const auto& difference : *earlier) extents.push_back(difference.extent);
        finder.compare(extents);
    } else if (sides.format == DiskFormat::raw) {
        for_each_difference(
            top, target, 0, sides.exhaustive,
            [&](Extent extent) {
                finder.compare(std::vector{extent});
                return true;
            },
            [&](std::uint64_t offset) { progress({offset, 0}); });
    } else {
        finder.compare_allocated();
    }
    return std::move(finder).found();
}

}  // namespace poolshift::ceph
