#pragma once

// These functions set which image a volume's name opens in a cutover: whole data, or nothing.
//
// From level 3 on, a fence leaves a tombstone: a name that can be neither opened nor created. Nova
// would make a blank disk in place of one that is not found, and Cinder would call it deleted.
//
// Images are followed by id. An image that someone renames or trashes in a cutover still gets the
// name that the guest's definitions will have.

#include "poolshift/model/messages.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift {

/// A move's source, and the name that it had when the move began.
struct Source {
    ImageRef image{};
    std::string name{};
    MoveNames names;

    static Source of(const CutoverRequest& request);

    /// Returns the name that the fence gave the source, which differs between levels 2 and 3.
    std::string fenced_name(ImageReader& storage) const;
    /// Also returns `torn` if someone has renamed or trashed the source behind its tombstone.
    Naming naming(ImageReader& storage) const;
    void unfence(ImageWriter& storage) const;
    /// Gives the source the name that it will have in the trash, and returns that name.
    std::string name_for_trash(ImageWriter& storage) const;
};

// Neither the source nor the destination has its name while its data may be stale.
void fence(ImageWriter& storage, const CutoverRequest& request);
void publish(ImageWriter& storage, const CutoverRequest& request);
void unpublish(ImageWriter& storage, const CutoverRequest& request);
/// Takes the name from the image that a block copy opens, which in a reopen is the source.
void withdraw(ImageWriter& storage, const CutoverRequest& request);

/// Returns what the overlay is called now, and the image of that name. The overlay loses its first
/// name when the claim is closed.
std::pair<ImageSpec, std::optional<ImageRef>> find_overlay(ImageReader& storage,
                                                           const ImageSpec& overlay);

}  // namespace poolshift
