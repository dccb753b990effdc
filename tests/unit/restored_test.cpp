#include "coordinator/move/decide/decide.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

/// The backup was made during the copy, and an operator has since asked to cancel.
struct AfterARestore : ::testing::Test {
    Decision next() const { return decide(record, view, {Time(), std::chrono::minutes(10)}); }

    MoveRecord record{.id = "01",
                      .state = MoveState::copying,
                      .request = {ImageSpec::parse("slow/x")},
                      .restored = true,
                      .asked = {.cancel_requested = true}};
    MoveView view{.source = {ImageInfo(), Naming::permanent},
                  .destination = {ImageInfo(), Naming::temporary},
                  .hosts = {{{"host"}}}};
};

TEST_F(AfterARestore, NothingIsDoneBeforeEveryHostHasAnsweredAndNoneHasTheCutover) {
    view.hosts->at(0).cutovers = {"01"};
    EXPECT_EQ(next().action, Action::wait);
    view.hosts = {{{"host", Problem{}}}};
    EXPECT_EQ(next().action, Action::wait);
    view.hosts.reset();
    EXPECT_EQ(next().action, Action::observe_hosts);
    EXPECT_EQ(decide_after({code::no_access, ""}, record, {Time(), Millis(1)}).record.state,
              MoveState::copying);
}

TEST_F(AfterARestore, AMoveThatNeverSwitchedBacksOut) {
    EXPECT_EQ(next().record.state, MoveState::backing_out);
    const auto attempt = next().record.attempt.value();
    EXPECT_TRUE(attempt.sent && !attempt.status.overlay_spent) << "its overlay must be looked into";
}

TEST_F(AfterARestore, ACancelTrashesACopyWhoseSourceIsGoneOnlyOnceTheOperatorHasBeenTold) {
    record.restored = false;
    record.state = MoveState::backing_out;
    view.source = {};
    record = next().record;
    EXPECT_EQ(record.state, MoveState::needs_attention);
    request_cancel(record, Time());
    EXPECT_EQ(next().action, Action::trash_remains);
}

TEST_F(AfterARestore, AMoveThatFinishedSinceIsComplete) {
    view.source = {ImageInfo{.name = record.names().retired("x"), .trashed = true},
                   Naming::neither};
    EXPECT_EQ(next().action, Action::retire_source);
    record.cleanup.source_retired = true;
    EXPECT_EQ(next().record.state, MoveState::complete);
}

TEST_F(AfterARestore, AFencedOrPurgedSourceIsNeverUndone) {
    for (const auto& source :
         {ImageView{ImageInfo(), Naming::temporary}, {ImageInfo(), Naming::torn}, {}}) {
        view.source = source;
        EXPECT_EQ(next().record.state, MoveState::needs_attention);
        EXPECT_TRUE(next().record.restored);
    }
}

}  // namespace
}  // namespace poolshift::testing
