#pragma once

// The journal keeps these records so that moves can go on while a host is down.

#include "poolshift/model/attachment.hpp"

namespace poolshift {

struct HostRecord {
    std::string host{};
    Sighting seen{};
    /// The notes are from the last time that the host returned naming an image that had been moved.
    std::vector<std::string> notes{};
};
POOLSHIFT_FIELDS(HostRecord, host, seen, notes)

/// This record outlives the retired source and the history, until all `hosts` know of the move.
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
