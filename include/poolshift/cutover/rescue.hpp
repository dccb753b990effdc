#pragma once

// A rescue ends a cutover from what Ceph holds alone, on any host. verdict.hpp decides which image
// it keeps.

#include "poolshift/cutover/claim.hpp"

namespace poolshift {

struct Rescue {
    Storage& storage;
    Clock& clock;
    Effects& effects;
    /// An operator has chosen where the data is. This overrides what the images show.
    std::optional<DataIn> verdict{};
    /// The only sign of QEMU's end is a start on another host, so QEMU's host may just be cut off.
    bool from_other_host = false;
    /// The libvirtd that had the block job still runs, and shows no pivot.
    bool seen_unpivoted = false;
    /// The guest's definition has someone's snapshot under the overlay.
    bool seen_on_snapshot = false;

    /// Ends a cutover whose QEMU is gone: blocklists its connections and the agent's, and leaves
    /// every acknowledged write in one image that has its name. Returns the closed claim, or
    /// nothing if the attempt has none. Throws `guest-alive` if QEMU answers.
    ///
    /// Silence is no proof of death. Call it only if libvirt says that QEMU has ended, someone is
    /// starting the same guest again, or an operator asks.
    std::optional<Claim> run(const CutoverRequest& request) const;
};

}  // namespace poolshift
