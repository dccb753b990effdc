// The endings that need an operator's hand to come about; the simulation covers the others.

#include "agents/host/level1/ending.hpp"

#include "tests/unit/expect.hpp"

namespace poolshift::agent::level1 {
namespace {

/// A committed precopy cutover, found by a restarted agent after its QEMU has ended.
struct Settling : ::testing::Test {
    Step step() const { return decide(record, view, progress).step; }

    CutoverRecord record{.status = {.committed = true}, .started = true, .resume_owed = true};
    CutoverView view{.persistent = true,
                     .source = Naming::temporary,
                     .watched = Watched{},
                     .destination = DestinationView{Naming::permanent}};
    EndingProgress progress;
};

TEST_F(Settling, AnXmlEditedToNameTheDestinationProvesNothing) {
    view.defined = Side::destination;
    view.destination_complete = false;
    EXPECT_EQ(step(), Step::give_up);
    view.live = Side::destination;
    EXPECT_EQ(step(), Step::give_up);
    view.destination_complete = true;
    EXPECT_EQ(step(), Step::note_switched);
}

TEST_F(Settling, AHalfMadeMirrorIsNotPublishedOnTheWordOfTheXml) {
    record.status.committed = false;
    view.defined = Side::destination;
    EXPECT_EQ(step(), Step::give_up);
}

TEST_F(Settling, ACopyThatSomeoneMayHavePivotedUnseenIsKept) {
    record = {.request = {.method = Method::mirror}, .started = true, .pivot_may_not_show = true};
    view.destination_complete = false;
    EXPECT_EQ(step(), Step::give_up);
    record.request.method = Method::precopy;
    EXPECT_EQ(step(), Step::give_up);
    progress.recovered = false;
    EXPECT_EQ(step(), Step::note_backing_out);
}

TEST_F(Settling, AnOverlayIsNotMergedOverASourceThatMayBeNewer) {
    record.backing_out = true;
    view.destination = DestinationView{Naming::temporary};
    view.overlay = OverlayState::ahead_of_base;
    for (const auto naming : {Naming::temporary, Naming::torn}) {
        view.source = naming;
        EXPECT_EQ(step(), Step::merge_overlay);
    }
    record.leaving_overlay = true;
    EXPECT_EQ(step(), Step::give_up);
}

TEST_F(Settling, ASourceThatSomeoneRenamedIsLeftAlone) {
    record = {.started = true};
    view.destination = DestinationView{Naming::temporary};
    view.source = Naming::neither;
    progress.definitions_written = true;
    EXPECT_EQ(step(), Step::finish);
}

TEST_F(Settling, AnXmlThatCannotBeStoredHoldsTheGuestOnlyIfItIsWrong) {
    record.switched = true;
    view = {.state = DomainState::paused,
            .same_run = true,
            .persistent = true,
            .live = Side::destination,
            .defined = Side::source};
    progress.failed = Step::write_definitions;
    EXPECT_EQ(step(), Step::write_definitions);
    for (const auto side : {Side::destination, Side::elsewhere}) {
        view.defined = side;
        EXPECT_EQ(step(), Step::resume);
    }
}

TEST_F(Settling, ASwitchFoundWhileBackingOutGetsItsNameAgain) {
    record.backing_out = record.switched = true;
    view.destination = DestinationView{Naming::temporary};
    EXPECT_EQ(step(), Step::publish);
}

}  // namespace
}  // namespace poolshift::agent::level1
