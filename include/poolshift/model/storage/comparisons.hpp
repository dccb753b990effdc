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
    /// Looks for every object on the OSDs instead of trusting the object maps.
    bool exhaustive = false;
};

/// Two images that a block job of QEMU's keeps equal. The target of an overlay is raw.
struct JobSides {
    ImageRef top{};
    DiskFormat format = DiskFormat::raw;
    ImageRef target{};
    /// Of raw images: reads every possible object instead of trusting object maps and checksums.
    bool exhaustive = false;
};

struct Difference {
    Extent extent{};
    /// One side has zeros wherever they differ, as after a discard that only one carried out.
    bool in_zeros = false;
    /// Of the top's bytes there.
    std::uint64_t digest = 0;
};

/// These calls only read.
class Comparisons {
public:
    virtual ~Comparisons() = default;

    /// Returns the offset of a difference between two images that stand still, if there is one.
    virtual std::optional<std::uint64_t> compare(const Comparison& comparison,
                                                 const OnProgress& progress) = 0;
    /// Where the two sides differ: in all that `top` holds, or only within `earlier`. A write that
    /// is on its way shows as a difference too.
    virtual std::vector<Difference> differences(
        const JobSides& sides, const std::optional<std::vector<Difference>>& earlier,
        const OnProgress& progress) = 0;

    /// Whether the target differs from the disk, which is `top` laid over `base` if it is an
    /// overlay. With `written_after`, only the target's objects with a later stamp are looked at.
    virtual bool disks_differ(const JobSides& sides, const ImageRef& base,
                              std::uint64_t written_after, const OnProgress& progress) = 0;
    /// Whether the overlay holds anything that differs from its base.
    virtual bool overlay_is_ahead(const ImageRef& overlay, const ImageRef& base) = 0;
};

/// Throws data-mismatch unless the two sides are identical. `what` names them in the message.
void require_identical(Comparisons& storage, const Comparison& comparison, const std::string& what,
                       const OnProgress& progress);

}  // namespace poolshift
