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
    // A libvirtd that has restarted may give a new run the same id.
    const auto qemu = cutover_.host().find_qemu(present);
    require(!qemu || !record.qemu || qemu->pid == record.qemu->pid, "the guest stopped");
    call(present);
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

void Guest::suspended(const std::function<void()>& work) {
    const auto& host = cutover_.host();
    resume_if_suspended();
    if (domain().state != DomainState::running) {
        state_ = State::suspended;
        last_call_ = Time::max();
        return work();
    }
    cutover_.record().suspended_at = host.clock.now();
    cutover_.save();

    const auto budget = max_pause() - std::min(call_time, max_pause() / 2);
    std::shared_ptr<void> watchdog;
    try {
        cutover_.effect("suspend", [&] {
            auto start = host.clock.now();
            since_ = start;
            state_ = State::free;
            host.hypervisor.suspend(cutover_.record().domain());
            // It returns once the guest's own writes have drained. On a cluster where that alone
            // takes the whole time, suspending again would only repeat the pause.
            if (host.clock.now() - start > budget / 2 && ++slow_flushes_ >= most_slow_flushes)
                start = host.clock.now();
            state_ = State::suspended;
            last_call_ = start + budget;
            watchdog = host.set_alarm(start + max_pause() - std::min(resume_time, max_pause() / 4),
                                      [this] { return resume_by_watchdog(); });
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
    } catch (const Error&) {
        return false;
    }
}

void Guest::resume() {
    try {
        cutover_.host().hypervisor.resume(cutover_.record().domain());
    } catch (const Error&) {
        // Someone else may have been first.
        if (any_run().state != DomainState::running) throw;
    }
    note_resumed();
}

void Guest::note_resumed() {
    if (const auto since = suspended_since())
        longest_ = std::max<Millis>(longest_, cutover_.host().clock.now() - *since);
    since_ = Time();
}

void Guest::resume_if_suspended() {
    auto& record = cutover_.record();
    if (!record.suspended_at) return;
    if (suspended_since()) {
        cutover_.host().hypervisor.await_earlier_calls(record.disks.at(0).request.disk);
        const auto domain = any_run();
        // One that someone saved while it was suspended is made to come back running.
        const bool saved_by_another =
            !domain.active() && is_saved(domain) && record.phase != Phase::restarting;
        if (domain.state == DomainState::paused || saved_by_another) {
            cutover_.effect("resume", [&] { resume(); });
        } else if (!domain.active()) {
            // It is yet to be restored, or libvirt may only have lost it, and find it again.
            return;
        }
        note_resumed();
    }
    record.suspended_at.reset();
    for (auto& disk : record.disks)
        disk.status.pause_ms = std::max<Millis>(disk.status.pause_ms, longest_);
    cutover_.try_to_save();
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
