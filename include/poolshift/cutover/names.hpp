#pragma once

// Which image a volume's name opens during a cutover. It opens whole data, or nothing.
//
// From level 3 on, a fence leaves a tombstone: a name that can be neither opened nor created. Nova
// would make a blank disk in place of one that is not found, and Cinder would call it deleted.
//
// Images are followed by id. One that someone renames or trashes in a cutover still gets the name
// that the guest's definitions will have.

#include "poolshift/model/messages.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift {

/// A move's source, and the name that it had when the move began.
struct Source {
    ImageRef image{};
    std::string name{};
    MoveNames names;

    static Source of(const CutoverRequest& request);

    /// Whichever of the two levels' names its fence has given it.
    std::string fenced_name(ImageReader& storage) const;
    /// Torn also if someone has renamed or trashed it behind its tombstone.
    Naming naming(ImageReader& storage) const;
    void unfence(ImageWriter& storage) const;
    /// Gives it the name that it has in the trash, and returns that.
    std::string name_for_trash(ImageWriter& storage) const;
};

// The source's name is taken away while its data may be stale, and the destination's likewise.
void fence(ImageWriter& storage, const CutoverRequest& request);
void publish(ImageWriter& storage, const CutoverRequest& request);
void unpublish(ImageWriter& storage, const CutoverRequest& request);

/// What the overlay is called now. It loses its name when its claim is closed.
ImageSpec present_name(ImageReader& storage, const ImageSpec& overlay);

}  // namespace poolshift
