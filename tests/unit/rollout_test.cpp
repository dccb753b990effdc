#include "coordinator/fleet/rollout.hpp"

#include <algorithm>
#include <functional>

#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using Kind = RolloutStep::Kind;
using Rule = std::function<RolloutStep(const RolloutView&)>;

MemberStatus& named(RolloutView& view, const std::string& name) {
    return *std::ranges::find(view.members, name, &MemberStatus::name);
}

/// Whether it ends within `steps`, whoever succeeds at each hand-over. An upgrade leaves the stamp
/// stale, as a package's does.
bool always_ends(RolloutView view, const Rule& rule, std::size_t steps) {
    const auto step = rule(view);
    if (step.kind == Kind::done)
        return std::ranges::all_of(view.members,
                                   [&](const auto& one) { return is_upgraded(one, view.target); });
    if (step.kind == Kind::blocked) {
        const auto up = std::ranges::count_if(view.members, [](const auto& one) {
            return one.role == Role::coordinator && one.online;
        });
        return step.text.starts_with(step.member) && (!named(view, step.member).online || up == 1);
    }
    if (steps == 0) return false;
    if (step.kind == Kind::step_down) {
        return std::ranges::all_of(view.members, [&](const MemberStatus& next) {
            auto after = view;
            after.leader = next.name;
            return next.role != Role::coordinator || !next.online || next.name == view.leader ||
                   always_ends(after, rule, steps - 1);
        });
    }
    auto& member = named(view, step.member);
    if (!member.online || (step.kind == Kind::upgrade && member.name == view.leader)) return false;
    (step.kind == Kind::upgrade ? member.version : member.deployed_by) =
        step.kind == Kind::upgrade ? view.target : member.version;
    return always_ends(view, rule, steps - 1);
}

/// Each coordinator old or new, stamped old or new, online or not; each of them leading.
std::size_t failures_over_every_start(std::size_t coordinators, const Rule& rule) {
    std::size_t failures = 0;
    for (unsigned state = 0; state < 1U << (3 * coordinators); ++state) {
        RolloutView view{"new"};
        for (unsigned index = 0; index < coordinators; ++index) {
            const auto bit = [&](unsigned place) {
                return (state >> (3 * index + place) & 1U) != 0;
            };
            view.members.push_back({std::to_string(index), Role::coordinator, "",
                                    bit(0) ? "new" : "old", bit(1) ? "new" : "old", bit(2)});
        }
        view.members.push_back({"agent", Role::agent, "", "old", "old", true});
        for (unsigned leader = 0; leader < coordinators; ++leader) {
            view.leader = std::to_string(leader);
            if (view.members[leader].online &&
                !always_ends(view, rule, 2 * view.members.size() + 1))
                ++failures;
        }
    }
    return failures;
}

TEST(Cephadm, EveryStartOfOneToFiveCoordinatorsEndsWithinTheBoundOrSaysWhatBlocksIt) {
    for (std::size_t coordinators = 1; coordinators <= 5; ++coordinators)
        EXPECT_EQ(failures_over_every_start(coordinators, next_step), 0U) << coordinators;
}

TEST(Cephadm, ALeaderThatWouldNotRepairItsPeersWhileItsOwnStampIsStaleHandsOverForEver) {
    const Rule faulty = [](RolloutView view) {
        const auto step = next_step(view);
        const bool stale = named(view, view.leader).deployed_by != view.target;
        return stale && step.kind == Kind::deploy ? RolloutStep{Kind::step_down, view.leader}
                                                  : step;
    };
    EXPECT_GT(failures_over_every_start(3, faulty), 0U);
}

TEST(Rollouts, TakeStandbysThenTheLeaderThenAgentsAndNeverAHostInACutover) {
    RolloutView view{"new", "a", {}, {"x"}};
    for (const char* name : {"x", "y"})
        view.members.push_back({name, Role::agent, "", "old", "new", true});
    for (const char* name : {"a", "b"})
        view.members.push_back({name, Role::coordinator, "", "old", "new", true});
    std::string order;
    for (auto step = next_step(view); step.kind != Kind::await_cutover; step = next_step(view)) {
        order += step.kind == Kind::step_down ? ">" : step.member;
        (step.kind == Kind::step_down ? view.leader : named(view, step.member).version) =
            step.kind == Kind::step_down ? "b" : "new";
    }
    EXPECT_EQ(order, "b>ay");
}

}  // namespace
}  // namespace poolshift::testing
