#pragma once

// These calls copy and check an image that a guest may be writing to. None takes a snapshot or asks
// for the lock of an image that a guest has open.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "poolshift/model/image.hpp"
#include "poolshift/model/storage/comparisons.hpp"
#include "poolshift/model/storage/progress.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift {

/// Holds, for each object that was found equal in the source and the destination, a digest of the
/// RADOS versions that both had then. Zero means that the object has not been compared.
struct Versions {
    static constexpr std::size_t page_objects = 512;
    using Page = std::array<std::uint64_t, page_objects>;

    std::map<std::uint64_t, Page> pages{};
    /// These pages have changed since their keeper last stored them.
    std::set<std::uint64_t> unsaved{};

    std::uint64_t of(std::uint64_t object) const {
        const auto page = pages.find(object / page_objects);
        return page == pages.end() ? 0 : page->second.at(object % page_objects);
    }
    void set(std::uint64_t object, std::uint64_t digest) {
        pages[object / page_objects].at(object % page_objects) = digest;
        unsaved.insert(object / page_objects);
    }
};

/// Holds what a sweep has found in a copy, so that a later pass need sweep only the source.
struct SweptCopy {
    /// These digests are of the copy's versions alone.
    Versions objects{};
    /// Every object has its full length.
    bool thick = false;
};

/// One pass, which makes the destination's head equal to the source's, or to a snapshot of it.
/// No client may have the destination open. If both are clones, their parents are not compared: a
/// copy is a clone only of the source's parent, or of an image that a move has proved equal to it.
struct HeadPass {
    ImageRef source{};
    ImageRef destination{};
    /// The caller keeps to this limit by waiting in its OnProgress. Zero means no limit.
    std::uint64_t bandwidth = 0;
    SnapshotId at = no_snapshot;
    /// If this is given, the pass takes the destination to be as that sweep found it.
    const SweptCopy* sweep = nullptr;
};

class Copies {
public:
    virtual ~Copies() = default;

    /// Copies and checks each object whose versions are not those in `versions`, and notes the new
    /// ones there. If the source stood still, the heads are then equal, and the result is its
    /// `version_digest`.
    virtual std::string copy_head(const HeadPass& pass, Versions& versions,
                                  const OnProgress& progress) = 0;
    virtual SweptCopy sweep_copy(const ImageRef& copy, const OnProgress& progress) = 0;
    /// Returns whether the head has an object that its object map lacks. No pass would copy it.
    virtual bool has_unmapped_object(const ImageRef& image, const OnProgress& progress) = 0;
    /// Returns how long ago each source object that a pass over the head would examine was written.
    /// The writer's clock and ours may differ, so the ages serve only for a guess.
    virtual std::vector<Millis> change_ages(const HeadPass& pass, const Versions& versions,
                                            const OnProgress& progress) = 0;

    /// Frees the objects of the target that hold only zeros and that `top` lacks. It changes
    /// nothing that anyone reads, nor any object's time, so QEMU may have both images open.
    virtual void free_zero_objects(const JobSides& sides, const OnProgress& progress) = 0;

    /// Replaces the head of `destination` by an empty qcow2 disk of the size of that in `source`.
    virtual void format_like(const ImageRef& source, const ImageRef& destination) = 0;
};

}  // namespace poolshift
