#pragma once

// Copying and checking an image that a guest may be writing to. Nothing here takes a snapshot or
// asks for the lock of an image that a guest has open.

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "poolshift/model/image.hpp"

namespace poolshift {

struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;

    std::uint64_t end() const { return offset + length; }
};

struct PassProgress {
    std::uint64_t offset = 0;
    std::uint64_t bytes_written = 0;
};

/// Called often, and by one thread at a time. It stops the work by throwing.
using OnProgress = std::function<void(const PassProgress&)>;

/// For each object that was found equal in the source and the copy, a digest of the RADOS
/// versions that both had then. Zero stands for an object that has not been compared.
struct Versions {
    static constexpr std::size_t page_objects = 512;
    using Page = std::array<std::uint64_t, page_objects>;

    std::map<std::uint64_t, Page> pages{};

    std::uint64_t of(std::uint64_t object) const {
        const auto page = pages.find(object / page_objects);
        return page == pages.end() ? 0 : page->second.at(object % page_objects);
    }
    void set(std::uint64_t object, std::uint64_t digest) {
        pages[object / page_objects].at(object % page_objects) = digest;
    }
    std::size_t bytes() const { return pages.size() * sizeof(Page); }
};

/// One pass over the source's head.
struct HeadPass {
    ImageRef source{};
    ImageRef destination{};
    /// The limit that the caller keeps by waiting in its OnProgress, or zero.
    std::uint64_t bandwidth = 0;
};

/// How the bytes of a disk lie in an image. An overlay is a qcow2 image with only a part of them.
enum class DiskFormat { raw, qcow2, overlay };
constexpr auto names(DiskFormat /*tag*/) { return name_list("raw", "qcow2", "overlay"); }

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
};

class LiveCopies {
public:
    virtual ~LiveCopies() = default;

    /// Copies and checks each object whose versions are not those in `versions`, and notes the new
    /// ones there. If the source stood still, the heads are then equal, and the result is its seal.
    virtual std::string copy_head(const HeadPass& pass, Versions& versions,
                                  const OnProgress& progress) = 0;
    /// A digest of the versions of the head's objects. Any write changes it.
    virtual std::string seal(const ImageRef& image) = 0;
    /// Where the two sides differ: in all that `top` holds, or only within `earlier`. A write that
    /// is on its way shows as a difference too.
    virtual std::vector<Difference> differences(
        const JobSides& sides, const std::optional<std::vector<Difference>>& earlier,
        const OnProgress& progress) = 0;

    /// Frees the objects of the target that hold only zeros and that `top` lacks. It changes
    /// nothing that anyone reads, nor any object's time, so QEMU may have both images open.
    virtual void drop_filler(const JobSides& sides, const OnProgress& progress) = 0;

    /// Creates an image that holds an empty qcow2 disk of that size. With `versions` it carries
    /// them to the agent, and is large enough never to be grown, which would block the guest.
    virtual ImageRef create_overlay(const ImageSpec& overlay, std::uint64_t disk_size,
                                    const Versions* versions) = 0;
    virtual Versions versions_in(const ImageRef& overlay) = 0;
    /// Writes the overlay's data into `base`. Nothing may have either open.
    virtual void merge_overlay(const ImageRef& overlay, const ImageRef& base,
                               const OnProgress& progress) = 0;
    virtual void remove_overlay(const ImageSpec& overlay) = 0;

    /// The size of the disk in a qcow2 image. Throws `unsupported-disk` for one that uses a feature
    /// which a mirror would lose, or which `differences` cannot read.
    virtual std::uint64_t qcow2_size(const ImageRef& image) = 0;
    /// Replaces the head of `destination` by an empty qcow2 disk of the size of that in `source`.
    virtual void format_like(const ImageRef& source, const ImageRef& destination) = 0;

    /// Nanoseconds, by the clock with which clients on this host stamp their writes.
    virtual std::uint64_t time_of_day() = 0;
    /// The newest such stamp on the image's objects.
    virtual std::uint64_t last_write(const ImageRef& image, DiskFormat format) = 0;
    /// The same for those objects of `base` that merging the overlay would change.
    virtual std::uint64_t last_write_below(const ImageRef& overlay, const ImageRef& base) = 0;
};

}  // namespace poolshift
