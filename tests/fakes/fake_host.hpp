#pragma once

#include <optional>

#include "poolshift/model/hypervisor.hpp"
#include "tests/fakes/fake_ceph.hpp"

namespace poolshift::testing {

/// One persistent domain with one disk. What QEMU has open and what libvirt believes are kept
/// apart, because a libvirtd that dies in a call leaves them different.
class FakeHost : public Hypervisor {
public:
    FakeHost(FakeCeph& ceph, const ImageSpec& image);

    // What the guest, an operator and bad luck do.

    /// False if the XML's images cannot be opened.
    bool start(bool paused);
    void kill_qemu(Millis watch_lingers);
    void write(std::size_t block, int value);
    void abort_any_job();
    /// What the guest reads, or would read after a start. Nothing if it could not start.
    std::optional<Blocks> content();
    bool alive() const { return qemu_.has_value(); }
    bool libvirtd_up() const { return ceph_.world.now() >= down_until; }
    Domain describe() const;

    bool paused = false;
    /// libvirtd cannot load the domain's status, and reports it as shut off.
    bool lost = false;
    /// A pivot silently leaves the persistent XML as it is.
    bool skips_persistent = false;
    IoLimits limits{};
    Time down_until{};
    /// Asked in the middle of each call that changes QEMU: does libvirtd die now?
    std::function<bool()> dies = [] { return false; };
    std::function<bool()> loses_domain = [] { return false; };
    std::function<bool(const std::string& path)> guard_refuses = [](const std::string&) {
        return false;
    };

    std::vector<Domain> domains() override;
    std::optional<Domain> domain(const std::string& uuid) override;
    void await_earlier_calls(const DiskRef& disk) override;
    DiskSource ask_qemu(const DiskRef& disk) override;
    void close_strays(const DiskRef& disk, const std::vector<std::string>& paths) override;
    std::optional<std::string> secret(const Credentials& credentials) override;
    void suspend(const std::string& uuid) override;
    void resume(const std::string& uuid) override;
    void save(const std::string& uuid) override;
    void restore(const std::string& uuid) override;
    void set_limits(const DiskRef& disk, const IoLimits& wanted) override;
    void add_overlay(const DiskRef& disk, const ImageSpec& overlay) override;
    void start_copy(const DiskRef& disk, const OriginalDisk& original, const Location& to,
                    CopyDepth depth, std::uint64_t bandwidth) override;
    void set_bandwidth(const DiskRef& /*disk*/, std::uint64_t /*bandwidth*/) override {}
    std::uint64_t libvirt_version() override { return 0; }
    void start_commit(const DiskRef& disk) override;
    std::optional<JobProgress> job_progress(const DiskRef& disk) override;
    void pivot(const DiskRef& disk) override;
    void abort_job(const DiskRef& disk) override;
    OriginalDisk original_disk(const DiskRef& disk) override;
    void restore_disk(const DiskRef& disk, const OriginalDisk& original,
                      const std::optional<Relocation>& relocation) override;
    void repoint(const std::string& uuid, const Relocation& relocation) override;

private:
    /// Paths, the top first.
    using Chain = std::vector<std::string>;

    struct Node {
        std::string path;
        std::string id;
    };

    struct Qemu {
        std::vector<Node> chain{};
        /// The target of a block job.
        std::optional<Node> mirror{};
        /// Every image that it has open, in use or not.
        std::vector<std::string> open{};
    };

    void call(std::string_view what);
    Qemu& running(std::string_view what);
    void die_maybe();
    void die_as_job_ends();
    Node open(const std::string& path);
    void close_unused();
    Blocks read(const std::vector<Node>& chain);
    std::string address() const { return "qemu-" + std::to_string(run_); }

    FakeCeph& ceph_;
    std::optional<Qemu> qemu_;
    int run_ = 0;
    Chain live_;
    Chain persistent_;
    Chain saved_;
    std::optional<BlockJob> job_;
};

}  // namespace poolshift::testing
