#pragma once

#include <optional>

#include "agents/host/host.hpp"
#include "tests/fakes/fake_ceph.hpp"

namespace poolshift::testing {

/// One persistent domain. What QEMU has open and what libvirt believes are kept
/// apart, because a libvirtd that dies in a call leaves them different.
class FakeHost : public Hypervisor {
public:
    FakeHost(FakeCeph& ceph, const std::vector<ImageSpec>& images, std::string name = "");

    // What the guest, an operator and bad luck do.

    /// False if the XML's images cannot be opened.
    bool start(bool paused);
    /// With no lingering watch it is a clean exit, which flushes and unlocks.
    void kill_qemu(Millis watch_lingers);
    void write(std::size_t disk, std::size_t block, int value);
    void abort_any_job(std::size_t disk);
    /// A backup's external snapshot, and its commit. Each is false if libvirt refuses it.
    bool cover(std::size_t disk);
    bool uncover(std::size_t disk);
    /// The snapshot's image, if the disk has one.
    static ImageSpec cover_of(std::size_t disk);
    /// A backup in pull mode: a job on the domain, and one on each disk that no XML shows.
    bool begin_backup();
    /// What the guest reads, or would read after a start. Nothing if it could not start.
    std::optional<Blocks> content(std::size_t disk);
    bool alive() const { return alive_; }
    int pid() const { return run_; }
    std::string address() const { return name_ + "qemu-" + std::to_string(run_); }
    bool libvirtd_up() const { return ceph_.world.now() >= down_until; }
    Domain describe() const;

    bool paused = false;
    bool read_only = false;
    bool backing_up = false;
    /// Until then, someone commits a layer of a local disk.
    Time layer_commit_until{};
    /// libvirtd cannot load the domain's status, and reports it as shut off.
    bool lost = false;
    /// A pivot silently leaves the persistent XML as it is.
    bool skips_persistent = false;
    /// There is no room for the guest's memory.
    bool saves_fail = false;
    /// The step that the world is told of is one of libvirt's.
    bool in_call = false;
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
    void end_forgotten_jobs(const DiskRef& disk) override;
    void close_unused_images(const DiskRef& disk, const std::vector<std::string>& paths) override;
    std::optional<std::string> secret(const Credentials& credentials) override;
    void suspend(const std::string& uuid) override;
    void resume(const std::string& uuid) override;
    void save(const std::string& uuid) override;
    void restore(const std::string& uuid) override;
    void autostart(const std::string& /*uuid*/) override {}
    void add_overlays(const std::string& uuid, const std::vector<NewOverlay>& overlays) override;
    void start_copy(const DiskRef& disk, const OriginalDisk& original, const Location& to,
                    const CopyOptions& options) override;
    void set_bandwidth(const DiskRef& /*disk*/, std::uint64_t /*bandwidth*/) override {}
    std::uint64_t libvirt_version() override { return 0; }
    std::uint64_t session() override {
        return std::uint64_t(down_until.time_since_epoch().count());
    }
    void start_commit(const DiskRef& disk, unsigned node) override;
    void commit_layer(const DiskRef& disk, unsigned node) override;
    std::optional<std::string> find_layer_commit(const std::string& uuid) override;
    bool has_domain_job(const std::string& uuid) override;
    std::optional<JobProgress> job_progress(const DiskRef& disk) override;
    void pivot(const DiskRef& disk) override;
    void abort_job(const DiskRef& disk) override;
    void set_persistent(const std::string& /*uuid*/, bool /*persistent*/) override {
        throw std::logic_error("the domain is not transient");
    }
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
        unsigned number = 0;
        /// An image that QEMU opens a second time gets a connection with an address of its own.
        std::string address{};
    };

    /// What QEMU has of one disk.
    struct Opened {
        std::vector<Node> chain{};
        /// The target of a block job, and what it would hold if QEMU died now.
        std::optional<Node> mirror{};
        Blocks flushed{};
        bool synchronous = false;
        /// Every image, in use or not.
        std::vector<Node> images{};
    };

    struct Drive {
        std::string target;
        Chain persistent;
        Chain live{};
        Chain saved{};
        std::optional<BlockJob> job{};
        Opened qemu{};
        /// By path, as libvirt has numbered the layers of `live`.
        std::map<std::string, unsigned> nodes{};
    };

    void call(std::string_view what);
    void require_running(std::string_view what);
    Drive& drive(const std::string& target);
    Drive& running(const DiskRef& disk, std::string_view what);
    void die_maybe();
    void die_as_job_ends();
    Node open(Drive& drive, const std::string& path);
    void close_unused(Drive& drive);
    void catch_up(Drive& drive);
    void flush(Drive& drive);
    void take_out(Drive& drive, std::size_t layer);
    bool is_known(const Drive& drive) const;
    void repoint_drives(const Relocation& relocation);
    Blocks read(const std::vector<Node>& chain);
    bool saved() const { return !drives_.front().saved.empty(); }

    FakeCeph& ceph_;
    /// Stands before its domain's and its QEMU's names.
    std::string name_;
    std::vector<Drive> drives_;
    bool alive_ = false;
    int run_ = 0;
    unsigned nodes_ = 0;
};

/// It acts only when it is given a turn.
class FakeResumer : public agent::Resumer {
public:
    explicit FakeResumer(FakeHost& host) : host_(host) {}

    void arm(const DiskRef& /*disk*/, int run, Time deadline) override {
        run_ = run;
        deadline_ = deadline;
        resumed_ = false;
    }
    void note_resumed(const std::string& /*uuid*/) override {
        deadline_ = Time::max();
        resumed_ = true;
    }
    void disarm(const std::string& /*uuid*/) override { arm({}, 0, Time::max()); }
    bool has_resumed(const std::string& /*uuid*/, Time /*since*/) override { return resumed_; }
    void watch_name(const std::string& /*uuid*/, const ImageRef& source, Time deadline,
                    Time latest) override {
        names_.insert(source);
        name_deadline_ = deadline;
        name_latest_ = latest;
    }
    void leave_name(const std::string& /*uuid*/) override { names_.clear(); }

    void note_agents_death() {
        if (deadline_ != Time::max()) deadline_ = {};
        agent_died_ = true;
    }
    void take_turn(Time now) {
        const bool due = now >= deadline_ && host_.libvirtd_up();
        if (std::exchange(agent_died_, false)) {
            for (const auto& source : std::exchange(names_, {})) withdraw(source);
        } else if (!names_.empty() && name_deadline_ != Time::max() &&
                   (due || now >= name_latest_ || (now >= name_deadline_ && !host_.paused))) {
            name_deadline_ = Time::max();
            for (const auto& source : std::set(names_)) withdraw(source);
        }
        if (!due) return;
        deadline_ = Time::max();
        resumed_ = host_.alive() && !host_.lost && host_.pid() == run_;
        if (resumed_) host_.paused = false;
    }

    std::function<void(const ImageRef&)> withdraw = [](const ImageRef&) {};

private:
    FakeHost& host_;
    std::set<ImageRef> names_;
    Time name_deadline_{};
    Time name_latest_{};
    bool agent_died_ = false;
    int run_ = 0;
    Time deadline_ = Time::max();
    bool resumed_ = false;
};

}  // namespace poolshift::testing
