#include "agents/host/cutover/ending.hpp"

namespace poolshift::agent {
namespace {

Step after_claim_closed(const DiskView& view) {
    const auto home = view.data == DataIn::destination ? Side::destination : Side::source;
    if (!view.definitions_written) return Step::write_definitions;
    // A QEMU that a rescuer has blocklisted is left as it is: its guest may run on another host.
    if (view.live != Side::elsewhere && (view.live != home || view.misnamed) && !view.rescued)
        return Step::restart_guest;
    return Step::done;
}

Step after_qemu_left(const DiskView& view) {
    // Someone has pivoted the job by hand, or edited the XML.
    const bool unproved = view.data != DataIn::switching && view.data != DataIn::destination;
    return unproved && view.defined == Side::destination ? Step::cannot_tell : Step::rescue;
}

Step with_qemu_on(Side side, const DiskView& view) {
    switch (side) {
        case Side::destination:
            return view.data == DataIn::destination ? Step::close_claim : Step::note_switched;
        case Side::source:
            return view.data == DataIn::source ? Step::close_claim : Step::note_backed_out;
        case Side::overlay:
            if (view.job == JobKind::someone_elses) return Step::wait;
            if (view.covered && view.live == Side::overlay) return Step::commit_layer;
            return view.live == Side::overlay ? Step::start_commit : Step::restart_guest;
        case Side::elsewhere: break;
    }
    return Step::cannot_tell;
}

}  // namespace

Step next_step(const DiskView& view) {
    if (view.holder == Holder::nobody) return after_claim_closed(view);
    if (view.holder == Holder::rescuer) return Step::rescue;
    if (view.reopens && view.copy_may_have_name && view.data != DataIn::source)
        return Step::unpublish;
    // A rescue would blocklist a lost QEMU that missed one ping, as happens when an OSD stalls.
    if (view.lost) return Step::find_guest;
    if (view.live == Side::elsewhere) return after_qemu_left(view);
    if (view.live == Side::overlay && view.copy_may_have_name) return Step::unpublish;
    if (view.job == JobKind::copy) return Step::abort_job;
    if (view.job == JobKind::commit) return view.may_reopen ? Step::reopen : Step::leave_overlay;
    if (!view.libvirt_in_doubt) return with_qemu_on(view.live, view);
    // A job that libvirt has forgotten could still switch the disk after QEMU has answered.
    if (!view.unused_images_closed) return Step::close_unused_images;
    if (!view.qemu) return Step::ask_qemu;
    // QEMU names only the snapshot on top, which libvirt has put there itself.
    const bool names_snapshot = view.covered && view.qemu == Side::elsewhere;
    return with_qemu_on(names_snapshot ? view.live : *view.qemu, view);
}

}  // namespace poolshift::agent
