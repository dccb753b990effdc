#pragma once

#include <vector>
#include "poolshift/model/image.hpp"
#include "poolshift/model/storage/progress.hpp"

namespace poolshift {

struct Comparison {
    ImageRef source{};
    SnapshotId source_snapshot = no_snapshot;
    ImageRef destination{};
    SnapshotId destination_snapshot = no_snapshot;
    /// The comparison looks for every object on the OSDs instead of trusting the object maps.
    bool exhaustive = false;
};

/// Two images that a block job keeps equal. If `top` is an overlay, `target` is raw.
struct JobSides {
    ImageRef top{};
    DiskFormat format = DiskFormat::raw;
    ImageRef target{};
    /// For raw images, every possible object is read. Object maps and checksums are not trusted.
    bool exhaustive = false;
};

struct Difference {
    Extent extent{};
    /// One side has zeros wherever they differ, as after a discard that only one carried out.
    bool in_zeros = false;
    /// This is a digest of the bytes that `top` has in the extent.
    std::uint64_t digest = 0;
};

/// These calls only read.
class Comparisons {
public:
    virtual ~Comparisons() = default;

    /// Returns the offset of a difference between two images that stand still, if there is one.
    virtual std::optional<std::uint64_t> compare(const Comparison& comparison,
                                                 const OnProgress& progress) = 0;
    /// Returns where the two sides differ, in all that `top` holds or only within `earlier`. A
    /// write that is in flight shows as a difference too.
    virtual std::vector<Difference> differences(
        const JobSides& sides, const std::optional<std::vector<Difference>>& earlier,
        const OnProgress& progress) = 0;

    /// Returns whether the target differs from the disk. If `top` is an overlay, the disk is `top`
    /// laid over `base`. A nonzero `written_after` limits this to target objects written later.
    virtual bool disks_differ(const JobSides& sides, const ImageRef& base,
                              std::uint64_t written_after, const OnProgress& progress) = 0;
    /// Returns whether the overlay holds anything that differs from its base.
    virtual bool overlay_is_ahead(const ImageRef& overlay, const ImageRef& base) = 0;
};

/// Throws data-mismatch unless the two sides are identical. `what` names them in the message.
void require_identical(Comparisons& storage, const Comparison& comparison, const std::string& what,
                       const OnProgress& progress);

}  // namespace poolshift
