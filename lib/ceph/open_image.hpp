#pragma once

// These calls go through librbd, which makes every change to an image's size and snapshots.

#include <rbd/librbd.h>

#include <span>

#include "lib/ceph/image.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift::ceph {

/// Holds an image that librbd has open, which takes a dozen requests one after another.
class OpenImage {
public:
    /// Such an image sets no watch, and stays as it was when it was opened.
    static OpenImage reading(const Pool& pool, const std::string& id, SnapshotId at = no_snapshot);
    /// Such an image is a watcher.
    static OpenImage writing(const Pool& pool, const std::string& id);

    rbd_image_t get() const { return handle_.get(); }
    std::uint64_t size() const;
    /// Returns the names and ids of the clones, or with `deep` of all descendants.
    std::vector<std::pair<ImageSpec, std::string>> clones(bool deep) const;

    void read(std::uint64_t offset, std::span<char> into) const;
    void write(std::uint64_t offset, std::span<const char> data) const;
    /// A pool's or an image's own settings can turn librbd's cache on.
    void flush() const;
    void resize(std::uint64_t size) const;
    void configure(const ImageSettings& wanted) const;
    void set_protection(const Snapshot& snapshot, bool wanted) const;
    void remove_snapshot(const Snapshot& snapshot) const;

private:
    OpenImage(Pool pool, std::string id, rbd_image_t handle);

    Pool pool_;
    std::string id_;
    Handle<rbd_image_t, rbd_close> handle_;
};

/// Creates the image or clone, and returns its id.
std::string create_image(const Pool& pool, const NewImage& image);

}  // namespace poolshift::ceph
