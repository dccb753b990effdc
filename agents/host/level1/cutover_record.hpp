#pragma once

#include <vector>

#include "poolshift/model/hypervisor.hpp"
#include "poolshift/model/messages.hpp"
#include "poolshift/model/storage/client.hpp"

namespace poolshift::agent::level1 {

//   accepted -> started -> committed -> switched ------> outcome: switched
//       |          |           |
//       |          +-----------+------> backing out ---> outcome: backed-out
//       +----------------------------------------------> outcome: backed-out
//
// Each flag is saved before what it announces is done. `committed` is the commit point: after
// it, backing out needs proof that QEMU never switched.
struct CutoverRecord {
    CutoverRequest request{};
    CutoverStatus status{};
    /// Ceph or the guest may have been changed.
    bool started = false;
    OriginalDisk original{};
    /// The run of the domain that the cutover began on.
    int run = -1;
    /// The guest was running, and we suspend it.
    bool resume_owed = false;
    std::optional<Time> suspended_at{};
    /// The source may have its fenced name.
    bool fencing = false;
    /// The persistent XML lacks the disk, or has it in a form that a pivot would skip.
    bool pivot_may_not_show = false;
    bool switched = false;
    bool backing_out = false;
    /// QEMU is told to leave the overlay for the source. The overlay may be the older from then on.
    bool leaving_overlay = false;
    /// The guest is saved and restored, because libvirt is wrong about its disk.
    bool restarting = false;
    /// Connections whose writes may still be on their way.
    std::vector<CephClient> clients{};
    Time updated{};

    bool at_rest() const { return status.outcome != CutoverOutcome::running; }
};
POOLSHIFT_FIELDS(CutoverRecord, request, status, started, original, run, resume_owed, suspended_at,
                 fencing, pivot_may_not_show, switched, backing_out, leaving_overlay, restarting,
                 clients, updated)

}  // namespace poolshift::agent::level1
