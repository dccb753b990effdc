#pragma once

#include "coordinator/move/turn.hpp"

namespace poolshift {

struct PlannedDisk {
    ImageSpec source{};
    ImageSpec destination{};
    std::uint64_t size = 0;
    const Placement& placement;
    Storage& storage;
};

/// One way of getting the head across, once the snapshots are copied. Only `add_notes`, which
/// serves planning, does I/O.
class MoveMethod {
public:
    virtual ~MoveMethod() = default;

    virtual void add_notes(std::vector<std::string>& /*notes*/, const PlannedDisk& /*disk*/) const {
    }

    /// A step that is worth taking while the cutover has to wait, if there is one.
    virtual std::optional<Decision> copy_ahead(Turn& /*turn*/) const { return std::nullopt; }
    /// A step that must come before the cutover, if there is one.
    virtual std::optional<Decision> prepare(Turn& turn, const Placement& placement) const = 0;
    /// Adds what is particular to the method to the new attempt.
    virtual void begin(Turn& /*turn*/, const Placement& /*placement*/) const {}
    virtual Decision cut_over(Turn& turn) const = 0;

    /// Whether the coordinator has made its own part of the comparison.
    virtual bool compared(const MoveRecord& /*record*/) const { return true; }
    /// `extent` is such as "every allocated object was".
    virtual std::string data_proof(std::string_view extent) const = 0;
    /// Whether the source stands still from the attempt's seal on, so that it can be taken again.
    virtual bool seals_source() const { return true; }
    virtual std::string source_proof() const = 0;
};

const MoveMethod& offline_method();
const MoveMethod& precopy_method();
const MoveMethod& mirror_method();
const MoveMethod& shared_method();

const MoveMethod& method_for(const Placement& placement, int level);
const MoveMethod& method_of(const Attempt& attempt);

// What the methods share.

/// A pass over the head, unless this worker has made one.
std::optional<Decision> first_pass(Turn& turn);
/// Another, for as long as that shortens what is left for the cutover.
std::optional<Decision> next_pass(Turn& turn);
/// Waits while QEMU would hang on the source's pool.
std::optional<Decision> await_room(Turn& turn);
/// The agent's cutover, with or without an overlay.
Decision with_agent(Turn& turn, bool overlay);
/// Ends an attempt that has backed out.
Decision try_again(Turn& turn, Problem why);
/// What stands against the commit point of a cutover that the coordinator leads.
std::optional<Problem> surprise(Turn& turn, const Placement& placement);

inline constexpr auto unchanged_versions =
    "every object of the source has the version that was copied";

}  // namespace poolshift
