#include "agents/host/cutover/overlay.hpp"

#include "agents/host/cutover/cutover.hpp"

namespace poolshift::agent {

void require_fit_for_overlay(CutoverDisk& disk) {
    const auto live = disk.live_in(disk.cutover.guest().domain());
    require(disk.side_of(live.source) == Side::source, "the disk was given another image");
    require(live.raw && !live.encrypted && !live.unflushed, "the disk became unfit for an overlay");
    disk.require_no_job();
    disk.require_room();
    disk.recheck_source();
    disk.note_persistent_xml();
}

namespace {

void prepare_overlay(CutoverDisk& disk) {
    const auto& request = disk.request;
    require_fit_for_overlay(disk);
    disk.recheck_destination(0);
    // The fence comes first: while an overlay can hold writes, nobody may open the source by name.
    disk.fence_source();
    disk.change_claim([](Claim& claim) { claim.data = DataIn::overlay; });
    // QEMU will connect afresh, and can do nothing else until the monitors and the pool answer.
    require(disk.cutover.host().open_storage({})->watchers(request.overlay).empty(),
            "the overlay was opened");
}

}  // namespace

void sweep_copy(CutoverDisk& disk) {
    auto& storage = disk.cutover.storage();
    disk.effect("sweep-copy", [&] {
        disk.versions = storage.versions_in(disk.request.overlay);
        disk.swept_copy = storage.sweep_copy(disk.request.destination, disk.progress());
    });
}

void add_overlays(const std::vector<CutoverDisk*>& disks, CutoverDisk*& current) {
    auto& cutover = disks.front()->cutover;
    for (auto* disk : disks) {
        current = disk;
        prepare_overlay(*disk);
    }
    current = nullptr;
    if (std::ranges::none_of(cutover.disks(), &CutoverDisk::overlay_checked))
        cutover.record().overlaid_at = cutover.host().clock.now();
    cutover.save();
    // QEMU opens one overlay after the other, which together could outlast a pause.
    for (auto* disk : disks) {
        current = disk;
        // libvirt resumes no guest while someone saves its memory.
        disk->require_no_job();
        cutover.guest().suspended([&] { put_overlays_on({disk}); });
    }
}

void put_overlays_on(const std::vector<CutoverDisk*>& disks) {
    auto& guest = disks.front()->cutover.guest();
    // The call would queue behind such a job. This also waits for a snapshot that is under way.
    disks.front()->require_no_domain_job();
    guest.while_suspended([&](const Domain& domain) {
        std::vector<NewOverlay> overlays;
        for (const auto* disk : disks) {
            disk->require_on(domain, Side::source);
            const auto& request = disk->request;
            overlays.push_back({request.disk.target, request.terms.overlay,
                                request.overlay.pool.cluster == request.source.pool.cluster});
        }
        try {
            // This call flushes the sources, which do not change from then on.
            disks.front()->change_qemu(
                "add-overlays", [&](BlockJobs& jobs) { jobs.add_overlays(domain.uuid, overlays); });
        } catch (const Error&) {
            for (auto* disk : disks) disk->libvirt_in_doubt = true;
            throw;
        }
    });
    const auto domain = guest.domain();
    for (auto* disk : disks) disk->note_snapshot_below(disk->live_in(domain));
}

/// libvirt has put the overlay into the persistent XML too, and it stays there. Only then does
/// libvirt store an external snapshot that someone takes on top of it.
void check_overlay(CutoverDisk& disk) {
    const auto live = disk.live_in(disk.cutover.guest().domain());
    disk.note_snapshot_below(live);
    disk.note_qemu_on(disk.request.overlay);
    require(disk.side_of(live.source) == Side::overlay && !disk.claim().on_snapshot,
            "the disk was given another image");
    disk.overlay_checked = true;
}

void pivot_to_source(CutoverDisk& disk) {
    const auto now = disk.cutover.storage().time_of_day();
    disk.effect("note-leaving", [&] {
        disk.change_claim([&](Claim& claim) {
            claim.data = DataIn::leaving;
            claim.synced_at = now;
        });
    });
    disk.cutover.guest().while_suspended([&](const Domain& domain) {
        disk.require_on(domain, Side::overlay);
        disk.require_ready(domain, Side::source);
        disk.change_qemu("leave-overlay", [&](BlockJobs& jobs) { jobs.pivot(disk.request.disk); });
        disk.job_started = false;
    });
    // If time allows, this precedes the guest's writes to the source, which a rescuer's merge would
    // undo.
    disk.change_claim([](Claim& claim) { claim.data = DataIn::source; });
}

void copy_rest(CutoverDisk& disk) {
    const auto& request = disk.request;
    disk.recheck_source();
    std::string digest;
    disk.effect("copy-rest", [&] {
        auto& storage = disk.cutover.storage();
        // An agent that has restarted on the overlay sweeps both images.
        if (!disk.versions) disk.versions = storage.versions_in(request.overlay);
        digest = storage.copy_head({.source = request.source,
                                    .destination = request.destination,
                                    .sweep = disk.swept_copy ? &*disk.swept_copy : nullptr},
                                   *disk.versions, disk.progress());
        if (!request.exhaustive) return;
        require_identical(
            storage,
            {.source = request.source, .destination = request.destination, .exhaustive = true},
            "the disk", disk.progress());
    });
    disk.record.source_digest = digest;
    disk.versions.reset();
    disk.swept_copy.reset();
}

}  // namespace poolshift::agent
