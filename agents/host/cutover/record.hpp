#pragma once

// What the agent keeps on its own disk about a guest's cutover. Where each disk's data is, it
// keeps in Ceph: see claim.hpp.

#include <algorithm>

#include "agents/host/host.hpp"

namespace poolshift::agent {

// So that a vector of these records finds it.
using poolshift::operator==;

//  joining > starting > mirroring > overlaying > copying > converging > switching > ending > ended
//     |         |          |            |           |          |                    ^  |      ^
//     |         +----------+------------+-----------+----------+--------------------+  v      |
//     |                             (something stands in the way)                restarting --+
//     +---------------------------------------------------------------------------------------+
//
// Each phase is saved before its work is done, and a restarted agent does that work again.
/// - `joining`: The requests for the guest's other disks are still to come.
/// - `mirroring`: QEMU copies the disks that take no overlay.
/// - `overlaying`: The others are fenced, and get their overlays.
/// - `copying`: Their sources stand still, and the agent copies and proves the rest.
/// - `converging`: QEMU copies what the overlays hold.
/// - `switching`: The commit point and the pivots.
/// - `ending`: Each disk is left on one image: the destination if QEMU is there, and else the
/// source.
/// - `restarting`: The same, with the guest saved, because libvirt was wrong about a disk.
BOOST_DEFINE_ENUM_CLASS(Phase, joining, starting, mirroring, overlaying, copying, converging,
                        switching, ending, restarting, ended)

struct DiskRecord {
    CutoverRequest request{};
    CutoverStatus status{};
    OriginalDisk original{};
    /// Of the source, when the destination was proved equal to it.
    std::string source_digest{};
    /// In a move in place, the nodes (attachment.hpp) by which QEMU has the two images open.
    std::optional<unsigned> source_node{};
    std::optional<unsigned> destination_node{};
};
POOLSHIFT_FIELDS(DiskRecord, request, status, original, source_digest, source_node,
                 destination_node)

struct CutoverRecord {
    Phase phase = Phase::joining;
    /// Never empty.
    std::vector<DiskRecord> disks{};
    /// The run of the domain that the cutover began on. Until it is set, nothing has been changed.
    std::optional<int> run{};
    /// The process of that run.
    std::optional<QemuProcess> qemu{};
    /// Set from before the agent suspends a running guest until it has resumed it.
    std::optional<Time> suspended_at{};
    std::optional<Time> overlaid_at{};
    /// Connections whose writes may still be on their way.
    std::vector<CephClient> clients{};
    Time updated{};
    /// An operator has been told that the guest is to be saved, and has asked for a retry.
    std::optional<bool> may_save{};
    /// The guest is transient, and has a definition only so that it can be saved.
    std::optional<bool> definition_lent{};

    const std::string& domain() const { return disks.at(0).request.disk.domain; }
    /// It has ended, or waits for an operator.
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
