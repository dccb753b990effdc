#pragma once

#include "poolshift/model/image.hpp"
#include "poolshift/model/storage/client.hpp"

namespace poolshift {

/// Stores claims (cutover/claim.hpp), and has the calls that a rescuer needs to take one over.
class Claims {
public:
    virtual ~Claims() = default;

    /// Returns the text of the image's claim. Here and in `swap_claim`, empty text means no claim.
    virtual std::string read_claim(const ImageRef& image) = 0;
    /// Returns false, and changes nothing, if the claim is not `expected`.
    virtual bool swap_claim(const ImageRef& image, const std::string& expected,
                            const std::string& next) = 0;

    /// Returns this storage's own connection to the cluster.
    virtual CephClient self(const std::string& cluster) = 0;
    /// Blocklists earlier connections, and returns once every OSD will refuse them.
    virtual void blocklist(const std::vector<CephClient>& clients) = 0;

    /// Returns nanoseconds on the clock with which this host's clients stamp their writes.
    virtual std::uint64_t time_of_day() = 0;
    /// Returns the newest write stamp on the image's objects.
    virtual std::uint64_t last_write(const ImageRef& image, DiskFormat format) = 0;
    /// Returns the newest write stamp on the objects of `base` that merging the overlay changes.
    virtual std::uint64_t last_write_below(const ImageRef& overlay, const ImageRef& base) = 0;
};

}  // namespace poolshift
