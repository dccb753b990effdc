#include "head_copier.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <bit>
#include <deque>

#include "allocation.hpp"
#include "blocks.hpp"
#include "copier.hpp"
#include "data_objects.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/units.hpp"
#include "window.hpp"

namespace poolshift::ceph {
namespace {

/// Of the source in the widest window. With the destination's and librbd's copies, three times
/// that is in memory.
constexpr std::uint64_t window_bytes = 64 * mib;
constexpr std::size_t most_threads = 32;
constexpr std::size_t batch_objects = 1024;
constexpr std::size_t writes_in_flight = 8;
/// Less unchanged data than this between two changes is written again, which saves a request.
constexpr std::uint64_t shortest_skip = 512 * kib;

template <std::size_t count>
std::uint64_t digest(const std::array<std::uint64_t, count>& numbers) {
    return XXH3_64bits(numbers.data(), sizeof numbers);
}

/// A digest is the sum of these, so the order in which objects are seen does not matter.
std::uint64_t digest_part(std::uint64_t object, const ObjectVersion& seen) {
    return seen.exists() ? digest(std::array{object, seen.version, seen.size, seen.written_ns}) : 0;
}

std::string digest_text(std::uint64_t sum) { return fmt::format("{:016x}", sum); }

template <class Visit>
void for_each_batch(const IndexSet& objects, std::uint64_t end, const Visit& visit) {
    for (auto next = objects.next(0); next < end;) {
        std::vector<std::uint64_t> batch;
        for (; next < end && batch.size() < batch_objects; next = objects.next(next + 1))
            batch.push_back(next);
        visit(batch);
    }
}

/// One of the two images. The source is never read through librbd, which could not say at which
/// version it read, nor whether the bytes came from the object or from a parent.
class Side {
public:
    explicit Side(const Image& image)
        : geometry_(image),
          objects_(image),
          listed_(existing_objects(image)),
          overlap_(image.parent_overlap()) {
        if (const auto parent = image.parent()) {
            parent_pool_.emplace(image.pool().cluster(), parent->image.pool);
            parent_ = Image::reading(*parent_pool_, parent->image.id, parent->snapshot);
        }
    }

    const DataObjects& objects() const { return objects_; }
    const IndexSet& listed() const { return listed_; }
    std::uint64_t inherited_bytes(std::uint64_t object) const {
        return parent_ ? geometry_.bytes_before(object, overlap_) : 0;
    }

    /// An object that the object map lacks does not exist for a guest either.
    std::vector<ObjectVersion> versions(const std::vector<std::uint64_t>& batch) const {
        auto present = batch;
        std::erase_if(present, [&](std::uint64_t object) { return !listed_.test(object); });
        const auto asked = objects_.versions(present);
        std::vector<ObjectVersion> all;
        auto next = asked.begin();
        for (const auto object : batch)
            all.push_back(listed_.test(object) ? *next++ : ObjectVersion());
        return all;
    }

    /// What a guest would read in the object's place. `seen` becomes the version that was read.
    librados::bufferlist content(std::uint64_t object, std::uint64_t length,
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

private:
    Geometry geometry_;
    DataObjects objects_;
    IndexSet listed_;
    std::uint64_t overlap_;
    std::optional<Pool> parent_pool_;
    std::optional<Image> parent_;
};

struct Patch {
    Extent part{};
    bool zeros = false;
};

/// What is done with a block of zeros: nothing is allocated for it; it is written where it differs,
/// like any data; or it is written wherever it is, since a hole would read the same.
enum class Zeros { punch, write, fill };

/// What turns `present` into `wanted`. No `present` stands for zeros.
std::vector<Patch> patches(const char* wanted, const char* present, std::uint64_t length,
                           Zeros handling = Zeros::punch) {
    std::vector<Patch> all;
    bool data_since = false;
    bool zeros_since = false;
    bool any_data = false;
    for (std::uint64_t at = 0; at < length; at += block_bytes) {
        const auto size = std::min(block_bytes, length - at);
        const bool blank = all_zero(wanted + at, size);
        const bool zeros = blank && handling == Zeros::punch;
        const bool same =
            present == nullptr ? blank : std::memcmp(wanted + at, present + at, size) == 0;
        any_data = any_data || !zeros;
        if (same && !(blank && handling == Zeros::fill)) {
            (zeros ? zeros_since : data_since) = true;
            continue;
        }
        const auto gap = all.empty() ? 0 : at - all.back().part.end();
        const bool joins =
            !all.empty() && all.back().zeros == zeros &&
            (zeros ? !data_since : gap < (zeros_since ? smallest_hole : shortest_skip));
        if (!joins) all.push_back({{at, 0}, zeros});
        all.back().part.length = at + size - all.back().part.offset;
        data_since = zeros_since = false;
    }
    // Only zeros over all of it make librbd remove the object.
    if (!any_data && !all.empty()) all = {{{0, length}, true}};
    return all;
}

void finish(rbd_completion_t completion) {
    rbd_aio_wait_for_complete(completion);
    rbd_aio_release(completion);
}

class HeadCopier {
public:
    HeadCopier(const Image& source, const Image& destination, std::uint64_t bandwidth,
               Versions& versions, const OnProgress& progress)
        : destination_(destination),
          geometry_(source),
          size_(source.size()),
          from_(source),
          to_(destination),
          thick_(is_thick(source, from_.listed())),
          from_snapshots_(!destination.snapshots().empty()),
          threads_(
              std::clamp<std::size_t>(window_bytes / source.layout().object_size, 2, most_threads)),
          // Under a low limit, large writes would make long silences.
          longest_write_(bandwidth == 0 ? UINT64_MAX
                                        : std::max(std::bit_floor(bandwidth / 4), block_bytes)),
          window_(threads_),
          versions_(versions),
          progress_(progress),
          candidates_(from_.listed()) {
        candidates_ |= to_.listed();
        if (source.parent() == destination.parent() &&
            source.parent_overlap() == destination.parent_overlap())
            return;
        // In a clone, an absent object is not an empty one.
        auto periods = inherited_periods(source);
        periods |= inherited_periods(destination);
        for (auto period = periods.next(0); period != IndexSet::none;
             period = periods.next(period + 1)) {
            for (std::uint64_t index = 0; index < geometry_.objects_per_period(); ++index)
                candidates_.set(period * geometry_.objects_per_period() + index);
        }
    }

    std::string run() {
        for_each_batch(candidates_, geometry_.objects(), [&](const auto& batch) {
            const auto sources = from_.versions(batch);
            const auto copies = to_.versions(batch);
            std::vector<Pair> changed;
            for (std::size_t index = 0; index < batch.size(); ++index) {
                const Pair pair{batch[index], geometry_.bytes_before(batch[index], size_),
                                sources[index], copies[index], versions_.of(batch[index])};
                if (pair.length > 0 && pair.known != digest_of(pair)) {
                    changed.push_back(pair);
                } else {
                    digest_ += digest_part(pair.object, pair.source);
                }
            }
            report(0);
            for_each_index(changed.size(), threads_,
                           [&](std::size_t index) { window_.run([&] { level(changed[index]); }); });
        });
        check(rbd_flush(destination_.get()), "flush the destination");
        return digest_text(digest_);
    }

private:
    struct Pair {
        std::uint64_t object = 0;
        std::uint64_t length = 0;
        ObjectVersion source{};
        ObjectVersion copy{};
        std::uint64_t known = 0;
    };

    std::uint64_t digest_of(const Pair& pair) const {
        const auto part = [&](const Side& side, const ObjectVersion& seen) {
            return seen.exists() ? digest_part(pair.object, seen)
                                 : side.inherited_bytes(pair.object);
        };
        return digest(std::array{pair.length, part(from_, pair.source), part(to_, pair.copy)}) | 1U;
    }

    void report(std::uint64_t written) {
        const std::scoped_lock lock(mutex_);
        // Once the caller has stopped the work, its other threads stop too.
        if (stopped_) std::rethrow_exception(stopped_);
        state_.bytes_written += written;
        try {
            progress_(state_);
        } catch (...) {
            stopped_ = std::current_exception();
            throw;
        }
    }

    void level(Pair& pair) {
        report(0);
        if (may_have_holes(pair) || !equal_by_checksums(pair)) copy(pair);
        const std::scoped_lock lock(mutex_);
        versions_.set(pair.object, digest_of(pair));
        digest_ += digest_part(pair.object, pair.source);
    }

    /// Where the source has none. Snapshots are copied thin, and no checksum shows a hole.
    bool may_have_holes(const Pair& pair) const {
        return thick_ && (pair.copy.size < pair.length || (pair.known == 0 && from_snapshots_));
    }

    /// Rebuilds what is known of a copy that was made from snapshots, or by an earlier leader.
    bool equal_by_checksums(Pair& pair) const {
        if (pair.known != 0 || !pair.source.exists() || !pair.copy.exists()) return false;
        std::optional<std::uint64_t> ours;
        std::optional<std::uint64_t> theirs;
        pair.source = from_.objects().checksum(pair.object, ours);
        pair.copy = to_.objects().checksum(pair.object, theirs);
        return ours && ours == theirs;
    }

    void copy(Pair& pair) {
        auto wanted = from_.content(pair.object, pair.length, pair.source);
        librados::bufferlist present;
        if (pair.copy.exists() || to_.inherited_bytes(pair.object) > 0)
            present = to_.content(pair.object, pair.length, pair.copy);
        const auto thick = may_have_holes(pair) ? Zeros::fill : Zeros::write;
        const auto changes =
            patches(wanted.c_str(), present.length() > 0 ? present.c_str() : nullptr, pair.length,
                    thick_ ? thick : Zeros::punch);
        if (changes.empty()) return;
        present.clear();
        write(pair.object, changes, wanted.c_str());
        if (has_landed(pair, wanted)) return;
        // The image's or the pool's own settings can turn librbd's cache on.
        check(rbd_flush(destination_.get()), "flush the destination");
        if (has_landed(pair, wanted)) return;
        throw Error(code::data_mismatch,
                    fmt::format("what was written at byte {} reads back differently",
                                geometry_.image_extents(pair.object, {0, 1}).at(0).offset),
                    "The source is intact. Check the destination pool's health, then move again.");
    }

    /// Through librbd, which keeps the object map, the snapshots and a clone's copy-up right.
    void write(std::uint64_t object, const std::vector<Patch>& changes, const char* wanted) {
        std::deque<std::pair<Handle<rbd_completion_t, finish>, std::uint64_t>> pending;
        const auto leave_at_most = [&](std::size_t count) {
            for (; pending.size() > count; pending.pop_front()) {
                auto* completion = pending.front().first.get();
                rbd_aio_wait_for_complete(completion);
                check(rbd_aio_get_return_value(completion), "write the destination");
                report(pending.front().second);
            }
        };
        for (const auto& [part, zeros] : changes) {
            const char* data = wanted + part.offset;
            for (auto extent : geometry_.image_extents(object, part)) {
                while (extent.length > 0) {
                    const auto length =
                        std::min(extent.length, zeros ? UINT64_MAX : longest_write_);
                    leave_at_most(longest_write_ < mib ? 0 : writes_in_flight - 1);
                    rbd_completion_t completion = nullptr;
                    rbd_aio_create_completion(nullptr, nullptr, &completion);
                    auto* image = destination_.get();
                    // librbd reports every failure through the completion.
                    zeros ? rbd_aio_write_zeroes(image, extent.offset, length, completion, 0, 0)
                          : rbd_aio_write(image, extent.offset, length, data, completion);
                    pending.emplace_back(completion, zeros ? 0 : length);
                    data += length;
                    extent = {extent.offset + length, extent.length - length};
                }
            }
        }
        leave_at_most(0);
    }

    /// By the OSD's checksum, and where that proves nothing by reading: objects of different
    /// lengths can hold equal data.
    bool has_landed(Pair& pair, librados::bufferlist& wanted) const {
        std::optional<std::uint64_t> sum;
        pair.copy = to_.objects().checksum(pair.object, sum);
        const auto size = pair.copy.size;
        if (sum && size <= pair.length && sum == XXH64(wanted.c_str(), size, 0) &&
            patches(wanted.c_str() + size, nullptr, pair.length - size).empty())
            return true;
        return to_.content(pair.object, pair.length, pair.copy).contents_equal(wanted);
    }

    const Image& destination_;
    const Geometry geometry_;
    const std::uint64_t size_;
    const Side from_;
    const Side to_;
    const bool thick_;
    const bool from_snapshots_;
    const std::size_t threads_;
    const std::uint64_t longest_write_;
    ObjectWindow window_;
    Versions& versions_;
    const OnProgress& progress_;
    IndexSet candidates_;

    std::mutex mutex_;
    PassProgress state_;
    std::uint64_t digest_ = 0;
    std::exception_ptr stopped_;
};

template <class Visit>
void for_each_version(const Image& image, const IndexSet& objects, const Visit& visit) {
    const DataObjects data(image);
    for_each_batch(objects, Geometry(image).objects(), [&](const auto& batch) {
        const auto versions = data.versions(batch);
        for (std::size_t index = 0; index < batch.size(); ++index)
            visit(batch[index], versions[index]);
    });
}

}  // namespace

std::string copy_head(const Image& source, const Image& destination, std::uint64_t bandwidth,
                      Versions& versions, const OnProgress& progress) {
    match_size(source, destination);
    return HeadCopier(source, destination, bandwidth, versions, progress).run();
}

std::string version_digest(const Image& image) {
    std::uint64_t sum = 0;
    for_each_version(
        image, existing_objects(image),
        [&](std::uint64_t object, const ObjectVersion& seen) { sum += digest_part(object, seen); });
    return digest_text(sum);
}

std::uint64_t last_write(const Image& image, const IndexSet& objects) {
    std::uint64_t newest = 0;
    for_each_version(image, objects, [&](std::uint64_t /*object*/, const ObjectVersion& seen) {
        newest = std::max(newest, seen.written_ns);
    });
    return newest;
}

}  // namespace poolshift::ceph
