#include "agents/host/cutover/guest.hpp"

#include <fmt/core.h>

#include "agents/host/cutover/cutover.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::agent {
namespace {

/// A call to libvirt cannot be cut short, so none begins in the last part of a suspension.
constexpr Millis call_time{300};
constexpr Millis resume_time{50};
constexpr int most_slow_flushes = 3;
constexpr int overruns_per_doubling = 10;
constexpr int most_doublings = 5;

bool is_saved(const Domain& domain) {
    return std::ranges::count(domain.disks, Definition::saved, &Disk::definition) > 0;
}

}  // namespace

Guest::Guest(Cutover& cutover)
    : cutover_(cutover), since_(cutover.record().suspended_at.value_or(Time())) {}

Domain Guest::any_run() const {
    return cutover_.host().hypervisor.domain(cutover_.record().domain()).value_or(Domain{});
}

Domain Guest::domain() {
    const auto& record = cutover_.record();
    auto domain = any_run();
    require(domain.active() && domain.run == record.run.value_or(domain.run), "the guest stopped");
    return domain;
}

void Guest::on_this_run(const std::function<void(const Domain&)>& call) {
    const auto& record = cutover_.record();
    const auto under_way = cutover_.host().calls.add(record.domain());
    const auto present = domain();
    require(is_this_run(present), "the guest stopped");
    call(present);
}

bool Guest::is_this_run(const Domain& domain) const {
    const auto& record = cutover_.record();
    // A libvirtd that has restarted may give a new run the same id.
    const auto qemu = cutover_.host().find_qemu(domain);
    return domain.run == record.run && (!qemu || !record.qemu || qemu->pid == record.qemu->pid);
}

bool Guest::change(State from, State to) { return state_.compare_exchange_strong(from, to); }

Millis Guest::max_pause() const {
    auto shortest = Millis::max();
    for (const auto& disk : cutover_.record().disks)
        shortest = std::min(shortest, disk.request.max_pause_ms);
    return shortest * (1 << std::min(relaxed_overruns_ / overruns_per_doubling, most_doublings));
}

std::optional<Time> Guest::suspended_since() const {
    const Time since = since_;
    return since == Time() ? std::nullopt : std::optional(since);
}

void Guest::require_no_layer_commit() const {
    const auto disk = cutover_.host().hypervisor.find_layer_commit(cutover_.record().domain());
    if (!disk) return;
    throw Error(code::block_job,
                fmt::format("a commit between the backing images of {} has yet to end", *disk),
                "The move goes on when that has ended. `virsh blockjob` shows it.");
}

void Guest::suspend(const Domain& domain, Millis budget, std::shared_ptr<void>& watchdog) {
    const auto& host = cutover_.host();
    const auto& disk = cutover_.record().disks.at(0).request.disk;
    auto start = host.clock.now();
    host.resumer.arm(disk, domain.run, start + max_pause());
    no_start_ = host.calls.add(domain.uuid);
    since_ = start;
    state_ = State::free;
    host.hypervisor.suspend(domain.uuid);
    // That call returns once the guest's writes have drained. If draining keeps taking most of the
    // budget, another try would only repeat the pause, so the time is counted from here.
    if (host.clock.now() - start > budget / 2 && ++slow_flushes_ >= most_slow_flushes)
        start = host.clock.now();
    // The resumer is armed again, since anything it did before the suspension does not count.
    host.resumer.arm(disk, domain.run, start + max_pause());
    state_ = State::suspended;
    last_call_ = start + budget;
    watchdog = host.set_alarm(start + max_pause() - std::min(resume_time, max_pause() / 4),
                              [this] { return resume_by_watchdog(); });
}

void Guest::suspended(const std::function<void()>& work) {
    resume_if_suspended();
    const auto found = domain();
    if (found.state != DomainState::running) {
        state_ = State::suspended;
        last_call_ = Time::max();
        return work();
    }
    for (auto& disk : cutover_.disks()) disk.require_target_answers(found);
    const auto now = cutover_.host().clock.now();
    cutover_.record().suspended_at = now;
    // The resumer is armed before the save. If the agent dies now, it notes that the guest runs.
    cutover_.host().resumer.arm(cutover_.record().disks.at(0).request.disk, found.run,
                                now + max_pause());
    cutover_.save();

    const auto budget = max_pause() - std::min(call_time, max_pause() / 2);
    std::shared_ptr<void> watchdog;
    try {
        cutover_.effect("suspend", [&] {
            require_no_layer_commit();
            on_this_run([&](const Domain& domain) {
                // The guest's owner may have paused it since the check above.
                if (domain.state == DomainState::running) return suspend(domain, budget, watchdog);
                throw Error(code::busy, "someone else has just paused the guest");
            });
        });
        work();
    } catch (const std::exception&) {
        watchdog.reset();
        resume_if_suspended();
        throw;
    }
    watchdog.reset();
    if (suspended_since()) cutover_.effect("resume", [&] { resume(); });
    resume_if_suspended();
}

void Guest::while_suspended(const std::function<void(const Domain&)>& call) {
    on_this_run([&](const Domain& domain) {
        if (domain.state == DomainState::running || cutover_.host().clock.now() > last_call_ ||
            !change(State::suspended, State::in_call)) {
            if (relaxed_) ++relaxed_overruns_;
            throw Error(
                code::over_budget,
                fmt::format("a step did not fit into a pause of {}", format_duration(max_pause())),
                "Check `ceph status` and the host's load, or move with a larger --max-pause.");
        }
        const auto leave = [](Guest* guest) { guest->state_ = State::suspended; };
        const std::unique_ptr<Guest, decltype(leave)> in_call(this);
        call(domain);
    });
}

bool Guest::resume_by_watchdog() {
    if (!change(State::suspended, State::resuming) && state_ != State::resuming) return false;
    try {
        resume();
        return true;
    } catch (const Error& error) {
        if (error.code() == code::unreachable) return false;
    }
    try {
        if (any_run().active()) return false;
    } catch (const Error&) {
        return false;
    }
    // There is nothing to resume, and the guest may start again however stuck its cutover is.
    no_start_.reset();
    return true;
}

void Guest::resume() {
    const auto& uuid = cutover_.record().domain();
    try {
        if (!cutover_.host().resumer.has_resumed(uuid, since_))
            cutover_.host().hypervisor.resume(uuid);
    } catch (const Error&) {
        // Someone else may have resumed the guest first.
        if (any_run().state != DomainState::running) throw;
    }
    note_resumed();
}

void Guest::note_resumed() {
    if (const auto since = suspended_since())
        longest_ = std::max<Millis>(longest_, cutover_.host().clock.now() - *since);
    since_ = Time();
    no_start_.reset();
    cutover_.host().resumer.note_resumed(cutover_.record().domain());
}

void Guest::resume_if_suspended() {
    auto& record = cutover_.record();
    if (!record.suspended_at) return;
    if (suspended_since()) {
        const auto& host = cutover_.host();
        no_start_.reset();
        host.hypervisor.await_earlier_calls(record.disks.at(0).request.disk);
        auto domain = any_run();
        // Only a paused guest's start is held up, since a stopped one must be able to start.
        std::shared_ptr<void> under_way;
        if (domain.state == DomainState::paused) {
            under_way = host.calls.add(record.domain());
            domain = any_run();
        }
        const bool restarting = record.phase == Phase::restarting;
        const bool ours = restarting || is_this_run(domain);
        // A guest that someone saved during the suspension is made to come back running.
        const bool saved_by_another = !domain.active() && is_saved(domain) && !restarting;
        if ((domain.state == DomainState::paused && ours) || saved_by_another) {
            cutover_.effect("resume", [&] { resume(); });
        } else if (!domain.active()) {
            // The guest is yet to be restored, or libvirt has lost it and may find it again.
            return;
        }
        note_resumed();
    }
    record.suspended_at.reset();
    for (auto& disk : record.disks)
        disk.status.pause_ms = std::max<Millis>(disk.status.pause_ms, longest_);
    cutover_.try_to_save();
    cutover_.host().resumer.disarm(record.domain());
}

void Guest::save() {
    auto& record = cutover_.record();
    if (domain().state == DomainState::running)
        since_ = *(record.suspended_at = cutover_.host().clock.now());
    cutover_.enter(Phase::restarting);
    cutover_.effect("save-guest", [&] {
        on_this_run([&](const Domain& domain) { cutover_.host().hypervisor.save(domain.uuid); });
    });
}

void Guest::restore() {
    const auto& record = cutover_.record();
    auto& hypervisor = cutover_.host().hypervisor;
    hypervisor.await_earlier_calls(record.disks.at(0).request.disk);
    if (is_saved(any_run()))
        cutover_.effect("restore-guest", [&] { hypervisor.restore(record.domain()); });
    resume_if_suspended();
}

}  // namespace poolshift::agent
