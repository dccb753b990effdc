#pragma once

#include <rbd/librbd.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/ceph/rados.hpp"
#include "poolshift/model/storage/progress.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift::ceph {

/// Holds an open RBD image. A read-only image sets no watch and is never refreshed, so it stays as
/// it was when it was opened. A writable image is a watcher.
class Image {
public:
    static Image reading(const Pool& pool, const std::string& id, SnapshotId at = no_snapshot);
    static Image writing(const Pool& pool, const std::string& id);
    /// Opens the image read-only. Returns nothing if there is no such image.
    static std::optional<Image> try_reading(const Pool& pool, const std::string& id);

    rbd_image_t get() const { return handle_.get(); }
    const Pool& pool() const { return *pool_; }
    const std::string& id() const { return id_; }
    SnapshotId at() const { return at_; }
    /// Opens the same image again, read-only, at another snapshot.
    Image reopened(SnapshotId at) const { return reading(*pool_, id_, at); }
    Image& set_snapshot(SnapshotId at);

    ImageInfo info() const;
    std::uint64_t size() const;
    Layout layout() const;
    std::optional<Parent> parent() const;
    std::uint64_t parent_overlap() const;
    bool valid_object_map() const;
    bool valid_fast_diff() const;
    std::vector<Snapshot> snapshots() const;
    /// Includes the snapshots of groups, and the removed snapshots that children keep alive.
    std::vector<Snapshot> snapshots_of_every_kind() const;
    ImageSettings settings() const;
    std::vector<std::string> children() const;
    /// Returns the pool that holds the data objects, set to read them at this snapshot.
    Pool data_pool() const;
    std::string object_prefix() const;

    void read(std::uint64_t offset, std::span<char> into) const;
    void write(std::uint64_t offset, std::span<const char> data) const;
    void resize(std::uint64_t size) const;
    void configure(const ImageSettings& wanted) const;
    void set_protection(const Snapshot& snapshot, bool wanted) const;
    void remove_snapshot(const Snapshot& snapshot) const;

private:
    Image(const Pool& pool, std::string id, rbd_image_t handle);
    std::uint64_t features() const;
    bool has_valid(std::uint64_t feature, std::uint64_t invalid_flags) const;

    const Pool* pool_;
    std::string id_;
    SnapshotId at_ = no_snapshot;
    Handle<rbd_image_t, rbd_close> handle_;
};

bool in_trash(const Pool& pool, const std::string& id);
/// Returns the settings that `rbd config pool set` has made.
std::map<std::string, std::string> pool_overrides(const Pool& pool);

/// Creates the image or clone, and returns its id.
std::string create_image(const Pool& pool, const NewImage& image);

}  // namespace poolshift::ceph
