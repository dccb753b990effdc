#include "agents/host/level1/forward.hpp"

#include <fmt/core.h>

#include "poolshift/support/units.hpp"

namespace poolshift::agent::level1 {
namespace {

/// Kept back from the pause budget for the pivot, or for backing out.
constexpr Millis ending_time{300};
constexpr Millis drain_time = std::chrono::seconds(10);
constexpr Millis paused_poll{2};
constexpr Millis running_poll{100};

void require(bool holds, const char* what_changed) {
    if (!holds) throw Error(code::changed, fmt::format("{} during the cutover", what_changed));
}

class Forward {
public:
    explicit Forward(Cutover& cutover)
        : cutover_(cutover),
          record_(cutover.record()),
          request_(cutover.request()),
          hypervisor_(cutover.host().hypervisor),
          clock_(cutover.host().clock) {}

    /// The overlay is there because libvirt can switch to a filled image only by a shallow block
    /// copy. It also keeps the source still if someone resumes the guest.
    void precopy() {
        start();
        // Before the overlay: while one can hold writes, nobody can open the source by name.
        cutover_.effect("fence", [&] { cutover_.fence(); });
        suspend();
        const auto budget =
            request_.max_pause_ms - std::min(ending_time, request_.max_pause_ms / 2);
        const auto deadline = record_.resume_owed ? clock_.now() + budget : Time::max();
        cutover_.effect("add-overlay", [&] {
            hypervisor_.add_overlays(request_.disk.domain,
                                     {{request_.disk.target, {cutover_.overlay()}}});
        });
        recheck_source();
        cutover_.effect("copy-last-diff", [&] { copy_last_diff(deadline); });
        cutover_.effect("publish", [&] { cutover_.publish(); });
        start_copy(CopyDepth::top_only, 0);
        await_drained();
        commit();
    }

    void mirror() {
        start();
        // libvirt keeps the name that the job starts with, so the destination must have its final
        // one for that moment. The guard covers it, and QEMU holds the image by id afterwards.
        // Some QEMUs lose a write that is made while a job starts, hence the suspension.
        suspend();
        cutover_.effect("publish", [&] { cutover_.publish(); });
        start_copy(CopyDepth::whole, request_.bandwidth);
        resume();
        cutover_.effect("unpublish", [&] { cutover_.unpublish(); });
        await_ready();

        // Before the comparison: QEMU would not mirror what another client wrote after it.
        record_.fencing = true;
        cutover_.save();
        cutover_.effect("fence", [&] { cutover_.fence(); });
        recheck_source();
        compare_mirror();

        record_.original.persistent = hypervisor_.original_disk(request_.disk).persistent;
        suspend();
        await_drained();
        recheck_source();
        recheck_destination(1);
        cutover_.effect("publish", [&] { cutover_.publish(); });
        commit();
    }

    bool wrote_destination() const { return wrote_ || cutover_.progress().destination_involved; }

private:
    Storage& storage() { return cutover_.storage(); }

    void check_wanted() const {
        if (cutover_.abandoned()) throw Error(code::interrupted, "the cutover was called off");
    }

    Domain guest() {
        auto domain = hypervisor_.domain(request_.disk.domain).value_or(Domain{});
        require(domain.active() && (!record_.started || domain.run == record_.run),
                "the guest stopped");
        return domain;
    }

    Disk live_disk(const Domain& domain) const {
        const auto* disk = domain.disk(Definition::live, request_.disk.target);
        require(disk != nullptr, "the disk was detached");
        return *disk;
    }

    void start() {
        check_wanted();
        hypervisor_.await_earlier_calls(request_.disk);
        const auto domain = guest();
        const auto disk = live_disk(domain);
        require(cutover_.side_of(disk.source) == Side::source && disk.backing.empty(),
                "the disk was given another image");
        require(!disk.job, "a block job was started");
        if (disk.unflushed && request_.method == Method::precopy) {
            throw Error(
                code::unflushed_cache,
                "the disk has cache='unsafe', so QEMU would not flush it before the switch");
        }
        recheck_source();
        recheck_destination(0);
        record_.run = domain.run;
        record_.original = hypervisor_.original_disk(request_.disk);
        // A mirror leaves the persistent XML alone until its pivot, which may be hours away.
        if (request_.method == Method::mirror) record_.original.persistent.clear();
        const auto* defined = domain.disk(Definition::persistent, request_.disk.target);
        record_.pivot_may_not_show = defined == nullptr ||
                                     defined->source.path != disk.source.path ||
                                     defined->source.monitors != disk.source.monitors;
        record_.fencing = request_.method == Method::precopy;
        record_.started = true;
        record_.status.destination_written = true;
        cutover_.effect("save-intent", [&] { cutover_.save(); });
    }

    bool unchanged(const ImageRef& image, const std::string& expected) {
        const auto info = storage().inspect(image);
        return info && fingerprint(*info, cutover_.names()) == expected;
    }

    void recheck_source() {
        require(storage().watchers(request_.source) == std::vector{request_.watcher},
                "the source's watchers changed");
        require(unchanged(request_.source, request_.source_fingerprint),
                "the source's size, snapshots or settings changed");
    }

    void recheck_destination(std::size_t watchers) {
        require(storage().watchers(request_.destination).size() == watchers,
                "the destination's watchers changed");
        require(unchanged(request_.destination, request_.destination_fingerprint),
                "the destination changed");
    }

    void suspend() {
        check_wanted();
        if (guest().state != DomainState::running) return;
        record_.resume_owed = true;
        record_.suspended_at = clock_.now();
        cutover_.save();
        record_.suspended_at = clock_.now();
        cutover_.effect("suspend", [&] { hypervisor_.suspend(request_.disk.domain); });
    }

    void resume() {
        if (!record_.resume_owed) return;
        if (guest().state == DomainState::paused)
            cutover_.effect("resume", [&] { hypervisor_.resume(request_.disk.domain); });
        cutover_.note_released();
        cutover_.save();
    }

    void copy_last_diff(Time deadline) {
        const auto in_time = [&](const PassProgress& progress) {
            cutover_.report(progress.bytes_written, std::nullopt);
            check_wanted();
            if (clock_.now() <= deadline) return;
            throw Error(code::over_budget,
                        fmt::format("the last diff did not fit into a pause of {}",
                                    format_duration(request_.max_pause_ms)),
                        "Move again with a larger --max-pause.");
        };
        in_time({});
        wrote_ = true;
        record_.status.seal = storage().copy(cutover_.last_diff(), in_time);
    }

    void start_copy(CopyDepth depth, std::uint64_t bandwidth) {
        cutover_.effect("start-copy", [&] {
            hypervisor_.start_copy(request_.disk, record_.original, request_.relocation.to, depth,
                                   bandwidth);
        });
    }

    /// Only libvirt's word counts: equal counters are not "ready", and a job that has vanished
    /// has not succeeded.
    bool job_ready() {
        check_wanted();
        const auto job = live_disk(guest()).job;
        require(job.has_value(), "the block copy failed or was aborted");
        return job && job->ready;
    }

    void await_ready() {
        auto bandwidth = request_.bandwidth;
        for (bool ready = false; !ready;) {
            ready = job_ready();
            if (const auto wanted = cutover_.bandwidth(); wanted != bandwidth)
                hypervisor_.set_bandwidth(request_.disk, bandwidth = wanted);
            cutover_.report(hypervisor_.job_progress(request_.disk).value_or(JobProgress{}).done,
                            std::nullopt);
            if (!ready) clock_.sleep(running_poll);
        }
    }

    void await_drained() {
        const auto drained = [&] {
            if (!job_ready()) return false;
            const auto progress = hypervisor_.job_progress(request_.disk);
            return progress && progress->done == progress->total;
        };
        for (const auto deadline = clock_.now() + drain_time; !drained();
             clock_.sleep(paused_poll)) {
            if (clock_.now() > deadline)
                throw Error(code::over_budget, "the block copy did not catch up with the guest");
        }
    }

    void compare_mirror() {
        const auto name = cutover_.names().mirror_snapshot(request_.attempt);
        Comparison comparison{.source = request_.source,
                              .destination = request_.destination,
                              .exhaustive = request_.exhaustive};
        suspend();
        await_drained();
        cutover_.effect("snapshot-both", [&] {
            comparison.source_snapshot =
                storage().create_snapshot(request_.source, name, StaleLock::leave);
            comparison.destination_snapshot =
                storage().create_snapshot(request_.destination, name, StaleLock::leave);
        });
        require(guest().state == DomainState::paused && job_ready(), "the guest was resumed");
        resume();
        auto polled = clock_.now();
        cutover_.effect("compare-mirror", [&] {
            require_identical(storage(), comparison, "the disk",
                              [&](const PassProgress& /*progress*/) {
                                  // A guest that stops must soon have its source back.
                                  if (clock_.now() - polled < running_poll) return;
                                  polled = clock_.now();
                                  job_ready();
                                  cutover_.report(record_.status.bytes_written, std::nullopt);
                              });
        });
        record_.status.seal = name;
    }

    void commit() {
        check_wanted();
        // If the save fails, it may still have happened. No pivot was asked for, so we back out.
        record_.status.committed = true;
        try {
            cutover_.effect("commit", [&] { cutover_.save(); });
        } catch (const Error&) {
            record_.backing_out = true;
            throw;
        }
    }

    Cutover& cutover_;
    CutoverRecord& record_;
    const CutoverRequest& request_;
    Hypervisor& hypervisor_;
    Clock& clock_;
    bool wrote_ = false;
};

}  // namespace

void go_forward(Cutover& cutover) {
    auto& status = cutover.record().status;
    cutover.progress() = {.recovered = false, .destination_involved = false};
    Forward steps(cutover);
    try {
        cutover.request().method == Method::precopy ? steps.precopy() : steps.mirror();
        return;
    } catch (const std::exception& exception) {
        const auto error = as_error(exception);
        status.problem = error.problem();
        if (error.outcome() == Outcome::unknown) cutover.drop_storage();
    }
    status.destination_written = steps.wrote_destination();
    log::warning(log::job(cutover.request().move), "backing out: " + status.problem->message);
}

}  // namespace poolshift::agent::level1
