#pragma once

// The agent keeps these records of a guest's cutover on its own disk. The claim in Ceph says where
// each disk's data is: see claim.hpp.

#include <algorithm>

#include "agents/host/host.hpp"

namespace poolshift::agent {

// Comparing vectors of these records needs this operator in their namespace.
using poolshift::operator==;

//  joining > starting > mirroring > overlaying > copying > converging > switching > ending > ended
//     |         |          |            |           |          |                    ^  |      ^
//     |         +----------+------------+-----------+----------+--------------------+  v      |
//     |                             (something stands in the way)                restarting --+
//     +---------------------------------------------------------------------------------------+
//
// Each phase is saved before its work is done, and a restarted agent does that work again. Up to
// `ending`, the agent goes from each value to the next.
/// - `joining`: The requests for the guest's other disks are still to come.
/// - `starting`: The agent checks that the guest and the images are as planned.
/// - `mirroring`: QEMU copies the disks that take no overlay.
/// - `overlaying`: The other disks are fenced, and get their overlays.
/// - `copying`: Their sources stand still, and the agent copies and proves the rest.
/// - `converging`: QEMU copies what the overlays hold.
/// - `switching`: The agent passes the commit point, and QEMU pivots.
/// - `ending`: Each disk is left on the destination if QEMU is there, and else on the source.
/// - `restarting`: The ending goes on with the guest saved, because libvirt was wrong about a disk.
///   It returns to `ending` if the guest was not saved after all.
/// - `ended`: Nothing is left to do, and the record waits for the coordinator to release it.
BOOST_DEFINE_ENUM_CLASS(Phase, joining, starting, mirroring, overlaying, copying, converging,
                        switching, ending, restarting, ended)

struct DiskRecord {
    CutoverRequest request{};
    CutoverStatus status{};
    OriginalDisk original{};
    /// The source had this version digest when the destination was proved equal to it.
    std::string source_digest{};
    /// In a move in place, QEMU has the two images open as these nodes (attachment.hpp).
    std::optional<unsigned> source_node{};
    std::optional<unsigned> destination_node{};
};
POOLSHIFT_FIELDS(DiskRecord, request, status, original, source_digest, source_node,
                 destination_node)

struct CutoverRecord {
    Phase phase = Phase::joining;
    /// There is always at least one disk.
    std::vector<DiskRecord> disks{};
    /// The cutover began on this run of the domain. Until it is set, nothing has been changed.
    std::optional<int> run{};
    /// This is the process of that run.
    std::optional<QemuProcess> qemu{};
    /// This is set from before the agent suspends a running guest until it has resumed the guest.
    std::optional<Time> suspended_at{};
    std::optional<Time> overlaid_at{};
    /// Writes through these connections of the agent may still be in flight.
    std::vector<CephClient> clients{};
    Time updated{};
    /// An operator has been told that the guest is to be saved, and has asked for a retry.
    std::optional<bool> may_save{};
    /// The guest is transient, and has a definition only so that it can be saved.
    std::optional<bool> definition_lent{};

    const std::string& domain() const { return disks.at(0).request.disk.domain; }
    /// Returns whether the cutover has ended, or waits for an operator.
    bool at_rest() const {
        return std::ranges::none_of(disks, [](const DiskRecord& disk) {
            return disk.status.outcome == CutoverOutcome::running;
        });
    }
};
POOLSHIFT_FIELDS(CutoverRecord, phase, disks, run, qemu, suspended_at, overlaid_at, clients,
                 updated, may_save, definition_lent)

inline constexpr auto cutover_file_prefix = "guest-";

}  // namespace poolshift::agent
