#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "poolshift/model/attachment.hpp"

namespace poolshift {

/// A disk's <disk> elements before a cutover. libvirt rewrites the persistent element from the live
/// one, or silently does not, so both are restored from here. An element that was absent is empty.
struct OriginalDisk {
    std::string live{};
    std::string persistent{};
};
POOLSHIFT_FIELDS(OriginalDisk, live, persistent)

struct CopyOptions {
    /// The job copies only what the top of the chain holds.
    bool shallow = false;
    /// Each of the guest's writes waits for the target too, so the job catches up with any writer.
    bool synchronous = true;
    std::uint64_t bandwidth = 0;
    /// The target is in the disk's cluster, so it keeps the disk's <config> even with new monitors.
    bool same_cluster = false;
};

struct NewOverlay {
    std::string target{};
    Location location{};
    /// This is as in `CopyOptions`.
    bool same_cluster = false;
};

struct JobProgress {
    std::uint64_t done = 0;
    std::uint64_t total = 0;
    /// The job is a copy or an active commit. If the XML lacks it, libvirt has half forgotten it.
    bool pivots = true;
};

class DomainReader {
public:
    virtual ~DomainReader() = default;

    virtual std::uint64_t libvirt_version() = 0;
    /// Returns a number that changes when a call has found libvirtd restarted.
    virtual std::uint64_t session() = 0;
    /// Returns every domain that has an RBD disk. Does not wait for any QEMU.
    virtual std::vector<Domain> domains() = 0;
    virtual std::optional<Domain> domain(const std::string& uuid) = 0;
    /// Returns a secret's key, or nothing if libvirt keeps it private. Throws if there is no key.
    virtual std::optional<std::string> secret(const Credentials& credentials) = 0;
};

class GuestControl : public virtual DomainReader {
public:
    /// Returns once libvirt has finished the calls that anyone made on this domain before.
    virtual void await_earlier_calls(const DiskRef& disk) = 0;
    virtual void suspend(const std::string& uuid) = 0;
    virtual void resume(const std::string& uuid) = 0;
    virtual void save(const std::string& uuid) = 0;
    /// Starts a saved guest, running or paused as it was saved. If the guest is already active,
    /// removes its save image instead.
    virtual void restore(const std::string& uuid) = 0;
    /// Starts a stopped guest if libvirt is set to start it with the host.
    virtual void autostart(const std::string& uuid) = 0;
};

/// Reads and changes which images QEMU has open for a disk.
class BlockJobs {
public:
    virtual ~BlockJobs() = default;

    /// Adds all of the overlays, or none.
    virtual void add_overlays(const std::string& uuid, const std::vector<NewOverlay>& overlays) = 0;
    virtual void start_copy(const DiskRef& disk, const OriginalDisk& original, const Location& to,
                            const CopyOptions& options) = 0;
    virtual void set_bandwidth(const DiskRef& disk, std::uint64_t bandwidth) = 0;
    /// Throws unless the layer `node` is the top, since someone may just have taken a snapshot.
    virtual void start_commit(const DiskRef& disk, unsigned node) = 0;
    /// Commits the layer `node`, which is not the top, into the layer below. No pivot is needed.
    virtual void commit_layer(const DiskRef& disk, unsigned node) = 0;
    /// Returns the target of a disk, of any kind, on which anyone has such a commit under way.
    virtual std::optional<std::string> find_layer_commit(const std::string& uuid) = 0;
    /// Returns whether libvirt has a job on the whole domain, such as a backup, migration or dump.
    virtual bool has_domain_job(const std::string& uuid) = 0;
    /// Reports any block job, even one that the XML does not show, such as a backup's.
    virtual std::optional<JobProgress> job_progress(const DiskRef& disk) = 0;
    virtual void pivot(const DiskRef& disk) = 0;
    virtual void abort_job(const DiskRef& disk) = 0;

    /// Asks QEMU itself which image it has open. libvirt then marks the domain as tainted.
    virtual DiskSource ask_qemu(const DiskRef& disk) = 0;
    /// Call this only for a disk on which libvirt lists no job.
    virtual void end_forgotten_jobs(const DiskRef& disk) = 0;
    /// Closes those of `paths` that QEMU has open and does not use. A libvirtd that dies in the
    /// middle of a call forgets such images. QEMU refuses to close any that the guest's disk needs.
    virtual void close_unused_images(const DiskRef& disk,
                                     const std::vector<std::string>& paths) = 0;
};

class DiskDefinitions : public virtual DomainReader {
public:
    /// Defines a running domain as it is, or takes its definition away.
    virtual void set_persistent(const std::string& uuid, bool persistent) = 0;
    virtual OriginalDisk original_disk(const DiskRef& disk) = 0;
    /// Puts the disk back into the persistent XML and any saved image, and relocates it if asked.
    virtual void restore_disk(const DiskRef& disk, const OriginalDisk& original,
                              const std::optional<Relocation>& relocation) = 0;
    /// Changes each disk of the persistent XML and any saved image that names the old image. An
    /// overlay is taken out of its chain, and out of the domain's snapshots.
    virtual void repoint(const std::string& uuid, const Relocation& relocation) = 0;
};

/// One host's libvirt. Domains are named by UUID. A call that cannot find out throws.
class Hypervisor : public GuestControl, public BlockJobs, public DiskDefinitions {};

}  // namespace poolshift
