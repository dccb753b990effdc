#pragma once

// The agent remembers these facts about the fleet in its state folder.

#include "poolshift/model/messages.hpp"

namespace poolshift::agent {

struct SeenEpoch {
    Epoch epoch = 0;
    std::vector<Revocation> revoked{};
};
POOLSHIFT_FIELDS(SeenEpoch, epoch, revoked)

struct SeenLevel {
    FleetLevel levels{};
};
POOLSHIFT_FIELDS(SeenLevel, levels)

}  // namespace poolshift::agent
