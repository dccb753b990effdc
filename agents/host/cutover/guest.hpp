#pragma once

#include <atomic>
#include <functional>

#include "agents/host/cutover/record.hpp"

namespace poolshift::agent {

class Cutover;

/// The domain of a cutover, and its suspensions.
///
/// The guest may run in every phase, so a suspension can be ended at any moment. A watchdog does
/// that before `--max-pause` has passed, and needs only libvirt. The host's `Resumer` does it if
/// this process cannot.
class Guest {
public:
    explicit Guest(Cutover& cutover);

    /// As libvirt has it now. An empty one if libvirt has none.
    Domain any_run() const;
    /// Throws unless it is still the run that the cutover began on.
    Domain domain();
    /// The same, for a call that must not reach a later run however long it is held up.
    void on_this_run(const std::function<void(const Domain&)>& call);

    /// Runs `work` with the guest suspended and its disks flushed, until the time is up.
    void suspended(const std::function<void()>& work);
    /// Within `work`: makes a call that the watchdog cannot come before. Throws `over-budget`
    /// instead if the suspension has ended, or too little of it is left.
    void while_suspended(const std::function<void(const Domain&)>& call);
    /// Within `work`: throws `over-budget` unless the suspension still holds.
    void require_suspended() {
        while_suspended([](const Domain& /*domain*/) {});
    }
    /// Has QEMU flush the guest's disks, which it does as it suspends the guest.
    void flush() {
        suspended([] {});
    }
    Millis max_pause() const;
    /// For backing out, which must end somehow: lets suspensions grow if they keep overrunning.
    void relax_limit() { relaxed_ = true; }
    /// Ends a suspension that a failure or a crash has left.
    void resume_if_suspended();
    /// Saves the guest. That counts as a suspension until `restore`.
    void save();
    void restore();

    /// For any thread.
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
    /// The epoch while it is not suspended.
    std::atomic<Time> since_;
    std::atomic<Millis> longest_{};
    /// Held during a suspension, so that its resume cannot reach a later run.
    std::shared_ptr<void> no_start_;
    Time last_call_{};
    int slow_flushes_ = 0;
    bool relaxed_ = false;
    int relaxed_overruns_ = 0;
};

}  // namespace poolshift::agent
