#pragma once

#include "agents/host/cutover/record.hpp"
#include "agents/host/host.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift::agent {

class Cutover;

/// Holds one disk of a cutover, with its claim.
class CutoverDisk {
public:
    CutoverDisk(Cutover& owner, DiskRecord& stored, std::size_t position);

    /// In a move in place both images use one name, so only the saved nodes tell them apart.
    Side side_of(const DiskSource& source) const;
    /// Returns the uppermost layer that is one of the cutover's images, if there is one. Someone's
    /// external snapshot puts another layer on top of it.
    std::optional<DiskSource> own_layer(const Disk& disk) const;
    Side side_of(const Disk& disk) const;
    /// Returns the name by which QEMU first opens the copy in a move in place.
    Location staging() const;
    bool is_staging(const DiskSource& source) const;
    Side target_of(const BlockJob& job) const;
    /// In a move in place, saves the node of the block copy's target, before anything can pivot.
    void note_destination_node();
    /// Throws if the domain has no such disk.
    const Disk& live_in(const Domain& domain) const;
    /// Throws unless the disk is on that side: its target (such as vda) may have a new volume now.
    void require_on(const Domain& domain, Side side) const;
    /// Returns whether the disk's block job is ready, and writes to `target`.
    bool has_ready_job(const Disk& live, Side target) const;
    void require_ready(const Domain& domain, Side target) const;
    /// Returns a callback that reports a pass's progress, and throws when the cutover must stop.
    OnProgress progress();

    /// The coordinator holds a shared image's claim, and also answers for its data and names.
    bool holds_claim() const { return !request.terms.shared; }
    /// Returns the claim. If the agent holds it, the claim is made to list the present connections.
    /// A claim that is gone or belongs to another attempt is returned as closed by a rescuer.
    const Claim& claim();
    void change_claim(const std::function<void(Claim&)>& edit);
    /// Notes in the claim if the overlay lies on someone's snapshot, which a rescuer must know.
    /// libvirt puts the overlay on whatever layer is on top by then.
    void note_snapshot_below(const Disk& disk);
    /// Adds the image's watchers to QEMU's connections in the claim. Throws if there are none.
    void note_qemu_on(const ImageRef& image);
    /// Works like `note_qemu_on`, but returns false if the image has no watchers.
    bool try_to_note_qemu_on(const ImageRef& image);
    void note_qemu(const std::string& cluster, const std::vector<std::string>& addresses);
    void close_claim();
    /// Call it when libvirt lists the disk's job, or is about to start one.
    void note_no_pivot_missed();
    /// `defined` is what the persistent XML names.
    void rescue(Side defined);
    void reread_claim() { stored_.reset(); }

    /// Throws unless the images are as the coordinator saw them, and the guest alone has the source
    /// open.
    void recheck_source();
    /// Throws if someone has renamed the source, since its old name may be another image's by now.
    void fence_source();
    /// Throws if the source's pool is full: QEMU would hang as it flushed or closed the source.
    void require_room();
    void recheck_destination(std::size_t watchers);
    /// Throws `busy` while someone else has a job on the domain or on this disk.
    void require_no_job() const;
    void require_no_domain_job() const;
    /// Throws if a write to the image, made on another host, lies in this host's future. At level 2
    /// the rescuer may be of version 0.2, which judges by the times of those writes.
    void require_past_writes(const ImageRef& image, DiskFormat format);
    OriginalDisk read_original() const;
    /// Reads the persistent XML again, since someone may have edited it during a long copy.
    void note_persistent_xml();

    template <class Function>
    void effect(std::string_view name, Function&& function) {
        effects_.run(request.move, name, std::forward<Function>(function));
    }
    /// Throws if a job in the background has a target that does not answer. The guest runs on then,
    /// but QEMU would hang as it suspended the guest or ended the job.
    void require_target_answers(const Domain& domain);
    /// Throws unless the job is in the cutover's own QEMU, and writes to one of its images.
    void abort_job();
    /// Makes a call that changes what QEMU has open. After a failure, libvirt may be wrong.
    void change_qemu(std::string_view name, const std::function<void(BlockJobs&)>& call);

    Cutover& cutover;
    DiskRecord& record;
    const CutoverRequest& request;
    const std::size_t index;

    // Only this process knows the following. None of it is saved.
    bool libvirt_in_doubt = false;
    /// A block job was started, and no call of the agent's is known to have ended it.
    bool job_started = false;
    /// The job has been seen ready since it was started.
    bool job_followed = false;
    int job_restarts = 0;
    /// Counts the suspensions in which a job in the background did not catch up.
    int overruns = 0;
    /// These two are read before the overlay is on, and kept until the rest is copied.
    std::optional<Versions> versions;
    std::optional<SweptCopy> swept_copy;
    bool overlay_checked = false;
    bool unused_images_closed = false;
    bool unpublished = false;
    bool definitions_written = false;
    int pivots = 0;
    /// Counts the block commits of the overlay. `commit_checked` says that the latest was compared.
    int commits = 0;
    bool commit_checked = false;
    /// Counts the tries to replace a reopen's block commit with its block copy.
    int reopen_tries = 0;

private:
    void watch_room();

    Effects& effects_;
    std::optional<StoredClaim> stored_;
    /// Stands in for the claim where none is stored.
    Claim local_;
    std::optional<PoolSpec> data_pool_;
    Time room_seen_{};
    /// In this session, libvirt would have recorded a pivot.
    std::optional<std::uint64_t> unpivoted_in_;
};

}  // namespace poolshift::agent
