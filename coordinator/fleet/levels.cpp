#include "coordinator/fleet/levels.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/journal/journal.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

void require_support(int level, const std::vector<Member>& members, const char* remedy) {
    std::vector<std::string> lacking;
    for (const auto& member : members) {
        if (!member.levels().holds(level))
            lacking.push_back(fmt::format("{} ({})", member.name, member.version));
    }
    if (lacking.empty() && !members.empty()) return;
    throw Error(code::level_unsupported,
                fmt::format("level {} is not supported by {:.2000}", level, join(lacking)), remedy);
}

}  // namespace

FleetLevel finalized(FleetLevel levels, const std::vector<Member>& members) {
    if (!levels.settled()) {
        throw Error(code::conflict, "the last change of level has not ended",
                    "`poolshift downgrade status` says whom it waits for.");
    }
    const int next = levels.level + 1;
    const bool any_newer =
        std::ranges::any_of(members, [&](const Member& one) { return one.max_level >= next; });
    if (!any_newer) return levels;
    require_support(next, members,
                    "Upgrade them, or drop those that are gone with `poolshift fleet remove`.");
    levels.level = levels.writing = next;
    return levels;
}

FleetLevel downgrading(FleetLevel levels, int to, const std::vector<Member>& members) {
    if (to < 1 || to != levels.level - 1) {
        throw Error(
            code::level_unsupported,
            fmt::format("the fleet is at level {}, and cannot go to {}", levels.level, to),
            levels.level == 1 ? "There is no earlier level." : "Go down one level at a time.");
    }
    require_support(to, members, "Put them on a version that supports both levels first.");
    levels.oldest = levels.writing = to;
    return levels;
}

void require_fit_for_level_1(const Journal& journal) {
    const auto refuse = [](const std::string& what, std::string remedy) {
        throw Error(code::conflict, what + ", which level 1 does not know", std::move(remedy));
    };
    for (const auto& host : journal.fleet.in_maintenance())
        refuse(host + " is in maintenance",
               fmt::format("Run `poolshift fleet maintenance exit {}`.", host));
    if (journal.fleet.authority().value_or(trust::Authority{}).previous)
        refuse("the authority is being replaced", "Run `poolshift authority finish`.");
    for (const auto& id : journal.moves.open_hand_overs()) {
        if (journal.moves.get(id).request.asks_first())
            refuse(fmt::format("move {} has an open hand-over that asks first", id),
                   "Wait for the retype to end.");
    }
    for (const auto& move : journal.moves.unfinished([](const MoveRecord& one) {
             return one.in_place() || one.request.undo || one.request.vacates() ||
                    one.request.keep_parent;
         })) {
        refuse(
            fmt::format(
                "move {} is an undo, a move in place or one of --dependents, or has `keep_parent`",
                move.id),
            fmt::format("Wait for it, or run `poolshift cancel {}`.",
                        move.batch.empty() ? move.id : move.batch));
    }
}

FleetLevel downgrade_cancelled(FleetLevel levels) {
    if (!levels.downgrading()) {
        throw Error(code::conflict, "no downgrade is under way",
                    "One that is done is undone by `poolshift upgrade finalize`.");
    }
    levels.writing = levels.level;
    return levels;
}

FleetLevel settled(FleetLevel levels) {
    levels.level = levels.oldest = levels.writing;
    return levels;
}

}  // namespace poolshift
