#pragma once

// Decides how one disk's cutover ends, with no I/O. The same decisions tidy up after a pivot, back
// out of a cutover that was stopped, and recover a cutover that a crash left at any point.

#include "agents/host/host.hpp"
#include "poolshift/cutover/claim.hpp"

namespace poolshift::agent {

enum class JobKind { none, copy, commit, someone_elses };

struct DiskView {
    DataIn data = DataIn::source;
    Holder holder = Holder::agent;
    bool rescued = false;
    /// In a move in place, the copy may have the volume's own name. In a reopen, the source may.
    bool copy_may_have_name = false;
    bool reopens = false;
    /// The block commit of a reopen is to give way to a block copy through the new connection.
    bool may_reopen = false;

    /// libvirt reports these two. `live` is `elsewhere` also if the cutover's QEMU is gone.
    Side live = Side::elsewhere;
    Side defined = Side::elsewhere;
    /// Someone's external snapshot lies on top of the `live` image.
    bool covered = false;
    /// Someone has pivoted the guest to the copy by its staging name.
    bool misnamed = false;
    JobKind job = JobKind::none;
    /// libvirt no longer lists the cutover's QEMU, and the kernel does.
    bool lost = false;
    /// A libvirtd that dies in a call forgets what QEMU has done.
    bool libvirt_in_doubt = false;
    /// QEMU itself names this image, once it has been asked.
    std::optional<Side> qemu{};

    bool unused_images_closed = false;
    bool definitions_written = false;
};

enum class Step {
    /// Asks QEMU which image it has open, since libvirt may be wrong about that.
    ask_qemu,
    /// Ends the jobs and closes the images that libvirt has forgotten.
    close_unused_images,
    /// Takes the volume's name from an image that is about to fall behind.
    unpublish,
    /// Aborts the block copy onto the destination.
    abort_job,
    /// Has QEMU write the overlay's data into the source.
    start_commit,
    /// Compares overlay and source once that block commit is ready, and pivots to the source.
    leave_overlay,
    /// Compares them likewise, and replaces the commit with a block copy onto the source's name.
    reopen,
    /// Has QEMU commit the overlay, and take it out from under someone's snapshot.
    commit_layer,
    /// Writes into the claim that the guest is on the destination.
    note_switched,
    /// Writes into the claim that the guest is on the source.
    note_backed_out,
    /// Closes the claim, which gives the image with the data its name.
    close_claim,
    /// Finds the data from the claim and the images, since QEMU is gone or a rescuer has the claim.
    rescue,
    /// Has libvirt load a guest that it has lost.
    find_guest,
    /// Makes the guest's definitions name the image that has the data.
    write_definitions,
    /// Saves and restores the guest, which is the only way to make libvirt and QEMU agree again.
    restart_guest,
    /// Does nothing until the next round, as when someone else has a block job on the disk.
    wait,
    /// Asks an operator to choose an image.
    cannot_tell,
    /// The disk's cutover has ended: its claim is closed, and its definitions are written.
    done,
};

Step next_step(const DiskView& view);

}  // namespace poolshift::agent
