#pragma once

#include "agents/host/cutover/record.hpp"
#include "agents/host/host.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift::agent {

class Cutover;

/// One disk of a cutover, with its claim.
class CutoverDisk {
public:
    CutoverDisk(Cutover& owner, DiskRecord& stored, std::size_t position);

    /// In a move in place, a name without one of the two nodes is elsewhere.
    Side side_of(const DiskSource& source) const;
    /// The uppermost layer that is one of the cutover's images, if there is one. Someone's external
    /// snapshot puts another on top of it.
    std::optional<DiskSource> own_layer(const Disk& disk) const;
    Side side_of(const Disk& disk) const;
    /// In a move in place, the name by which QEMU first opens the copy.
    Location staging() const;
    bool is_staging(const DiskSource& source) const;
    Side target_of(const BlockJob& job) const;
    /// In a move in place, saves the node of the block copy's target, before anything can pivot.
    void note_destination_node();
    /// Throws if the domain has no such disk.
    const Disk& live_in(const Domain& domain) const;
    /// libvirt goes by a disk's target alone, which may have another volume by now.
    void require_on(const Domain& domain, Side side) const;
    /// Whether its block job is ready, and writes to that side.
    bool has_ready_job(const Disk& live, Side target) const;
    void require_ready(const Domain& domain, Side target) const;
    /// Passes a pass's progress on, and stops it when the cutover is to stop.
    OnProgress progress();

    /// That of a shared image is the coordinator's, which also answers for its data and names.
    bool holds_claim() const { return !request.terms.shared; }
    /// Held by the agent's present connections, if the agent holds it at all. One that is gone or
    /// of another attempt is given as closed by a rescuer.
    const Claim& claim();
    void change_claim(const std::function<void(Claim&)>& edit);
    /// libvirt puts the overlay on whatever is on top by then. A rescuer must know if that is not
    /// the source.
    void note_snapshot_below(const Disk& disk);
    /// Adds the clients that have the image open to QEMU's. Throws while there are none.
    void note_qemu_on(const ImageRef& image);
    /// The same, but false while there are none.
    bool try_to_note_qemu_on(const ImageRef& image);
    void close_claim();
    /// `defined` is what the persistent XML names.
    void rescue(Side defined);
    void reread_claim() { stored_.reset(); }

    /// Throws unless the images are as the coordinator saw them, and the guest alone has the source
    /// open.
    void recheck_source();
    /// Throws if its owner has renamed it: the name that the move follows may be another's by now.
    void fence_source();
    /// Throws if the source's pool is full: QEMU would hang as it flushed or closed the source.
    void require_room();
    void recheck_destination(std::size_t watchers);
    /// Throws `busy` while someone else has a job on the domain or on this disk.
    void require_no_job() const;
    /// At level 2 the rescuer may be of version 0.2, which judges by the times of the writes to
    /// this image. Throws if one of those, made on another host, lies in this host's future.
    void require_past_writes(const ImageRef& image, DiskFormat format);
    /// Reads the persistent XML again, since someone may have edited it during a long copy.
    void note_persistent_xml();

    template <class Function>
    void effect(std::string_view name, Function&& function) {
        effects_.run(request.move, name, std::forward<Function>(function));
    }
    /// Throws unless the job is still that of this run, and writes to one of the cutover's images.
    void abort_job();
    /// A call that changes what QEMU has open. If it fails, libvirt may be wrong from then on.
    void change_qemu(std::string_view name, const std::function<void(BlockJobs&)>& call);

    Cutover& cutover;
    DiskRecord& record;
    const CutoverRequest& request;
    const std::size_t index;

    // What this process knows of the disk. None of it is saved.
    bool libvirt_in_doubt = false;
    /// A block job was started, and not seen to end by a call of ours.
    bool job_started = false;
    /// It has been seen ready since.
    bool job_followed = false;
    int job_restarts = 0;
    /// Suspensions that a job in the background has not caught up in.
    int overruns = 0;
    bool overlay_checked = false;
    bool unused_images_closed = false;
    bool unpublished = false;
    bool definitions_written = false;
    int pivots = 0;
    /// Of the overlay into the source, and whether the present one has been compared.
    int commits = 0;
    bool commit_checked = false;

private:
    void watch_room();

    Effects& effects_;
    std::optional<StoredClaim> stored_;
    /// Stands in where there is no stored claim.
    Claim local_;
    std::optional<PoolSpec> data_pool_;
    Time room_seen_{};
};

}  // namespace poolshift::agent
