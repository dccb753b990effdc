#pragma once

// How one disk's cutover ends. The same decisions tidy up after a pivot, back out of a cutover
// that was stopped, and recover one that a crash left at any point. They do no I/O.

#include "agents/host/host.hpp"
#include "poolshift/cutover/claim.hpp"

namespace poolshift::agent {

enum class JobKind { none, copy, commit, someone_elses };

struct DiskView {
    DataIn data = DataIn::source;
    Holder holder = Holder::agent;
    bool rescued = false;
    /// In a move in place, the volume's own.
    bool copy_may_have_name = false;

    /// What libvirt says. Elsewhere also if the QEMU that the cutover began on is gone.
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
    /// What QEMU itself says, once it has been asked.
    std::optional<Side> qemu{};

    bool unused_images_closed = false;
    bool definitions_written = false;
};

enum class Step {
    /// libvirt may be wrong about the image that QEMU has open.
    ask_qemu,
    /// Ends the jobs and closes the images that libvirt has forgotten.
    close_unused_images,
    /// Takes the volume's name from a copy that is about to fall behind.
    unpublish,
    abort_job,
    /// Has QEMU write the overlay's data into the source.
    start_commit,
    /// Compares the two once that commit is ready, and pivots to the source.
    leave_overlay,
    /// Has QEMU commit the overlay, and take it out from under someone's snapshot.
    commit_layer,
    /// These two tell the claim which image the guest is on.
    note_switched,
    note_backed_out,
    /// Gives that image its name.
    close_claim,
    /// QEMU is gone, so the images themselves must tell where the data is.
    rescue,
    /// Has libvirt load a guest that it has lost.
    find_guest,
    write_definitions,
    /// A save and a restore is the one way to make libvirt and QEMU agree again.
    restart_guest,
    wait,
    /// Asks an operator to choose an image.
    cannot_tell,
    done,
};

Step next_step(const DiskView& view);

}  // namespace poolshift::agent
