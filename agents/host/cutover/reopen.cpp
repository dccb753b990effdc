#include "agents/host/cutover/reopen.hpp"

#include "agents/host/access.hpp"
#include "agents/host/cutover/block_copy.hpp"
#include "agents/host/cutover/cutover.hpp"
#include "agents/host/cutover/overlay.hpp"

#include <fmt/core.h>

namespace poolshift::agent {
namespace {

using Disks = std::vector<CutoverDisk*>;

constexpr Millis unlock_poll{2};

/// QEMU can do nothing else while it connects, and waits five minutes for a monitor that is gone.
void require_logins(const Disks& disks) {
    auto& cutover = disks.front()->cutover;
    const auto domain = cutover.guest().domain();
    std::vector<AccessRequest> tried;
    for (const auto* disk : disks) {
        const auto& live = disk->live_in(domain);
        const auto& to = disk->request.relocation.to;
        const AccessRequest login{
            .credentials = to.credentials.value_or(live.credentials.value_or(Credentials{})),
            .pools = {to.image.pool},
            .monitors = to.monitors.empty() ? live.source.monitors : to.monitors};
        if (std::ranges::count(tried, login) == 0)
            require_access(cutover.host().hypervisor, cutover.storage(), tried.emplace_back(login));
    }
}

/// The resumer fences the source as soon as the guest runs or the pause's time is up, even if this
/// thread is stuck.
void watch_name_of(const CutoverDisk& disk) {
    const auto& host = disk.cutover.host();
    const auto now = host.clock.now();
    host.resumer.watch_name(disk.request.disk.domain, disk.request.source, now,
                            now + disk.cutover.guest().max_pause());
}

/// Notes QEMU's connections to the overlay, and to the source if a job has opened that.
void note_new_connections(CutoverDisk& disk, const std::vector<std::string>& others) {
    auto& storage = disk.cutover.storage();
    std::vector<std::string> qemu;
    std::vector<std::string> on_source;
    storage.ask_together({[&] { qemu = storage.watchers(disk.request.overlay); },
                          [&] { on_source = storage.watchers(disk.request.source); }});
    std::erase_if(on_source, [&](const auto& one) { return std::ranges::count(others, one) > 0; });
    // The job must end before the guest runs, or it would write to that image.
    if (on_source.empty()) disk.abort_job();
    require(!qemu.empty() && !on_source.empty(), "QEMU opened another image by the volume's name");
    qemu.insert(qemu.end(), on_source.begin(), on_source.end());
    disk.note_qemu(disk.request.source.pool.cluster, qemu);
    disk.job_followed = true;
}

/// The new connection takes the lock at its first write. If the old one had that, and a stall had
/// let its watch lapse, librbd would blocklist it, and the guest could not read below its overlay.
/// Returns the source's watchers.
std::vector<std::string> await_unlocked(CutoverDisk& disk) {
    auto& storage = disk.cutover.storage();
    auto& clock = disk.cutover.host().clock;
    const auto& source = disk.request.source;
    for (const auto deadline = clock.now() + disk.cutover.guest().max_pause();;) {
        std::vector<std::string> owners;
        std::vector<std::string> watchers;
        storage.ask_together({[&] { owners = storage.lock_owners(source); },
                              [&] { watchers = storage.watchers(source); }});
        if (std::ranges::count(owners, disk.request.watcher) == 0) return watchers;
        if (clock.now() > deadline)
            throw Error(code::over_budget, "the guest's connection has not given up its lock");
        storage.ask_to_unlock(source);
        clock.sleep(unlock_poll);
    }
}

/// On a disk that has no overlay, this job would copy everything, and first zero its target. So
/// `start_job` looks at the disk just before, and no other run of the guest can start meanwhile.
void start_reopening(CutoverDisk& disk) {
    const auto others = await_unlocked(disk);
    disk.job_followed = disk.commit_checked = false;
    start_job(disk, "start-copy-by-name", disk.request.relocation.to);
    note_new_connections(disk, others);
}

/// This is where QEMU first uses the new key. It keeps the librbd that it was started with, which
/// nothing but this try can judge.
void log_in_by_overlays(const Disks& disks) try {
    put_overlays_on(disks);
} catch (const Error& error) {
    if (error.code() != code::libvirt_error ||
        std::string_view(error.what()).find("error connecting") == std::string_view::npos)
        throw;
    const auto guest = disks.front()->cutover.guest().any_run().name;
    throw Error(code::qemu_login,
                fmt::format("the QEMU of {} cannot log in to Ceph: {}", guest, error.what()));
}

/// The overlays' digests show that the guest has written nothing since before the suspension.
void reopen_in_suspension(const Disks& disks, const std::vector<TakeDigest>& digests,
                          const std::vector<std::string>& unwritten, CutoverDisk*& current) {
    auto& cutover = disks.front()->cutover;
    for (const auto* disk : disks) watch_name_of(*disk);
    // QEMU lets go of the locks while it opens the overlays.
    for (const auto* disk : disks) cutover.storage().ask_to_unlock(disk->request.source);
    log_in_by_overlays(disks);
    for (auto* disk : disks) {
        current = disk;
        start_reopening(*disk);
    }
    for (auto* disk : disks) {
        current = disk;
        await_drained(*disk);
        if (digests[disk->index]() != unwritten[disk->index]) return;
        pivot_to_source(*disk);
        disk->record.status.committed = true;
    }
}

}  // namespace

void reopen_disks(const Disks& disks, CutoverDisk*& current) {
    auto& cutover = disks.front()->cutover;
    std::vector<TakeDigest> digests;
    std::vector<std::string> unwritten;
    current = nullptr;
    require_logins(disks);
    for (auto* disk : disks) {
        current = disk;
        require_fit_for_overlay(*disk);
        require(cutover.storage().find(disk->request.relocation.from) == disk->request.source,
                "the source was renamed or removed");
        unwritten.push_back(
            digests.emplace_back(cutover.storage().prepare_digest(disk->request.overlay))());
    }
    current = nullptr;
    cutover.require_not_stopped();
    // Only the claim shows that the guest has not been started again, so starts are refused from
    // before it is changed.
    const auto under_way = cutover.host().calls.add(cutover.record().domain());
    for (auto* disk : disks) {
        disk->change_claim([](Claim& claim) {
            claim.data = DataIn::overlay;
            claim.opening = true;
        });
    }
    cutover.record().overlaid_at = cutover.host().clock.now();
    cutover.guest().suspended([&] { reopen_in_suspension(disks, digests, unwritten, current); });
}

void reopen_committed(CutoverDisk& disk) {
    auto& cutover = disk.cutover;
    cutover.guest().require_no_layer_commit();
    ++disk.reopen_tries;
    require_logins({&disk});
    const auto under_way = cutover.host().calls.add(disk.request.disk.domain);
    disk.change_claim([](Claim& claim) { claim.opening = true; });
    disk.unpublished = false;
    cutover.guest().suspended([&] {
        await_drained(disk);
        disk.abort_job();
        watch_name_of(disk);
        cutover.guest().require_suspended();
        disk.effect("unfence", [&] { Source::of(disk.request).unfence(cutover.storage()); });
        start_reopening(disk);
    });
}

}  // namespace poolshift::agent
