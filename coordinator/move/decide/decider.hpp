#pragma once

// The parts of the state machine share these helpers.

#include <optional>

#include "coordinator/move/decide/decide.hpp"
#include "coordinator/move/plan/placement.hpp"

namespace poolshift {

/// Builds one decision. `record` is a copy, which becomes the decision's record.
struct Decider {
    MoveRecord record;
    const MoveView& view;
    MoveContext context;

    Decision act(Action action, Snapshot snapshot = {}, StaleLock lock = StaleLock::leave) const;
    Decision go(MoveState state);
    /// Waits, or halts the move if it has waited too long.
    Decision wait(Problem why);
    Decision halt(Problem why);
    Decision back_out(Problem why);
    /// Ends a job that has nothing to clear up.
    Decision fail(Problem why);
    Decision park();
    bool waited(Millis duration) const;

    /// The caller must have checked that these parts of the view and the record are there.
    const ImageInfo& source() const;
    const ImageInfo& destination() const;
    const std::vector<HostReport>& hosts() const;
    Attempt& attempt();

    Placement placement() const;
    /// An image's lock may be taken from a dead owner only if no guest can be that owner.
    StaleLock lock_for(const ImageSpec& image) const;
    /// Returns a step toward removing the last attempt's overlay, if there is one.
    std::optional<Decision> clear_overlay();
    /// Returns a step toward giving the source its name back, if it is fenced.
    std::optional<Decision> clear_fence();
    /// Returns a step toward removing the source's snapshots that a move of level 1 has left.
    std::optional<Decision> clear_work_snapshots() const;
};

/// A dead client's watch lapses after 30 s.
inline constexpr Millis watch_lingers = std::chrono::seconds(45);

Decision decide_copy(Decider& decider);
Decision decide_catch_up(Decider& decider);
Decision decide_verifying(Decider& decider);
Decision decide_reconnected(Decider& decider);
Decision decide_following(Decider& decider);
Decision decide_proving(Decider& decider);
Decision decide_retiring(Decider& decider);
Decision decide_backing_out(Decider& decider);
Decision decide_restored(Decider& decider);

/// Records the checks, and halts if one fails. A guest that is just starting, or a dead client's
/// watch, can fail a check for a while, so the move first waits for `grace`.
std::optional<Decision> require_checks(Decider& decider, const std::vector<Check>& checks,
                                       Millis grace, const std::string& remedy);
/// Returns a problem unless the copy has its data in the pool that the plan names.
std::optional<Problem> wrong_place(const Decider& decider);
/// Compares the snapshots' names, order, sizes and protection, and the images' image-meta.
Check check_snapshots(const Decider& decider);

}  // namespace poolshift
