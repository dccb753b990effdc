#pragma once

// This file reads an image's header in one request. librbd takes a dozen, one after another, and a
// move reads its images' headers at every step.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/ceph/rados.hpp"

namespace poolshift::ceph {

/// Holds what an image's header said of its head, or of one snapshot, when it was read.
class Image {
public:
    /// Returns nothing if the image or the snapshot does not exist, or if its parent's pool is
    /// gone.
    static std::optional<Image> try_read(const Pool& pool, const std::string& id,
                                         SnapshotId at = no_snapshot);
    static Image read(const Pool& pool, const std::string& id, SnapshotId at = no_snapshot);
    /// Reads the header again.
    Image reread(SnapshotId at) const { return read(pool_, id_, at); }

    const Pool& pool() const { return pool_; }
    const std::string& id() const { return id_; }
    SnapshotId at() const { return at_; }
    std::uint64_t size() const { return info_.size; }
    const Layout& layout() const { return info_.layout; }
    const std::optional<Parent>& parent() const { return info_.parent; }
    std::uint64_t parent_overlap() const { return info_.parent_overlap; }
    const ImageSettings& settings() const { return info_.settings; }
    bool valid_object_map() const { return valid_object_map_; }
    bool valid_fast_diff() const { return info_.valid_fast_diff; }
    bool is_migrating() const { return info_.migrating; }
    /// Returns true if the image is no more than a header, a name and data objects.
    bool is_bare() const;
    /// The newest comes first. The list has the snapshots of groups too, and the removed snapshots
    /// that children keep alive.
    const std::vector<SnapshotId>& snapshot_ids() const { return snapshot_ids_; }
    /// Returns the pool that holds the data objects, set to read them at this snapshot.
    Pool data_pool() const;
    const std::string& object_prefix() const { return object_prefix_; }

private:
    friend std::optional<ImageInfo> inspect(const Pool& pool, const std::string& id);
    friend std::vector<Snapshot> snapshots_of(const Pool& pool, const std::string& id);

    Image(Pool pool, std::string id, SnapshotId at)
        : pool_(std::move(pool)), id_(std::move(id)), at_(at) {}

    static std::optional<Image> try_read_with_snapshots(const Pool& pool, const std::string& id);
    /// Returns false if a snapshot has gone since the header was read.
    bool add_snapshots(ImageInfo& info) const;

    Pool pool_;
    std::string id_;
    SnapshotId at_;
    ImageInfo info_;
    std::uint64_t features_ = 0;
    bool valid_object_map_ = false;
    std::vector<SnapshotId> snapshot_ids_;
    std::int64_t data_pool_ = -1;
    std::string object_prefix_;
};

/// Returns nothing if `Image::try_read` would, or if neither the pool nor its trash lists the
/// image.
std::optional<ImageInfo> inspect(const Pool& pool, const std::string& id);
/// Returns the snapshots that `rbd snap ls` shows, or none if the image does not exist.
std::vector<Snapshot> snapshots_of(const Pool& pool, const std::string& id);

/// Returns the settings that `rbd config pool set` has made.
std::map<std::string, std::string> pool_overrides(const Pool& pool);

}  // namespace poolshift::ceph
