#pragma once

// What the journal keeps so that moves can go on without a host.

#include "poolshift/model/attachment.hpp"

namespace poolshift {

struct HostRecord {
    std::string host{};
    Sighting seen{};
    /// From the last return at which it named an image that had been moved without it.
    std::vector<std::string> notes{};
};
POOLSHIFT_FIELDS(HostRecord, host, seen, notes)

/// It outlives the retired source and the history, until each of its hosts has learned of it.
struct MissedMove {
    std::string move{};
    ImageSpec name{};
    ImageRef image{};
    Location location{};
    ImageRef successor{};
    std::vector<std::string> hosts{};
};
POOLSHIFT_FIELDS(MissedMove, move, name, image, location, successor, hosts)

}  // namespace poolshift
