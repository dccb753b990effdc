#pragma once

// A workflow, such as OpenStack's, and the coordinator exchange these messages about a move.

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "poolshift/model/messages.hpp"

namespace poolshift {

using Details = std::map<std::string, std::string>;

/// Says that a workflow has asked for the move, and will bring its own records into line. The move
/// is listed as an open hand-over until that workflow closes it.
struct HandOver {
    std::string owner{};
    /// The owner needs these to carry on after a crash. Readers see them, so add no secrets.
    Details details{};
    /// The move copies, and then waits for an Agreement before its cutover.
    std::optional<bool> asks_first{};
};
POOLSHIFT_FIELDS(HandOver, owner, details, asks_first)

/// `done` is for a party whose records agree with the move's result, or that it no longer concerns.
BOOST_DEFINE_ENUM_CLASS(Stance, asked, agreed, done)

/// An agreement is among those who keep a record of where the image is. The owner names them.
struct Agreement {
    Details details{};
    std::map<std::string, Stance> parties{};

    bool has_answer() const { return !details.empty() || !parties.empty(); }
    bool all_at_least(Stance stance) const {
        return !parties.empty() && std::ranges::all_of(parties, [&](const auto& party) {
            return party.second >= stance;
        });
    }
};
POOLSHIFT_FIELDS(Agreement, details, parties)

/// An answer is what one party adds to an Agreement.
struct Answer {
    Details details{};
    std::map<std::string, Stance> parties{};
    /// If this is set, the move fails with this problem.
    std::optional<Problem> refusal{};
};
POOLSHIFT_FIELDS(Answer, details, parties, refusal)

/// A workflow is a service that has announced that it is there to answer.
struct Workflow {
    std::string name{};
    Details details{};
    /// The workflow counts as gone after this long without another announcement.
    Millis lasts_ms{};
};
POOLSHIFT_FIELDS(Workflow, name, details, lasts_ms)

struct WorkflowList {
    std::vector<Workflow> workflows{};
    /// The leader has listened for this long. A new leader knows of no workflows.
    Millis listening_ms{};
};
POOLSHIFT_FIELDS(WorkflowList, workflows, listening_ms)

}  // namespace poolshift
