#pragma once

#include "coordinator/move/decide/decider.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

struct PlannedDisk {
    ImageSpec source{};
    ImageSpec destination{};
    ImageRef image{};
    std::uint64_t size = 0;
    const Placement& placement;
    ImageReader& storage;
};

/// A method is one way of getting the head across, once the snapshots are copied. Only `add_notes`,
/// which serves planning, does I/O.
class MoveMethod {
public:
    virtual ~MoveMethod() = default;

    virtual void add_notes(std::vector<std::string>& /*notes*/, const PlannedDisk& /*disk*/) const {
    }

    /// Without a copy there is no destination image, and nothing to compare or to retire.
    virtual bool has_copy() const { return true; }
    /// Returns a step that is worth taking while the cutover has to wait, if there is one.
    virtual std::optional<Decision> copy_ahead(Decider& /*decider*/) const { return std::nullopt; }
    /// Returns a step that must come before the cutover, if there is one.
    virtual std::optional<Decision> prepare(Decider& decider, const Placement& placement) const = 0;
    /// Adds what is particular to the method to the new attempt.
    virtual void begin(Decider& /*decider*/, const Placement& /*placement*/) const {}
    virtual Decision cut_over(Decider& decider) const = 0;

    /// Returns whether the coordinator has made its own part of the comparison.
    virtual bool compared(const MoveRecord& /*record*/) const { return true; }
    /// Words the `data` check. `extent` is a phrase such as "every allocated object was".
    virtual std::string data_proof(std::string_view extent) const = 0;
    /// Returns whether the source stands still once the data is proved, so that its digest can be
    /// taken again.
    virtual bool source_stands_still() const { return true; }
    virtual std::string source_proof() const = 0;
};

const MoveMethod& offline_method();
const MoveMethod& precopy_method();
const MoveMethod& mirror_method();
const MoveMethod& shared_method();
const MoveMethod& reopen_method();

const MoveMethod& method_for(const Placement& placement);
const MoveMethod& method_of(const Attempt& attempt);

// The methods share the following steps.

/// Returns a pass over the head, unless this worker has made one.
std::optional<Decision> first_pass(Decider& decider);
/// Returns another pass, for as long as passes shorten what is left for the cutover.
std::optional<Decision> next_pass(Decider& decider);
/// Gives the new attempt an overlay at that location, under a name of its own.
void plan_overlay(Decider& decider, const Location& where);
bool overlay_goes_to_destination(Room room, std::uint64_t disk_size);
/// Keeps the destination out of the guest's writes, unless the guest has outrun such a job.
void prefer_background(Decider& decider);
/// Waits while the source's pool is full, since QEMU would hang on it.
std::optional<Decision> await_room(Decider& decider);
/// Returns the reason why a host in the permit's `held_hosts` takes no cutover.
Problem host_held(const std::string& host);
/// Returns the next step of a cutover that the agent leads, with or without an overlay.
Decision with_agent(Decider& decider, bool overlay);
/// Ends an attempt that has backed out.
Decision try_again(Decider& decider, Problem why);
/// Returns a step toward holding the claim of a cutover that the coordinator leads, or toward
/// ending that cutover if it has been called off or taken over.
std::optional<Decision> lead_cutover(Decider& decider);
/// Returns what keeps a cutover that the coordinator leads from its commit point.
std::optional<Problem> obstacle_to_commit(Decider& decider, const Placement& placement);

inline constexpr auto unchanged_versions =
    "every object of the source has the version that was copied";

}  // namespace poolshift
