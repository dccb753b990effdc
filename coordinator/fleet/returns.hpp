#pragma once

// A host that was down may name images that have been moved without it.

#include "coordinator/fleet/hosts.hpp"
#include "coordinator/journal/journal.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

struct Return {
    Journal& journal;
    Definitions& hosts;
    ImageReader& storage;
    Clock& clock;
};

/// Points each definition in the report at the volume's present image, or notes why it cannot.
/// `missed` is oldest first. Throws if the call must be repeated later, which is safe.
void learn_missed_moves(const HostReport& report, const std::vector<MissedMove>& missed,
                        const Return& with);

}  // namespace poolshift
