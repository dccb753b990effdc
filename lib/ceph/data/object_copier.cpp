#include "lib/ceph/data/object_copier.hpp"

#include <fmt/core.h>

#include <atomic>
#include <bit>
#include <deque>

#include "lib/ceph/data/allocation.hpp"
#include "lib/ceph/data/blocks.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::size_t writes_in_flight = 8;
/// In a snapshot, rewriting what has not changed would take space that the source shares.
constexpr std::uint64_t shortest_skip_in_head = 512 * kib;

/// Limits how much of the sources' data this process holds. With the destination's data and
/// librbd's copies, three times as much may be in memory.
Budget& memory() {
    static Budget bytes(48 * mib);
    return bytes;
}

/// Returns a block that no object has held before.
librados::bufferlist new_marker() {
    static std::atomic<std::uint64_t> made = 0;
    librados::bufferlist block;
    block.append(fmt::format("poolshift {:x} {}", time_of_day(), ++made));
    block.append_zero(unsigned(block_bytes - block.length()));
    return block;
}

/// Only librbd's own writes carry a compression hint to the OSDs.
bool has_compression_hint(const Image& image) {
    const std::string key(compression_hint);
    auto meta = image.settings().meta;
    auto hint = meta["conf_" + key];
    if (hint.empty()) hint = pool_overrides(image.pool())[key];
    if (hint.empty()) hint = image.pool().cluster().setting(key.c_str());
    return hint != "none";
}

/// An erasure-coded pool writes zeros out, and frees nothing.
bool is_erasure_coded(const Pool& pool) {
    return pool.cluster().pool_map()->pools.at(pool.spec().name).erasure_coded;
}

void finish(rbd_completion_t completion) {
    rbd_aio_wait_for_complete(completion);
    rbd_aio_release(completion);
}

}  // namespace

class ObjectCopier::Work {
public:
    Work(const ObjectCopier& copier, ObjectPair& pair, const OnWritten& written,
         const Budget::OnWaiting& waiting)
        : copier_(copier),
          pair_(pair),
          written_(written),
          waiting_(waiting),
          // No checksum shows a hole, and a snapshot that an earlier leader copied may have some.
          zeros_(!copier.thick_ ? Zeros::punch
                 : pair.copy.size < pair.length || (!pair.compared_before && copier.has_snapshots_)
                     ? Zeros::fill
                     : Zeros::write) {}

    /// Reads only the blocks that differ, or has the OSDs copy. Returns false if the OSDs cannot
    /// give the blocks' checksums, or if the source was written to meanwhile.
    bool by_checksums() {
        if (!copier_.by_osds_ && !pair_.copy.exists()) return false;
        const auto wanted =
            copier_.from_.sums(pair_.object, pair_.length, pair_.source, Reuse::soon);
        if (!wanted) return false;
        if (!pair_.copy.exists() && suits_osds(changes(*wanted, nothing())))
            return by_osds(*wanted);
        const auto differing = changes(*wanted, present());
        if (differing.empty()) return true;
        if (suits_osds(differing)) return by_osds(*wanted);
        std::vector<Extent> parts;
        for (const auto& patch : differing) {
            if (!patch.zeros) parts.push_back(patch.part);
        }
        std::vector<librados::bufferlist> data(parts.size());
        if (!parts.empty()) hold_memory();
        if (!parts.empty() &&
            copier_.from_.objects().read(pair_.object, parts, data) != pair_.source)
            return false;
        write(differing, data);
        require_landed(*wanted);
        return true;
    }

    /// One read gives the data together with its version, so no writer can hold this up.
    void by_reading() {
        hold_memory();
        auto content = copier_.from_.content(pair_.object, pair_.length, pair_.source);
        const auto wanted = BlockSums::of(content.c_str(), pair_.length);
        const auto differing = changes(wanted, present());
        if (differing.empty()) return;
        std::vector<librados::bufferlist> data;
        for (const auto& [part, zeros] : differing) {
            if (!zeros)
                data.emplace_back().substr_of(content, unsigned(part.offset),
                                              unsigned(part.length));
        }
        write(differing, data);
        require_landed(wanted);
    }

private:
    void hold_memory() {
        // Writes in pieces wait for the bandwidth limit, and cover only two objects at a time.
        if (!memory_ && !copier_.writes_in_pieces())
            memory_ = memory().take(pair_.length, waiting_);
    }

    BlockSums nothing() const {
        BlockSums zeros;
        zeros.pad(pair_.length);
        return zeros;
    }

    BlockSums present() {
        return copier_.to_.any_sums(pair_.object, pair_.length, pair_.copy,
                                    [this] { hold_memory(); });
    }

    std::vector<Patch> changes(const BlockSums& wanted, const BlockSums& there) const {
        return patches(wanted, there, zeros_, copier_.shortest_skip_);
    }

    /// The OSDs copy a whole object, holes too, so the copy shares nothing with a snapshot. It also
    /// gets the source's time, and a rescue would mistake a future time for a later write.
    bool suits_osds(const std::vector<Patch>& differing) const {
        const auto size = pair_.source.size;
        const bool shares = copier_.has_snapshots_ && pair_.copy.exists();
        return copier_.by_osds_ && size > 0 && size <= pair_.length &&
               pair_.source.written_ns <= time_of_day() &&
               (!copier_.thick_ || size == pair_.length) &&
               data_bytes(differing) >= (shares ? size : size / 2);
    }

    /// `copy_from` bypasses librbd, so a small write through librbd comes first. That write lists
    /// the object in the object map and fast-diff, under the image's lock. In a clone, zeroing the
    /// whole object first keeps librbd from copying the parent's data up.
    bool by_osds(const BlockSums& wanted) {
        const OnWritten uncounted = [](std::uint64_t /*bytes*/) {};
        if (!pair_.copy.exists() && copier_.to_.inherited_bytes(pair_.object) > 0)
            write({{{0, pair_.length}, true}}, {}, uncounted);
        std::array marker{new_marker()};
        write({{{0, block_bytes}}}, marker, uncounted);
        librados::bufferlist there;
        pair_.copy = copier_.to_.objects().read(pair_.object, block_bytes, there);
        if (!there.contents_equal(marker[0])) {
            // The image's settings have turned a cache on. The marker would land on the copy later.
            flush();
            return false;
        }
        if (!copier_.to_.objects().copy_from(copier_.from_.objects(), pair_.object, pair_.source))
            return false;
        const auto holes =
            copier_.frees_zeros_ ? holes_in(wanted, pair_.source.size) : std::vector<Patch>();
        write(holes, {}, uncounted);
        auto bytes = pair_.source.size;
        for (const auto& hole : holes) bytes -= hole.part.length;
        written_(bytes);
        require_landed(wanted);
        return true;
    }

    void write(const std::vector<Patch>& all, std::span<librados::bufferlist> data) {
        write(all, data, written_);
    }

    /// Writes through librbd, which keeps the object map, snapshots and a clone's copy-up right.
    /// `data` has a buffer for each patch that is not zeros.
    void write(const std::vector<Patch>& all, std::span<librados::bufferlist> data,
               const OnWritten& written) const {
        std::deque<std::pair<Handle<rbd_completion_t, finish>, std::uint64_t>> pending;
        const auto leave_at_most = [&](std::size_t count) {
            for (; pending.size() > count; pending.pop_front()) {
                auto* completion = pending.front().first.get();
                rbd_aio_wait_for_complete(completion);
                check(rbd_aio_get_return_value(completion), "write the destination");
                written(pending.front().second);
            }
        };
        auto* image = copier_.destination_.get();
        const auto longest = copier_.longest_write_;
        auto buffer = data.begin();
        for (const auto& [part, zeros] : all) {
            const char* next = zeros ? nullptr : buffer++->c_str();
            for (auto extent : copier_.geometry_.image_extents(pair_.object, part)) {
                while (extent.length > 0) {
                    const auto length = std::min(extent.length, zeros ? UINT64_MAX : longest);
                    leave_at_most(longest < mib ? 0 : writes_in_flight - 1);
                    rbd_completion_t completion = nullptr;
                    rbd_aio_create_completion(nullptr, nullptr, &completion);
                    // librbd reports every failure through the completion.
                    zeros ? rbd_aio_write_zeroes(image, extent.offset, length, completion, 0, 0)
                          : rbd_aio_write(image, extent.offset, length, next, completion);
                    pending.emplace_back(completion, zeros ? 0 : length);
                    if (!zeros) next += length;
                    extent = {extent.offset + length, extent.length - length};
                }
            }
        }
        leave_at_most(0);
    }

    void flush() {
        check(rbd_flush(copier_.destination_.get()), "flush the destination");
        pair_.copy = ObjectVersion::unknown();
    }

    void require_landed(const BlockSums& wanted) {
        pair_.copy = ObjectVersion::unknown();
        if (present() == wanted) return;
        // The image's or the pool's own settings can turn librbd's cache on.
        flush();
        if (present() == wanted) return;
        throw Error(code::data_mismatch,
                    fmt::format("what was written at byte {} reads back differently",
                                copier_.geometry_.image_extents(pair_.object, {0, 1}).at(0).offset),
                    "The source is intact. Check the destination pool's health, then move again.");
    }

    const ObjectCopier& copier_;
    ObjectPair& pair_;
    const OnWritten& written_;
    const Budget::OnWaiting& waiting_;
    const Zeros zeros_;
    std::optional<Budget::Share> memory_;
};

ObjectCopier::ObjectCopier(const Image& head, const Image& source, const Image& destination,
                           const ObjectPairs& pairs, std::uint64_t bandwidth)
    : destination_(destination),
      geometry_(source),
      object_size_(source.layout().object_size),
      from_(pairs.from()),
      to_(pairs.to()),
      thick_(is_thick(head, source.at() == no_snapshot ? from_.listed() : existing_objects(head))),
      has_snapshots_(!destination.snapshots_of_every_kind().empty()),
      shortest_skip_(source.at() == no_snapshot ? shortest_skip_in_head : smallest_hole),
      longest_write_(bandwidth == 0 ? UINT64_MAX
                                    : std::max(std::bit_floor(bandwidth / 4), block_bytes)),
      by_osds_(&source.pool().cluster() == &destination.pool().cluster() && !writes_in_pieces() &&
               !has_compression_hint(destination)),
      frees_zeros_(!thick_ && !is_erasure_coded(destination.data_pool())) {}

void ObjectCopier::make_equal(ObjectPair& pair, const OnWritten& written,
                              const Budget::OnWaiting& waiting) const {
    Work work(*this, pair, written, waiting);
    if (!work.by_checksums()) work.by_reading();
}

}  // namespace poolshift::ceph
