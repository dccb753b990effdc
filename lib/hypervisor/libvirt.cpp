#include "poolshift/hypervisor/libvirt.hpp"

#include <fmt/core.h>
#include <libvirt/libvirt-qemu.h>
#include <libvirt/virterror.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <mutex>

#include "lib/hypervisor/connection.hpp"
#include "lib/hypervisor/qmp.hpp"
#include "poolshift/hypervisor/disk_xml.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

using virt::check;
using virt::DomainHandle;

class Parameters {
public:
    Parameters() = default;
    Parameters(const Parameters&) = delete;
    Parameters& operator=(const Parameters&) = delete;
    ~Parameters() { virTypedParamsFree(list_, count_); }

    void add(const char* name, std::uint64_t value) {
        check(virTypedParamsAddULLong(&list_, &count_, &room_, name, value), "set a parameter");
    }
    virTypedParameterPtr list() const { return list_; }
    int count() const { return count_; }

private:
    virTypedParameterPtr list_ = nullptr;
    int count_ = 0;
    int room_ = 0;
};

bool is_active(const DomainHandle& domain) {
    return check(virDomainIsActive(domain.get()), "read a domain's state") != 0;
}

/// A disk that has just been unplugged has no job.
std::optional<virDomainBlockJobInfo> block_job(const DomainHandle& domain,
                                               const std::string& target) {
    virDomainBlockJobInfo info{};
    const int found = virDomainGetBlockJobInfo(domain.get(), target.c_str(), &info,
                                               VIR_DOMAIN_BLOCK_JOB_INFO_BANDWIDTH_BYTES);
    if (found < 0 && virGetLastErrorCode() == VIR_ERR_INVALID_ARG) return std::nullopt;
    return check(found, "read the block job") == 0 ? std::nullopt : std::optional(info);
}

qmp::Send monitor_of(const DomainHandle& domain) {
    return [&domain](const std::string& command) {
        char* reply = nullptr;
        check(virDomainQemuMonitorCommand(domain.get(), command.c_str(), &reply, 0), "ask QEMU");
        return virt::take(reply, "ask QEMU");
    };
}

std::optional<std::string> read_secret(const Credentials& credentials, virConnectPtr connection) {
    const Handle<virSecretPtr, virSecretFree> secret(
        credentials.secret_uuid.empty()
            ? virSecretLookupByUsage(connection, VIR_SECRET_USAGE_TYPE_CEPH,
                                     credentials.secret_usage.c_str())
            : virSecretLookupByUUIDString(connection, credentials.secret_uuid.c_str()));
    std::size_t length = 0;
    const Handle<unsigned char*, free> value(secret ? virSecretGetValue(secret.get(), &length, 0)
                                                    : nullptr);
    if (value) return std::string(value.get(), value.get() + length);
    const int error = virGetLastErrorCode();
    if (error == VIR_ERR_INVALID_SECRET) return std::nullopt;
    if (error != VIR_ERR_NO_SECRET && error != VIR_ERR_INVALID_ARG)
        virt::fail("read a libvirt secret");
    throw Error(code::no_access,
                fmt::format("libvirt has no value for the secret {}{}", credentials.secret_uuid,
                            credentials.secret_usage),
                "Define it there with `virsh secret-define` and `virsh secret-set-value`.");
}

class Libvirt : public Hypervisor {
public:
    explicit Libvirt(std::string uri) : connection_(uri), inventories_(std::move(uri)) {}

    std::vector<Domain> domains() override { return inventories_.describe_all(); }
    std::uint64_t session() override { return connection_.times_opened(); }
    std::uint64_t libvirt_version() override {
        unsigned long number = 0;
        check(virConnectGetLibVersion(connection_.get().get(), &number), "ask libvirt's version");
        return number;
    }

    std::optional<Domain> domain(const std::string& uuid) override {
        return connection_.describe(uuid);
    }

    void await_earlier_calls(const DiskRef& disk) override {
        // This call queues for the domain's job lock, which a restarted libvirtd also holds
        // until it has caught up with QEMU.
        const auto domain = connection_.find(disk.domain);
        virDomainBlockJobInfo info{};
        if (!domain || virDomainGetBlockJobInfo(domain.get(), disk.target.c_str(), &info, 0) >= 0)
            return;
        const int error = virGetLastErrorCode();
        if (error != VIR_ERR_OPERATION_INVALID && error != VIR_ERR_INVALID_ARG &&
            error != VIR_ERR_NO_DOMAIN) {
            virt::fail("wait for the domain");
        }
    }

    DiskSource ask_qemu(const DiskRef& disk) override {
        const auto domain = connection_.require(disk.domain);
        return qmp::top_image(monitor_of(domain),
                              xml::disk_alias(virt::live_xml(domain), disk.target));
    }

    void end_forgotten_jobs(const DiskRef& disk) override {
        const auto handle = connection_.require(disk.domain);
        // If libvirt had lost the guest, it may report the progress of a job that its XML lacks.
        qmp::end_forgotten_jobs(monitor_of(handle), disk.target, [&] {
            const auto now = domain(disk.domain).value_or(Domain{});
            const auto* live = now.disk(Definition::live, disk.target);
            return (live != nullptr && live->job) ||
                   !job_progress(disk).value_or(JobProgress{}).pivots;
        });
    }

    void close_unused_images(const DiskRef& disk, const std::vector<std::string>& paths) override {
        const auto domain = connection_.require(disk.domain);
        qmp::close_unused_images(monitor_of(domain), paths);
    }

    std::optional<std::string> secret(const Credentials& credentials) override {
        return connection_.ask_other_driver(std::bind_front(read_secret, credentials));
    }

    void suspend(const std::string& uuid) override {
        check(virDomainSuspend(connection_.require(uuid).get()), "suspend the guest");
    }

    void resume(const std::string& uuid) override {
        const auto domain = connection_.require(uuid);
        // A saved guest is made to come back running.
        if (!is_active(domain) &&
            edit_saved(uuid, domain, std::identity(), VIR_DOMAIN_SAVE_RUNNING))
            return;
        check(virDomainResume(domain.get()), "resume the guest");
    }

    void save(const std::string& uuid) override {
        check(virDomainManagedSave(connection_.require(uuid).get(), 0), "save the guest");
    }

    void restore(const std::string& uuid) override {
        const auto domain = connection_.require(uuid);
        if (is_active(domain)) {
            // libvirtd died at the end of a restore. The next start would load the stale memory.
            check(virDomainManagedSaveRemove(domain.get(), 0), "remove the spent save image");
        } else {
            check(virDomainCreate(domain.get()), "restore the guest");
        }
    }

    void autostart(const std::string& uuid) override {
        const auto domain = connection_.find(uuid);
        int wanted = 0;
        if (domain) check(virDomainGetAutostart(domain.get(), &wanted), "read a domain's state");
        if (wanted != 0) check(virDomainCreate(domain.get()), "start the guest");
    }

    void add_overlays(const std::string& uuid, const std::vector<NewOverlay>& overlays) override {
        const auto domain = connection_.require(uuid);
        const auto request = xml::overlay_snapshot(virt::live_xml(domain), overlays);
        constexpr unsigned flags =
            VIR_DOMAIN_SNAPSHOT_CREATE_DISK_ONLY | VIR_DOMAIN_SNAPSHOT_CREATE_NO_METADATA |
            VIR_DOMAIN_SNAPSHOT_CREATE_REUSE_EXT | VIR_DOMAIN_SNAPSHOT_CREATE_ATOMIC;
        const virt::SnapshotHandle made(
            virDomainSnapshotCreateXML(domain.get(), request.c_str(), flags));
        if (!made) virt::fail("put the overlay on the disk");
    }

    void start_copy(const DiskRef& disk, const OriginalDisk& original, const Location& to,
                    const CopyOptions& options) override {
        Parameters parameters;
        if (const auto bandwidth = options.bandwidth; bandwidth > 0) {
            parameters.add(VIR_DOMAIN_BLOCK_COPY_BANDWIDTH, bandwidth);
            // QEMU copies a buffer at a time, and its usual 16 MiB would make long bursts.
            parameters.add(VIR_DOMAIN_BLOCK_COPY_BUF_SIZE,
                           std::clamp(std::bit_floor(bandwidth / 4), 256 * kib, 16 * mib));
        }
        unsigned flags = VIR_DOMAIN_BLOCK_COPY_REUSE_EXT | VIR_DOMAIN_BLOCK_COPY_TRANSIENT_JOB;
        if (options.shallow) flags |= VIR_DOMAIN_BLOCK_COPY_SHALLOW;
        if (options.synchronous) flags |= VIR_DOMAIN_BLOCK_COPY_SYNCHRONOUS_WRITES;
        check(virDomainBlockCopy(
                  connection_.require(disk.domain).get(), disk.target.c_str(),
                  xml::copy_destination(original.live, to, options.same_cluster).c_str(),
                  parameters.list(), parameters.count(), flags),
              "start the block copy");
    }

    void set_bandwidth(const DiskRef& disk, std::uint64_t bandwidth) override {
        check(virDomainBlockJobSetSpeed(connection_.require(disk.domain).get(), disk.target.c_str(),
                                        bandwidth, VIR_DOMAIN_BLOCK_JOB_SPEED_BANDWIDTH_BYTES),
              "change the block copy's speed");
    }

    void start_commit(const DiskRef& disk, unsigned node) override {
        commit(disk, node, VIR_DOMAIN_BLOCK_COMMIT_ACTIVE);
    }

    void commit_layer(const DiskRef& disk, unsigned node) override { commit(disk, node, 0); }

    std::optional<std::string> find_layer_commit(const std::string& uuid) override {
        const auto domain = connection_.require(uuid);
        // The XML does not show this kind of job.
        for (const auto& target : xml::layered_disks(virt::live_xml(domain))) {
            const auto job = block_job(domain, target);
            if (job && job->type == VIR_DOMAIN_BLOCK_JOB_TYPE_COMMIT) return target;
        }
        return std::nullopt;
    }

    bool has_domain_job(const std::string& uuid) override {
        virDomainJobInfo info{};
        check(virDomainGetJobInfo(connection_.require(uuid).get(), &info), "read the domain's job");
        return info.type != VIR_DOMAIN_JOB_NONE;
    }

    std::optional<JobProgress> job_progress(const DiskRef& disk) override {
        const auto job = block_job(connection_.require(disk.domain), disk.target);
        if (!job) return std::nullopt;
        return JobProgress{job->cur, job->end,
                           job->type == VIR_DOMAIN_BLOCK_JOB_TYPE_COPY ||
                               job->type == VIR_DOMAIN_BLOCK_JOB_TYPE_ACTIVE_COMMIT};
    }

    void pivot(const DiskRef& disk) override {
        end_job(disk, VIR_DOMAIN_BLOCK_JOB_ABORT_PIVOT, "pivot");
    }
    void abort_job(const DiskRef& disk) override { end_job(disk, 0, "abort the block job"); }

    void set_persistent(const std::string& uuid, bool persistent) override {
        const auto domain = connection_.find(uuid);
        if (!domain || virt::persistent_xml(domain).has_value() == persistent) return;
        if (!persistent) {
            check(virDomainUndefineFlags(domain.get(), VIR_DOMAIN_UNDEFINE_KEEP_NVRAM),
                  "remove the persistent XML");
        } else if (!DomainHandle(virDomainDefineXML(virDomainGetConnect(domain.get()),
                                                    virt::live_xml(domain).c_str()))) {
            virt::fail("write the persistent XML");
        }
    }

    OriginalDisk original_disk(const DiskRef& disk) override {
        const auto domain = connection_.require(disk.domain);
        const auto persistent = virt::persistent_xml(domain);
        return {xml::disk_element(virt::live_xml(domain), disk.target),
                persistent ? xml::disk_element(*persistent, disk.target) : ""};
    }

    void restore_disk(const DiskRef& disk, const OriginalDisk& original,
                      const std::optional<Relocation>& relocation) override {
        const auto domain = connection_.find(disk.domain);
        if (!domain) return;
        std::vector<std::string> paths{xml::source_path(original.live)};
        if (relocation) paths.push_back(relocation->to.image.path());
        // After a switch even unchanged XML is written: libvirt only logs a failure to store it.
        const auto wanted = [&](const std::string& present, const std::string& element) {
            auto restored = xml::restore_source(present, element, paths);
            if (!relocation) return restored;
            const auto base = restored.value_or(present);
            return std::optional(xml::relocate(base, *relocation).value_or(base));
        };
        edit_persistent(disk.domain, domain,
                        [&](const auto& present) { return wanted(present, original.persistent); });
        edit_saved(disk.domain, domain,
                   [&](const auto& present) { return wanted(present, original.live); });
    }

    void repoint(const std::string& uuid, const Relocation& relocation) override {
        const auto domain = connection_.find(uuid);
        if (!domain) return;
        const auto relocated = [&](const auto& present) {
            return xml::relocate(present, relocation);
        };
        edit_persistent(uuid, domain, relocated);
        edit_saved(uuid, domain, relocated);
        if (MoveNames::is_overlay(relocation.from.name)) edit_snapshots(domain, relocated);
    }

private:
    // An edit returns the XML to store, or nothing to leave the XML as it is.
    using Edit = std::function<std::optional<std::string>(const std::string&)>;

    // libvirt stores only whole definitions, so the moves of two disks could undo each other.
    std::mutex& editing(const std::string& uuid) {
        const std::lock_guard lock(mutex_);
        return editing_[uuid];
    }

    void edit_persistent(const std::string& uuid, const DomainHandle& domain, const Edit& edit) {
        const std::lock_guard lock(editing(uuid));
        const auto present = virt::persistent_xml(domain);
        const auto xml = present ? edit(*present) : std::nullopt;
        if (xml &&
            !DomainHandle(virDomainDefineXML(virDomainGetConnect(domain.get()), xml->c_str())))
            virt::fail("write the persistent XML");
    }

    // Returns false if the guest is not saved.
    bool edit_saved(const std::string& uuid, const DomainHandle& domain, const Edit& edit,
                    unsigned flags = 0) {
        const std::lock_guard lock(editing(uuid));
        const auto present = virt::saved_xml(domain);
        if (const auto xml = present ? edit(*present) : std::nullopt) {
            check(virDomainManagedSaveDefineXML(domain.get(), xml->c_str(), flags),
                  "change the managed save image");
        }
        return present.has_value();
    }

    static void edit_snapshots(const DomainHandle& domain, const Edit& edit) {
        for (const auto& snapshot : virt::snapshots_of(domain)) {
            const auto xml = edit(virt::snapshot_xml(snapshot));
            if (!xml) continue;
            unsigned flags = VIR_DOMAIN_SNAPSHOT_CREATE_REDEFINE;
            if (check(virDomainSnapshotIsCurrent(snapshot.get(), 0), "read a domain's snapshot") >
                0)
                flags |= VIR_DOMAIN_SNAPSHOT_CREATE_CURRENT;
            if (!virt::SnapshotHandle(
                    virDomainSnapshotCreateXML(domain.get(), xml->c_str(), flags)))
                virt::fail("change a domain's snapshot");
        }
    }

    void end_job(const DiskRef& disk, unsigned flags, std::string_view action) {
        check(virDomainBlockJobAbort(connection_.require(disk.domain).get(), disk.target.c_str(),
                                     flags),
              action);
    }

    /// With SHALLOW, the commit goes into the image just below that layer.
    void commit(const DiskRef& disk, unsigned node, unsigned flags) {
        check(virDomainBlockCommit(connection_.require(disk.domain).get(), disk.target.c_str(),
                                   nullptr, fmt::format("{}[{}]", disk.target, node).c_str(), 0,
                                   flags | VIR_DOMAIN_BLOCK_COMMIT_SHALLOW),
              "start committing the overlay");
    }

    virt::Connection connection_;
    /// libvirtd serves five calls of a connection at a time, and a guest's resume must not queue.
    virt::Connection inventories_;
    std::mutex mutex_;
    std::map<std::string, std::mutex> editing_;
};

}  // namespace

std::unique_ptr<Hypervisor> open_libvirt(std::string uri) {
    return std::make_unique<Libvirt>(std::move(uri));
}

}  // namespace poolshift
