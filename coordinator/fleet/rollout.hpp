#pragma once

// A rolling upgrade is planned by a pure function of where the fleet stands.
//
// For n members it ends within 2n + 1 steps: each is upgraded at most once and deployed at most
// once, and the lead is handed over at most once, when every possible successor is on the target.

#include <set>

#include "coordinator/records/fleet.hpp"

namespace poolshift {

struct RolloutView {
    std::string target{};
    std::string leader{};
    std::vector<MemberStatus> members{};
    /// These hosts have a cutover under way.
    std::set<std::string> cutting_over{};
};

struct RolloutStep {
    enum class Kind { upgrade, deploy, step_down, await_cutover, blocked, done };

    Kind kind = Kind::done;
    std::string member{};
    /// The operator is shown this text.
    std::string text{};
};

bool is_upgraded(const MemberStatus& member, const std::string& target);
RolloutStep next_step(const RolloutView& view);

}  // namespace poolshift
