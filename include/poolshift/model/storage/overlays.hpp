#pragma once

#include "poolshift/model/storage/copies.hpp"

namespace poolshift {

/// Returns a digest of the versions that an overlay's objects have now, in two round trips.
using TakeDigest = std::function<std::string()>;

/// The images that take a guest's writes during a cutover.
class Overlays {
public:
    virtual ~Overlays() = default;

    /// Creates an image that holds an empty qcow2 disk of `disk_size`. The image carries `versions`
    /// to the agent, and is large enough never to be grown, which would block the guest.
    virtual ImageRef create_overlay(const ImageSpec& overlay, std::uint64_t disk_size,
                                    const Versions& versions) = 0;
    virtual Versions versions_in(const ImageRef& overlay) = 0;
    /// Writes the overlay's data into `base`. No client may have either image open.
    virtual void merge_overlay(const ImageRef& overlay, const ImageRef& base,
                               const OnProgress& progress) = 0;
    virtual void remove_overlay(const ImageSpec& overlay) = 0;
    /// Opens the overlay in advance, because opening takes too long for a guest's suspension. The
    /// result must not outlive this storage.
    virtual TakeDigest prepare_digest(const ImageRef& overlay) = 0;
};

}  // namespace poolshift
