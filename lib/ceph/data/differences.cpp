#include "lib/ceph/data/differences.hpp"

#include <xxhash.h>

#include <algorithm>
#include <atomic>

#include "lib/ceph/data/blocks.hpp"
#include "lib/ceph/data/comparer.hpp"
#include "lib/ceph/data/object_pairs.hpp"
#include "lib/ceph/data/qcow2.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::size_t extents_at_once = 16;

/// No guest has this many writes in flight.
constexpr std::size_t most_differences = 1'000'000;

/// Reads the disk that lies in an image.
class DiskReader {
public:
    /// If `base` is given, `image` is an overlay on top of it.
    DiskReader(const Image& image, bool qcow2, const Image* base = nullptr)
        : size_(image.size()), has_base_(base != nullptr), raw_(has_base_ ? *base : image) {
        if (qcow2) qcow2_.emplace(image);
    }

    std::uint64_t size() const { return qcow2_ ? qcow2_->size() : size_; }
    const std::optional<Qcow2>& qcow2() const { return qcow2_; }

    Bytes read(Extent extent) const {
        if (qcow2_ && !has_base_) return qcow2_->read(extent);
        Bytes bytes(extent.length);
        raw_.read(extent.offset, bytes);
        if (!qcow2_) return bytes;
        const auto span = qcow2_->table_span();
        for (auto table = extent.offset / span * span; table < extent.end(); table += span) {
            for (const auto& part : qcow2_->allocated(table)) {
                const auto start = std::max(part.offset, extent.offset);
                const auto end = std::min(part.end(), extent.end());
                if (start < end)
                    std::ranges::copy(qcow2_->read({start, end - start}),
                                      &bytes[start - extent.offset]);
            }
        }
        return bytes;
    }

private:
    std::uint64_t size_;
    bool has_base_;
    ObjectView raw_;
    std::optional<Qcow2> qcow2_;
};

enum class Find { all, any };

/// Reads parts of two disks, and notes the sectors that differ.
class Finder {
public:
    Finder(const DiskReader& top, const DiskReader& target, Find wanted, const OnProgress& progress)
        : top_(top), target_(target), wanted_(wanted), progress_(progress) {}

    /// Returns a callback that reads the extents which `compare_checksums` or `compare_bytes` find.
    OnExtent closer_look() {
        return [this](Extent extent) {
            compare(extent);
            return !has_enough_;
        };
    }

    void compare(const std::vector<Extent>& extents) {
        for_each_index(extents.size(), extents_at_once,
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
    /// Returns the parts of `extent` that `top_` has not allocated. Calls come in order of offset.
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
        if (has_enough_) return;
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
        has_enough_ = wanted_ == Find::any && !found_.empty();
        if (found_.size() > most_differences) {
            throw Error(code::data_mismatch, "the copy differs from the disk in a million places",
                        "The source is intact. Check who writes to the destination.");
        }
        progress_({});
    }

    const DiskReader& top_;
    const DiskReader& target_;
    const Find wanted_;
    std::atomic<bool> has_enough_ = false;
    const OnProgress& progress_;
    std::optional<std::uint64_t> listed_table_;
    std::vector<Extent> listed_;
    std::mutex mutex_;
    std::vector<Difference> found_;
};

}  // namespace

bool disks_differ(const JobSides& sides, const Image& top, const Image& base, const Image& target,
                  std::uint64_t stamp, const OnProgress& progress) {
    const bool qcow2 = sides.format == DiskFormat::qcow2;
    const bool overlay = sides.format == DiskFormat::overlay;
    const DiskReader disk(top, qcow2 || overlay, overlay ? &base : nullptr);
    const DiskReader copy(target, qcow2);
    if (disk.size() != copy.size()) return true;
    const auto later = stamp == 0 ? IndexSet() : written_after(target, stamp);
    if (stamp != 0 && later.count() == 0) return false;
    if (!qcow2 && base.size() != target.size()) return true;
    Finder finder(disk, copy, Find::any, progress);
    // A qcow2 image's objects do not tell which parts of its disk they hold.
    if (qcow2 || stamp == 0) {
        if (disk.qcow2()) finder.compare_allocated();
        if (!qcow2) compare_checksums(base, target, finder.closer_look(), progress);
    } else {
        const Geometry geometry(target);
        const auto periods = geometry.periods_of(later);
        for (auto period = periods.next(0); period < geometry.periods();
             period = periods.next(period + 1))
            finder.compare(std::vector{geometry.extent(period)});
    }
    return !std::move(finder).found().empty();
}

bool overlay_is_ahead(const Image& overlay, const Image& base) {
    const DiskReader disk(overlay, true);
    const DiskReader below(base, false);
    if (disk.size() > below.size()) return true;
    const OnProgress unheard = ignore_progress;
    Finder finder(disk, below, Find::any, unheard);
    finder.compare_allocated();
    return !std::move(finder).found().empty();
}

std::vector<Difference> find_differences(const JobSides& sides, const Image& top,
                                         const Image& target,
                                         const std::optional<std::vector<Difference>>& earlier,
                                         const OnProgress& progress) {
    const DiskReader disk(top, sides.format != DiskFormat::raw);
    const DiskReader copy(target, sides.format == DiskFormat::qcow2);
    if (sides.format == DiskFormat::qcow2) disk.qcow2().value().require_only_a_disk();
    if (disk.size() != copy.size()) throw Error(code::changed, "the disk was resized");
    Finder finder(disk, copy, Find::all, progress);
    if (earlier) {
        std::vector<Extent> extents;
        for (const auto& difference : *earlier) extents.push_back(difference.extent);
        finder.compare(extents);
    } else if (sides.format == DiskFormat::raw) {
        (sides.exhaustive ? compare_bytes : compare_checksums)(top, target, finder.closer_look(),
                                                               progress);
    } else {
        finder.compare_allocated();
    }
    return std::move(finder).found();
}

}  // namespace poolshift::ceph
