#include "coordinator/fleet/levels.hpp"

#include <fmt/core.h>

#include <algorithm>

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
    throw Error(code::cannot_change_level,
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
    if (to < 2 || to != levels.level - 1) {
        throw Error(code::cannot_change_level,
                    fmt::format("the fleet is at level {}, and cannot go to {}", levels.level, to),
                    levels.level == 2
                        ? "No version from 0.3.0 on runs at an earlier level."
                        : fmt::format("Give the level below its own, {}.", levels.level - 1));
    }
    require_support(to, members, "Put them on a version that supports both levels first.");
    levels.oldest = levels.writing = to;
    return levels;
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
