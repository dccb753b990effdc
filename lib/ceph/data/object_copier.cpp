#include "lib/ceph/data/object_copier.hpp"

#include <fmt/core.h>

#include <bit>

#include "lib/ceph/data/allocation.hpp"
#include "lib/ceph/data/blocks.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

/// In a snapshot, rewriting what has not changed would take space that the source shares.
constexpr std::uint64_t shortest_skip_in_head = 512 * kib;
/// The OSDs send each other an object's holes too, so it must hold this share of data at least.
constexpr std::uint64_t sparsest_copy = 16;

/// Limits how much of the sources' data this process holds. With the destination's data, twice as
/// much may be in memory.
Budget& memory() {
    static Budget bytes(48 * mib);
    return bytes;
}

/// Returns the flags that librbd would send with each write to the image.
std::uint32_t compression_flags(const Image& image) {
    const std::string key(compression_hint);
    auto meta = image.settings().meta;
    auto hint = meta["conf_" + key];
    if (hint.empty()) hint = pool_overrides(image.pool())[key];
    if (hint.empty()) hint = image.pool().cluster().setting(key.c_str());
    if (hint == "compressible") return LIBRADOS_ALLOC_HINT_FLAG_COMPRESSIBLE;
    return hint == "incompressible" ? LIBRADOS_ALLOC_HINT_FLAG_INCOMPRESSIBLE : 0;
}

}  // namespace

class ObjectCopier::Work {
public:
    Work(ObjectCopier& copier, ObjectPair& pair, const OnWritten& written,
         const Budget::OnWaiting& waiting)
        : copier_(copier), pair_(pair), written_(written), waiting_(waiting) {}

    /// Reads only the blocks that differ, or has the OSDs copy. Returns false if the OSDs cannot
    /// give the blocks' checksums, or if the source was written to meanwhile.
    bool by_checksums() {
        if (!copier_.by_osds_ && !pair_.copy.exists()) return false;
        const auto wanted =
            copier_.from_.sums(pair_.object, pair_.length, pair_.source, Reuse::soon);
        if (!wanted) return false;
        const auto differing = changes(*wanted);
        if (!differing) return true;
        if (suits_osds(*differing)) return by_osds(*wanted);
        std::vector<Extent> parts;
        for (const auto& patch : *differing) {
            if (!patch.zeros) parts.push_back(patch.part);
        }
        std::vector<librados::bufferlist> data(parts.size());
        if (!parts.empty()) hold_memory();
        if (!parts.empty() &&
            copier_.from_.objects().read(pair_.object, parts, data) != pair_.source)
            return false;
        write(*differing, data);
        require_landed(*wanted);
        return true;
    }

    /// One read gives the data together with its version, so no writer can hold this up.
    void by_reading() {
        hold_memory();
        auto content = copier_.from_.content(pair_.object, pair_.length, pair_.source);
        const auto wanted = BlockSums::of(content.c_str(), pair_.length);
        const auto differing = changes(wanted);
        if (!differing) return;
        std::vector<librados::bufferlist> data;
        for (const auto& [part, zeros] : *differing) {
            if (!zeros)
                data.emplace_back().substr_of(content, unsigned(part.offset),
                                              unsigned(part.length));
        }
        write(*differing, data);
        require_landed(wanted);
    }

private:
    void hold_memory() {
        // Writes in pieces wait for the bandwidth limit, and cover only two objects at a time.
        if (!memory_ && !copier_.writes_in_pieces())
            memory_ = memory().take(pair_.length, waiting_);
    }

    BlockSums present() {
        return copier_.to_.any_sums(pair_.object, pair_.length, pair_.copy,
                                    [this] { hold_memory(); });
    }

    /// Returns nothing if the two objects are equal. An empty list means that a clone needs an
    /// empty object, to hide its parent's data.
    std::optional<std::vector<Patch>> changes(const BlockSums& wanted) {
        const bool inherits = !pair_.copy.exists() && copier_.inherits_data(pair_.object);
        if (inherits && !pair_.source.exists() && present() == wanted) return std::nullopt;
        if (inherits && copier_.has_snapshots_) copy_up();
        BlockSums there;
        if (pair_.copy.exists()) there = present();
        if (!pair_.copy.exists()) (there = {}).pad(pair_.length);
        // No checksum shows a hole, and a snapshot that an earlier leader copied may have some.
        const bool may_have_holes =
            pair_.copy.size < pair_.length || (!pair_.compared_before && copier_.has_snapshots_);
        zeros_ = !wanted.has_zeros() || !copier_.is_thick() ? Zeros::punch
                 : may_have_holes                           ? Zeros::fill
                                                            : Zeros::write;
        auto all = patches(wanted, there, zeros_, copier_.shortest_skip_);
        if (all.empty() && (pair_.copy.exists() || !inherits)) return std::nullopt;
        return all;
    }

    /// A flatten passes over the objects that the head has, so a clone's snapshots must get their
    /// own copy of the parent's data before the head does. Any small write makes librbd see to
    /// that.
    void copy_up() {
        const auto start = copier_.geometry_.image_extents(pair_.object, {0, block_bytes}).at(0);
        const auto& image = copier_.opened();
        image.write(start.offset, std::vector<char>(start.length));
        image.flush();
        copier_.map_.before_writing({pair_.object});
        pair_.copy = ObjectVersion::unknown();
    }

    /// An erasure-coded pool writes zeros out, and frees nothing.
    bool punches_holes() const { return zeros_ == Zeros::punch && !copier_.erasure_coded_; }

    /// The OSDs copy a whole object, so the copy shares nothing with a snapshot. It also gets the
    /// source's time, and a rescue would mistake a future time for a later write.
    bool suits_osds(const std::vector<Patch>& differing) const {
        const auto size = pair_.source.size;
        const auto least = pair_.copy.exists() ? (copier_.has_snapshots_ ? size : size / 2)
                                               : size / (punches_holes() ? sparsest_copy : 2);
        return copier_.by_osds_ && size > 0 && size <= pair_.length &&
               pair_.source.written_ns <= time_of_day() &&
               (zeros_ == Zeros::punch || size == pair_.length) &&
               data_bytes(differing) >= std::max<std::uint64_t>(least, 1);
    }

    bool by_osds(const BlockSums& wanted) {
        const auto holes =
            punches_holes() ? holes_in(wanted, pair_.source.size) : std::vector<Patch>();
        copier_.map_.before_writing({pair_.object});
        if (!copier_.to_.objects().copy_from(copier_.from_.objects(), pair_.object, pair_.source,
                                             holes))
            return false;
        auto bytes = pair_.source.size;
        for (const auto& hole : holes) bytes -= hole.part.length;
        written_(bytes);
        require_landed(wanted);
        return true;
    }

    /// `data` has a buffer for each patch that is not zeros.
    void write(const std::vector<Patch>& all, std::span<librados::bufferlist> data) {
        const auto& objects = copier_.to_.objects();
        copier_.map_.before_writing({pair_.object});
        if (data.empty() && (all.empty() || all[0].part.length == pair_.length))
            return objects.clear(pair_.object, copier_.to_.inherited_bytes(pair_.object) > 0);
        std::vector<Patch> piece;
        std::vector<librados::bufferlist> buffers;
        std::uint64_t bytes = 0;
        const auto send = [&] {
            if (!piece.empty()) objects.write(pair_.object, piece, buffers, copier_.hint_);
            piece.clear();
            buffers.clear();
            written_(std::exchange(bytes, 0));
        };
        auto buffer = data.begin();
        for (const auto& [part, zeros] : all) {
            if (zeros) piece.push_back({part, true});
            for (std::uint64_t done = 0; !zeros && done < part.length;) {
                const auto length = std::min(part.length - done, copier_.longest_write_ - bytes);
                piece.push_back({{part.offset + done, length}});
                buffers.emplace_back().substr_of(*buffer, unsigned(done), unsigned(length));
                done += length;
                bytes += length;
                if (bytes == copier_.longest_write_) send();
            }
            if (!zeros) ++buffer;
        }
        send();
    }

    void require_landed(const BlockSums& wanted) {
        pair_.copy = ObjectVersion::unknown();
        if (present() == wanted) return;
        throw Error(code::data_mismatch,
                    fmt::format("what was written at byte {} reads back differently",
                                copier_.geometry_.image_extents(pair_.object, {0, 1}).at(0).offset),
                    "The source is intact. Check the destination pool's health, then move again.");
    }

    ObjectCopier& copier_;
    ObjectPair& pair_;
    const OnWritten& written_;
    const Budget::OnWaiting& waiting_;
    Zeros zeros_ = Zeros::punch;
    std::optional<Budget::Share> memory_;
};

ObjectCopier::ObjectCopier(const Image& head, const ObjectPairs& pairs, const HeadPass& pass)
    : head_(head),
      from_(pairs.from()),
      to_(pairs.to()),
      geometry_(from_.image()),
      has_snapshots_(!to_.image().snapshot_ids().empty()),
      shortest_skip_(pass.at == no_snapshot ? shortest_skip_in_head : smallest_hole),
      longest_write_(pass.bandwidth == 0
                         ? UINT64_MAX
                         : std::max(std::bit_floor(pass.bandwidth / 4), block_bytes)),
      map_(to_.image(), pairs.map_of_copy()) {
    const auto& source_pool = from_.objects().pool();
    const auto& pool = to_.objects().pool();
    const bool one_cluster = &source_pool.cluster() == &pool.cluster();
    std::shared_ptr<const PoolMap> pools;
    at_once({[&] { watch_.emplace(to_.image().pool(), to_.image().id()); },
             [&] { hint_ = compression_flags(to_.image()); },
             [&] { pools = pool.cluster().pool_map(); }});
    const auto& there = pools->pools.at(pool.spec().name);
    const auto source_pools = one_cluster ? pools : source_pool.cluster().pool_map();
    osds_ =
        std::min(source_pools->pools.at(source_pool.spec().name).osds.size(), there.osds.size());
    erasure_coded_ = there.erasure_coded;
    // `copy_from` drops the compression hint.
    by_osds_ = one_cluster && !writes_in_pieces() && hint_ == 0;
    // Asking the source would take a second sweep.
    if (pass.sweep != nullptr) thick_ = pass.sweep->thick;
}

bool ObjectCopier::is_thick() {
    const std::scoped_lock lock(mutex_);
    if (!thick_) thick_ = ceph::is_thick(head_);
    return *thick_;
}

bool ObjectCopier::inherits_data(std::uint64_t object) {
    if (to_.inherited_bytes(object) == 0) return false;
    const std::scoped_lock lock(mutex_);
    if (!inherited_) inherited_ = inherited_periods(to_.image());
    return inherited_->test(object / geometry_.objects_per_period());
}

const OpenImage& ObjectCopier::opened() {
    const std::scoped_lock lock(mutex_);
    if (!opened_) opened_ = OpenImage::writing(to_.image().pool(), to_.image().id());
    return *opened_;
}

void ObjectCopier::announce(const std::vector<ObjectPair>& pairs) {
    std::vector<std::uint64_t> objects;
    for (const auto& pair : pairs) {
        if (pair.copy.exists() || pair.source.size == 0) continue;
        // A flatten passes over what the map lists, and the snapshots would lose what they inherit.
        if (!has_snapshots_ || !inherits_data(pair.object)) objects.push_back(pair.object);
    }
    map_.before_writing(std::move(objects));
}

void ObjectCopier::make_equal(ObjectPair& pair, const OnWritten& written,
                              const Budget::OnWaiting& waiting) {
    Work work(*this, pair, written, waiting);
    if (!work.by_checksums()) work.by_reading();
    if (!pair.copy.exists()) map_.note_absent(pair.object);
}

}  // namespace poolshift::ceph
