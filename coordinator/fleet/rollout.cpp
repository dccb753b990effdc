#include "coordinator/fleet/rollout.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace poolshift {
namespace {

using Kind = RolloutStep::Kind;

RolloutStep step_for(const MemberStatus& member, const RolloutView& view) {
    const auto& name = member.name;
    if (!member.online)
        return {Kind::blocked, name,
                name + " is offline; start it, or run `poolshift fleet remove`"};
    if (member.version == view.target) return {Kind::deploy, name, "deploying " + name};
    if (view.cutting_over.contains(name))
        return {Kind::await_cutover, name, "waiting for the cutover on " + name};
    if (name != view.leader) return {Kind::upgrade, name, "upgrading " + name};
    const bool has_successor = std::ranges::any_of(view.members, [&](const MemberStatus& other) {
        return other.role == Role::coordinator && other.online && other.name != name;
    });
    if (has_successor) return {Kind::step_down, name, name + " hands over the lead"};
    return {Kind::blocked, name,
            name + " leads, and has no standby to hand over to; start one, or upgrade it by hand"};
}

}  // namespace

bool is_upgraded(const MemberStatus& member, const std::string& target) {
    return member.version == target && member.deployed_by == target;
}

RolloutStep next_step(const RolloutView& view) {
    // The leader upgrades its peers whether or not it is up to date itself. Otherwise coordinators
    // that all had a stale `deployed_by` would pass the lead around for ever.
    const auto turn = [&](const MemberStatus& member) {
        if (member.role == Role::coordinator) return member.name == view.leader ? 1 : 0;
        return !member.online ? 4 : view.cutting_over.contains(member.name) ? 3 : 2;
    };
    const MemberStatus* next = nullptr;
    for (const auto& member : view.members) {
        if (!is_upgraded(member, view.target) && (next == nullptr || turn(member) < turn(*next)))
            next = &member;
    }
    if (next != nullptr) return step_for(*next, view);
    return {Kind::done, "",
            fmt::format("every member runs {0}, and was deployed by {0}", view.target)};
}

}  // namespace poolshift
