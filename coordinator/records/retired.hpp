#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/records/move_record.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// A source in the trash, until it is purged.
struct Retired {
    std::string move{};
    ImageSpec name{};
    ImageRef image{};
    Location location{};
    ImageRef successor{};
    std::vector<ReplayedSnapshot> snapshots{};
    Time expires{};
    /// False once another image has taken the name.
    bool guarded = true;
    /// When it was retired.
    std::optional<Time> at{};
    /// Its `digest_with` as poolshift left it. Level 1 keeps none.
    std::optional<std::string> digest{};
    /// An undo that has backed out, and has trashed the image under its own staging name.
    std::optional<std::string> overwritten_by{};
    /// The move that this one undid.
    std::optional<std::string> undid{};

    std::string name_in_trash() const;
    /// Changes with any write to the image, and with its size, snapshots and settings. `versions`
    /// is its `version_digest`.
    std::string digest_with(ImageInfo info, const std::string& versions) const;
};
POOLSHIFT_FIELDS(Retired, move, name, image, location, successor, snapshots, expires, guarded, at,
                 digest, overwritten_by, undid)

/// Whether the head of a source that still exists differs from what poolshift left, if that is
/// known.
bool has_changed(const Retired& retired, ImageReader& storage);

/// The same snapshots, for a move in the other direction.
std::vector<ReplayedSnapshot> reversed(std::vector<ReplayedSnapshot> snapshots);

/// Finds what became of an image. For any number of threads.
class RetiredIndex {
public:
    RetiredIndex() = default;
    explicit RetiredIndex(const std::vector<Retired>& all);

    void put(const Retired& retired);
    void erase(const std::string& move);

    std::optional<Retired> find(const ImageRef& image) const;
    std::optional<Retired> of_move(const std::string& move) const;
    /// The sources whose copy this image is. After an undo there can be several.
    std::vector<Retired> leading_to(const ImageRef& image) const;
    /// The newest source that had this name.
    std::optional<Retired> find(const ImageSpec& name) const;
    std::vector<Retired> named(const ImageSpec& name) const;
    /// The moves that the volume has been through since it was that image, in their order.
    std::vector<Retired> since(const ImageRef& image) const;
    /// The last of the moves that the volume has been through since `retired`.
    Retired latest(Retired retired) const;
    /// "moved to POOL/IMAGE at TIME, by move ID", and where it has gone since.
    std::string whereabouts(const Retired& first) const;
    /// Newest first, from before the move `before` if there is one.
    std::vector<Retired> newest(std::size_t limit = SIZE_MAX, const std::string& before = {}) const;

private:
    mutable std::recursive_mutex mutex_;
    std::map<std::string, Retired> by_move_;
    std::multimap<ImageSpec, const Retired*> by_name_;
    std::map<ImageRef, const Retired*> by_image_;
    std::multimap<ImageRef, const Retired*> by_successor_;
};

}  // namespace poolshift
