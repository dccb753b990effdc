#pragma once

#include "poolshift/model/image.hpp"

namespace poolshift {

/// Lets clones descend from a snapshot that has been proved equal to their parent.
class Parents {
public:
    virtual ~Parents() = default;

    /// Makes the clone and its snapshots read from `to`. It stays listed as a child of `from` too,
    /// since its clients go on reading there until they are notified. Returns false if its parent
    /// is not `from`, or if `to` cannot be its parent.
    virtual bool change_parent(const ImageRef& clone, const Parent& from, const Parent& to) = 0;
    /// Takes the clone off the snapshot's children, unless that is its parent.
    virtual void disown(const Parent& snapshot, const ImageRef& clone) = 0;
    /// The note lies in the header of the snapshot's image, and goes with it.
    virtual void note_twin(const Parent& snapshot, const Parent& twin) = 0;
};

}  // namespace poolshift
