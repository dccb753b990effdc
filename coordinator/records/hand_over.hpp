#pragma once

// What a workflow such as OpenStack's and the coordinator tell each other about a move.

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
    /// Whatever it needs to carry on after a crash of its own. No secrets: readers see it.
    Details details{};
    /// The move copies, and then waits for an Agreement before its cutover.
    std::optional<bool> asks_first{};
};
POOLSHIFT_FIELDS(HandOver, owner, details, asks_first)

/// `done` is for a party whose records agree with the move's result, or that it no longer concerns.
BOOST_DEFINE_ENUM_CLASS(Stance, asked, agreed, done)

/// Among those who keep a record of where the image is. The owner names them.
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

/// What a party adds to an Agreement.
struct Answer {
    Details details{};
    std::map<std::string, Stance> parties{};
    /// The move is to fail with it.
    std::optional<Problem> refusal{};
};
POOLSHIFT_FIELDS(Answer, details, parties, refusal)

/// A service that is there to answer.
struct Workflow {
    std::string name{};
    Details details{};
    /// It counts as gone after this long without another word.
    Millis lasts_ms{};
};
POOLSHIFT_FIELDS(Workflow, name, details, lasts_ms)

struct WorkflowList {
    std::vector<Workflow> workflows{};
    /// A new leader knows of none.
    Millis listening_ms{};
};
POOLSHIFT_FIELDS(WorkflowList, workflows, listening_ms)

}  // namespace poolshift
