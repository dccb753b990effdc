#pragma once

#include <vector>

#include "coordinator/move/hosts.hpp"
#include "coordinator/move/record.hpp"
#include "poolshift/config/config.hpp"

namespace poolshift {

struct Planned {
    Route route{};
    /// Something that should pass by itself, and has to before the copy starts.
    std::optional<Problem> delay{};
};

/// Where the request asks the image to go. Throws if the request itself is wrong.
ImageSpec destination_of(const MoveRequest& request, const VolumeTypes& types);

/// Runs every check and changes nothing. Throws the reason if the move is refused.
Planned plan_move(const MoveRequest& request, const VolumeTypes& types,
                  const std::vector<Retired>& retired, Storage& storage, Hosts& hosts);

}  // namespace poolshift
