#pragma once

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

/// Comparing what stands still, apart from the copier and its checks.
class Comparisons {
public:
    virtual ~Comparisons() = default;

    /// The offset of the first difference, if there is one.
    virtual std::optional<std::uint64_t> compare(const Comparison& comparison,
                                                 const OnProgress& progress) = 0;
};

/// Throws data-mismatch unless the two sides are identical. `what` names them in the message.
void require_identical(Comparisons& storage, const Comparison& comparison, const std::string& what,
                       const OnProgress& progress);

}  // namespace poolshift
