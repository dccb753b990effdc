#pragma once

#include "poolshift/model/image.hpp"
#include "poolshift/model/storage/progress.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift {

/// How the parts of an image that need copying are found.
enum class Scan {
    /// Asks the OSDs about every allocated object. Fast-diff is wrong after a snapshot rollback.
    thorough,
    /// Asks only about the objects that fast-diff marks. For an image that one QEMU has held
    /// since the earlier snapshot.
    quick,
    /// Compares the source with the destination, whose content is not known.
    reconcile,
};

/// Makes the destination's head equal to the source at `to`, given that it equals it at `from`.
struct Pass {
    ImageRef source{};
    ImageRef destination{};
    SnapshotId from = no_snapshot;
    SnapshotId to = no_snapshot;
    Scan scan = Scan::thorough;
    /// The source is a clone and the destination is not, so the parent's data is copied too.
    bool flatten = false;
    /// Everything before this offset is done.
    std::uint64_t offset = 0;
    /// The limit that the caller will keep by waiting in its OnProgress, or zero. Under a low one
    /// the chunks are small, since large ones would make long silences.
    std::uint64_t bandwidth = 0;
    /// The caller will `compare` the two before it relies on them, so a chunk that was written
    /// whole need not be read back.
    bool compared_next = false;
};

struct Comparison {
    ImageRef source{};
    SnapshotId source_snapshot = no_snapshot;
    ImageRef destination{};
    SnapshotId destination_snapshot = no_snapshot;
    /// Looks for every object on the OSDs instead of trusting the object maps.
    bool exhaustive = false;
};

/// What a quick scan from a snapshot to the head would copy. Counting stops when it is plainly
/// too much for any pause.
struct Backlog {
    std::uint64_t extents = 0;
    std::uint64_t bytes = 0;
    Millis scan_time{};
};

/// Copying and comparing what stands still.
class SnapshotCopies {
public:
    virtual ~SnapshotCopies() = default;

    /// Copies, reads back and compares. Returns the digest of what it read from the source.
    virtual std::string copy(const Pass& pass, const OnProgress& progress) = 0;
    /// The digest that `copy` would return now. Writes nothing.
    virtual std::string digest(const Pass& pass) = 0;
    /// The offset of the first difference, if there is one.
    virtual std::optional<std::uint64_t> compare(const Comparison& comparison,
                                                 const OnProgress& progress) = 0;
    virtual Backlog backlog(const ImageRef& image, SnapshotId from) = 0;
};

/// Throws data-mismatch unless the two sides are identical. `what` names them in the message.
void require_identical(SnapshotCopies& storage, const Comparison& comparison,
                       const std::string& what, const OnProgress& progress);

}  // namespace poolshift
