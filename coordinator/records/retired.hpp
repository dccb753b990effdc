#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/records/move_record.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// Describes a source in the trash, until it is purged.
struct Retired {
    std::string move{};
    ImageSpec name{};
    ImageRef image{};
    Location location{};
    ImageRef successor{};
    std::vector<ReplayedSnapshot> snapshots{};
    Time expires{};
    /// This becomes false once another image has taken the name.
    bool guarded = true;
    /// The source was retired at this time.
    std::optional<Time> at{};
    /// This is the `digest_with` of the image as poolshift left it. Level 1 keeps none.
    std::optional<std::string> digest{};
    /// This undo has backed out, and has trashed the image under the undo's staging name.
    std::optional<std::string> overwritten_by{};
    /// If `move` was an undo, this is the move that it undid.
    std::optional<std::string> undid{};
    /// An undo gives the disks these monitors and credentials back.
    std::optional<Location> replaced{};

    std::string name_in_trash() const;
    /// Returns a digest that changes with any write to the image, and with its size, snapshots and
    /// settings. `versions` is the image's `version_digest`.
    std::string digest_with(ImageInfo info, const std::string& versions) const;
};
POOLSHIFT_FIELDS(Retired, move, name, image, location, successor, snapshots, expires, guarded, at,
                 digest, overwritten_by, undid, replaced)

/// Returns whether the source's head is known to differ from what poolshift left. The source must
/// still exist.
bool has_changed(const Retired& retired, ImageReader& storage);

/// Returns the same snapshots, for a move in the other direction.
std::vector<ReplayedSnapshot> reversed(std::vector<ReplayedSnapshot> snapshots);

/// Finds what became of an image. The class is thread-safe.
class RetiredIndex {
public:
    RetiredIndex() = default;
    explicit RetiredIndex(const std::vector<Retired>& all);

    void put(const Retired& retired);
    void erase(const std::string& move);

    std::optional<Retired> find(const ImageRef& image) const;
    std::optional<Retired> of_move(const std::string& move) const;
    /// Returns the sources whose copy this image is. After an undo there can be several.
    std::vector<Retired> leading_to(const ImageRef& image) const;
    /// Returns the newest source that had this name.
    std::optional<Retired> find(const ImageSpec& name) const;
    std::vector<Retired> named(const ImageSpec& name) const;
    /// Returns the moves that the volume has been through since it was `image`, oldest first.
    std::vector<Retired> since(const ImageRef& image) const;
    /// Returns the volume's last move, which is `retired` itself if there has been no later one.
    Retired latest(Retired retired) const;
    /// Returns "moved to POOL/IMAGE at TIME, by move ID", and where the volume has gone since.
    std::string whereabouts(const Retired& first) const;
    /// Returns the newest records first. With `before`, it lists only those older than that move.
    std::vector<Retired> newest(std::size_t limit = SIZE_MAX, const std::string& before = {}) const;

private:
    mutable std::recursive_mutex mutex_;
    std::map<std::string, Retired> by_move_;
    std::multimap<ImageSpec, const Retired*> by_name_;
    std::map<ImageRef, const Retired*> by_image_;
    std::multimap<ImageRef, const Retired*> by_successor_;
};

}  // namespace poolshift
