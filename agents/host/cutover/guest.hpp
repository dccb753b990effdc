#pragma once

#include <atomic>
#include <functional>

#include "agents/host/cutover/record.hpp"

namespace poolshift::agent {

class Cutover;

/// Watches and suspends the domain of a cutover. A run of a domain is one QEMU's lifetime.
///
/// The guest may run in every phase, so a suspension can be ended at any moment. A watchdog does
/// that before `--max-pause` has passed, and needs only libvirt. The host's `Resumer` does it if
/// this process cannot.
class Guest {
public:
    explicit Guest(Cutover& cutover);

    /// Returns the domain as libvirt has it now, or an empty domain if libvirt has none.
    Domain any_run() const;
    /// Returns the domain. Throws unless it is still in the run that the cutover began on.
    Domain domain();
    /// Passes `domain()` to `call`, and refuses starts meanwhile, so the call reaches no later run.
    void on_this_run(const std::function<void(const Domain&)>& call);

    /// Throws `block-job` while a commit between two backing images runs on any disk. That job ends
    /// by itself, and QEMU aborts if it does so within the flush of a suspension.
    void require_no_layer_commit() const;
    /// Runs `work` with the guest suspended and its disks flushed, until the time is up.
    void suspended(const std::function<void()>& work);
    /// Makes a call from within `work`, and keeps the watchdog from resuming the guest during it.
    /// Throws `over-budget` instead if the suspension has ended, or too little of it is left.
    void while_suspended(const std::function<void(const Domain&)>& call);
    /// Throws `over-budget` unless the suspension still holds. Call it from within `work`.
    void require_suspended() {
        while_suspended([](const Domain& /*domain*/) {});
    }
    /// Has QEMU flush the guest's disks, which it does as it suspends the guest.
    void flush() {
        suspended([] {});
    }
    Millis max_pause() const;
    /// Lets suspensions grow if they keep overrunning, since backing out must end somehow.
    void relax_limit() { relaxed_ = true; }
    /// Ends a suspension that a failure or a crash has left.
    void resume_if_suspended();
    /// Saves the guest. That counts as a suspension until `restore`.
    void save();
    void restore();

    /// Any thread may call this.
    std::optional<Time> suspended_since() const;

private:
    enum class State { free, suspended, in_call, resuming };

    bool change(State from, State to);
    bool is_this_run(const Domain& domain) const;
    void suspend(const Domain& domain, Millis budget, std::shared_ptr<void>& watchdog);
    bool resume_by_watchdog();
    void resume();
    void note_resumed();

    Cutover& cutover_;
    std::atomic<State> state_ = State::free;
    /// This is `Time()` while the agent does not have the guest suspended.
    std::atomic<Time> since_;
    std::atomic<Millis> longest_{};
    /// Refuses the guest's starts during a suspension, so that the resume cannot reach a later run.
    std::shared_ptr<void> no_start_;
    Time last_call_{};
    int slow_flushes_ = 0;
    bool relaxed_ = false;
    int relaxed_overruns_ = 0;
};

}  // namespace poolshift::agent
