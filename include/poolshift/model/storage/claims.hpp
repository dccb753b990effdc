#pragma once

#include "poolshift/model/image.hpp"
#include "poolshift/model/storage/client.hpp"

namespace poolshift {

/// Where a claim (claim.hpp) is kept, and what it takes to take one over.
class Claims {
public:
    virtual ~Claims() = default;

    /// The text of the image's claim (claim.hpp). Empty stands for none, here and below.
    virtual std::string read_claim(const ImageRef& image) = 0;
    /// False, with nothing changed, if the claim is not `expected`.
    virtual bool swap_claim(const ImageRef& image, const std::string& expected,
                            const std::string& next) = 0;

    /// This connection to the cluster.
    virtual CephClient self(const std::string& cluster) = 0;
    /// Blocklists earlier connections, and returns once every OSD will refuse them.
    virtual void blocklist(const std::vector<CephClient>& clients) = 0;

    /// Nanoseconds, by the clock with which clients on this host stamp their writes.
    virtual std::uint64_t time_of_day() = 0;
    /// The newest such stamp on the image's objects.
    virtual std::uint64_t last_write(const ImageRef& image, DiskFormat format) = 0;
    /// The same for those objects of `base` that merging the overlay would change.
    virtual std::uint64_t last_write_below(const ImageRef& overlay, const ImageRef& base) = 0;
};

}  // namespace poolshift
