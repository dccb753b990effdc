#pragma once

#include "poolshift/model/storage/readers.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift {

struct NewImage {
    ImageSpec spec{};
    std::uint64_t size = 0;
    Layout layout{};
    std::string data_pool{};
    std::optional<Parent> parent{};
};

/// Says whether to let librbd take over an exclusive lock whose owner has no watch.
enum class StaleLock { leave, take };
enum class Deferment { keep, end };
/// This deferment never ends for Ceph's own purge of the trash. Our `purge` ignores it.
inline constexpr Millis until_purged = Millis::max();
/// Says what a rename leaves under the old name.
enum class Leave { nothing, tombstone };

/// Changes images and their snapshots, but not their data.
class ImageWriter : public ImageReader {
public:
    /// Does nothing if the namespace exists.
    virtual void create_namespace(const PoolSpec& pool) = 0;
    virtual ImageRef create(const NewImage& image) = 0;
    /// Removes the image with its snapshots, or what an interrupted creation left of it.
    virtual void remove(const ImageSpec& image) = 0;
    /// Renames the image, and finishes or undoes an interrupted rename. The call can be repeated,
    /// needs nothing from clients that have the image open, and works in a full pool. `to` may be a
    /// tombstone.
    virtual void rename(const ImageRef& image, const std::string& from, const std::string& to,
                        Leave leave) = 0;
    void rename(const ImageRef& image, const std::string& from, const std::string& to) {
        rename(image, from, to, Leave::nothing);
    }
    /// Does nothing if the name is not a tombstone.
    virtual void remove_tombstone(const ImageSpec& name) = 0;
    virtual void resize(const ImageRef& image, std::uint64_t size) = 0;
    virtual void configure(const ImageRef& image, const ImageSettings& settings) = 0;
    virtual void trash(const ImageRef& image, const std::string& name, Millis deferment) = 0;
    /// Locks a trashed image, so that a client which still has it open can never write to it.
    /// `restore` and `purge` take that lock away.
    virtual void lock_retired(const ImageRef& image) = 0;
    virtual void restore(const ImageRef& image, const std::string& name) = 0;
    /// Removes a trashed image with its snapshots.
    virtual void purge(const ImageRef& image, Deferment deferment) = 0;

    /// No guest may have the image open.
    virtual SnapshotId create_snapshot(const ImageRef& image, const std::string& name) = 0;
    virtual void remove_snapshot(const ImageRef& image, SnapshotId id, StaleLock lock) = 0;
    /// Rolls the head back to the snapshot. No client may have the image open.
    virtual void roll_back(const ImageRef& image, const std::string& snapshot) = 0;
    /// Gives the snapshot with `wanted.id` the name and protection of `wanted`.
    virtual void relabel_snapshot(const ImageRef& image, const Snapshot& wanted) = 0;
};

}  // namespace poolshift
