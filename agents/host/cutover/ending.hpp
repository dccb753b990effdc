#pragma once

// How one disk's cutover ends. The same decisions tidy up after a pivot, back out of a cutover
// that was stopped, and recover one that a crash left at any point. They do no I/O.

#include "agents/host/host.hpp"
#include "poolshift/model/claim.hpp"

namespace poolshift::agent {

enum class Job { none, copy, commit, someone_elses };

struct DiskView {
    DataIn data = DataIn::source;
    Holder holder = Holder::agent;
    bool rescued = false;

    /// What libvirt says. Elsewhere also if the QEMU that the cutover began on is gone.
    Side live = Side::elsewhere;
    Side defined = Side::elsewhere;
    Job job = Job::none;
    /// libvirt no longer lists the cutover's QEMU, and the kernel does.
    bool lost = false;
    /// A libvirtd that dies in a call forgets what QEMU has done.
    bool libvirt_in_doubt = false;
    /// What QEMU itself says, once it has been asked.
    std::optional<Side> qemu{};

    bool strays_closed = false;
    bool definitions_written = false;
};

enum class Step {
    ask_qemu,
    close_strays,
    abort_job,
    start_commit,
    leave_overlay,
    note_switched,
    note_backed_out,
    close_claim,
    rescue,
    find_guest,
    write_definitions,
    /// A save and a restore is the one way to make libvirt and QEMU agree again.
    restart_guest,
    wait,
    cannot_tell,
    done,
};

Step next_step(const DiskView& view);

}  // namespace poolshift::agent
