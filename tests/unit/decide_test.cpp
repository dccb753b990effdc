#include "coordinator/move/decide/decide.hpp"

#include "poolshift/support/units.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using std::chrono::minutes;

/// A move whose agent has reported the switch, in a world where all is well.
struct Proof : ::testing::Test {
    Proof() {
        record.attempt =
            Attempt{"host",
                    {.source_fingerprint = fingerprint({}, record.names())},
                    {.outcome = CutoverOutcome::switched, .committed = true, .proof = "proof"},
                    true};
    }

    Decision next(Millis later = {}) {
        view.hosts = {{.host = "host", .failure = failure, .domains = {domain}}};
        auto decision = decide(record, view, {Time() + later, minutes(10)});
        record = decision.record;
        return decision;
    }

    void expect_halt_on(std::string_view check) {
        next();
        next(minutes(1));
        EXPECT_EQ(record.state, MoveState::needs_attention);
        EXPECT_FALSE(record.passed(check));
    }

    MoveRecord record{.id = "01",
                      .state = MoveState::verifying,
                      .request = {ImageSpec::parse("slow/x")},
                      .route = {.destination = {ImageSpec::parse("fast/x")}}};
    MoveView view{.source = {ImageInfo(), Naming::temporary},
                  .destination = {ImageInfo(), Naming::permanent, {"qemu"}},
                  .source_digest = "proof"};
    Domain domain{.disks = {{Definition::live, "vda", {"fast/x"}},
                            {Definition::persistent, "vda", {"fast/x"}}}};
    std::optional<Problem> failure;
};

TEST_F(Proof, ThatHoldsLeadsToRetiring) {
    next();
    EXPECT_EQ(record.state, MoveState::retiring);
}

TEST(Unfencing, WaitsUntilTheOverlayIsKnownToHoldNothing) {
    MoveView view{.source = {ImageInfo(), Naming::temporary}};
    view.overlay_watchers.emplace();
    EXPECT_EQ(decide({.id = "01", .state = MoveState::backing_out}, view, {}).action,
              Action::remove_overlay);
}

TEST_F(Proof, FailsWithoutTheGuestsWatchOnTheDestination) {
    view.destination.watchers.clear();
    expect_halt_on("destination-watchers");
}

TEST_F(Proof, LooksAgainAtAGuestThatStartsJustAsItsDeadWatchHasLapsed) {
    view.source.watchers = {"dead"};
    next();
    view.source.watchers.clear();
    view.destination.watchers.clear();
    EXPECT_EQ(next(minutes(1)).action, Action::wait);
    view.destination.watchers = {"qemu"};
    next(minutes(1));
    EXPECT_EQ(record.state, MoveState::retiring);
}

TEST_F(Proof, FailsIfTheCoordinatorNeverMadeItsPartOfTheComparison) {
    record.attempt.value().host.clear();
    expect_halt_on("data");
}

TEST_F(Proof, FailsIfTheSourcesObjectsHaveOtherVersionsNow) {
    view.source_digest = "other";
    expect_halt_on("source-unchanged");
}

TEST_F(Proof, RepointsNoDefinitionWhileTheGuestIsStillOnTheSource) {
    for (auto& disk : domain.disks) disk.source.path = "slow/x";
    EXPECT_EQ(next().action, Action::note);
    EXPECT_EQ(record.state, MoveState::needs_attention);
}

TEST_F(Proof, WaitsForAHostThatCannotBeAskedAndThenNeedsAttention) {
    failure = Problem{code::unreachable, "down"};
    EXPECT_EQ(next().action, Action::wait);
    EXPECT_EQ(next(minutes(9)).action, Action::wait);
    next(minutes(10));
    EXPECT_EQ(record.state, MoveState::needs_attention);
    EXPECT_TRUE(mentions(record.error.value_or(Problem{}).remedy, "poolshift retry 01"));
}

TEST_F(Proof, ThatHasFailedForGoodIsNotToBeRetried) {
    record.attempt.value().status.proof.clear();
    next();
    const auto remedy = record.error.value_or(Problem{}).remedy;
    EXPECT_TRUE(mentions(remedy, "poolshift recover 01 --keep"));
    EXPECT_FALSE(mentions(remedy, "poolshift retry"));
}

TEST_F(Proof, IsNeverGivenUpForAFullPoolOrACancel) {
    EXPECT_EQ(decide_after(Error(code::no_space, "full"), record, {{}, minutes(10)}).action,
              Action::wait);
    EXPECT_EQ(problem_of([&] { request_cancel(record, {}); }).code, code::conflict);
}

TEST_F(Proof, PlanningWaitsForAStalledGuestAndLooksTwiceAtAStranger) {
    const auto after = [&](Code cause, const char* seen = "seen") {
        record = decide_after(Error(cause, seen), record, {{}, minutes(10)}).record;
        return record.state;
    };
    record.state = MoveState::planning;
    for (const auto cause : {code::no_watcher, code::no_watcher, code::unaccounted_watcher})
        EXPECT_EQ(after(cause), MoveState::planning);
    EXPECT_EQ(after(code::unaccounted_watcher, "another"), MoveState::planning);
    EXPECT_EQ(after(code::unaccounted_watcher, "another"), MoveState::backing_out);
}

TEST_F(Proof, IsRepeatedIfTheSourceIsOpenedBeforeItIsRetired) {
    record.state = MoveState::retiring;
    view.source.watchers = {"stranger"};
    next();
    EXPECT_EQ(record.state, MoveState::verifying);
}

TEST_F(Proof, AnAgentThatSaysItBackedOutIsNotBelievedAgainstTheNames) {
    record.state = MoveState::cutting_over;
    record.attempt = Attempt{"host", {}, {.outcome = CutoverOutcome::backed_out}, true};
    record.asked.cancel_requested = true;
    next();
    EXPECT_EQ(record.error.value_or(Problem{}).code, "agent-contradicted");
}

/// A move under a running guest, with its snapshots copied and a short pass over its head made.
struct BeforeTheCutover : ::testing::Test {
    Decision next() {
        view.hosts = {{{.host = "host", .domains = {guest}}}};
        return decide(record, view, {Time(), minutes(10), {}, minutes(10)});
    }

    MoveRecord record{.id = "01",
                      .state = MoveState::catching_up,
                      .request = {ImageSpec::parse("slow/x")},
                      .route = {.destination = {ImageSpec::parse("fast/x")}},
                      .copy = {.destination_id = "id"},
                      .timeline = {{MoveState::catching_up, Time() - minutes(1)}}};
    MoveView view{.source = {ImageInfo{.size = gib}, Naming::permanent, {"qemu"}},
                  .destination = {ImageInfo{.size = gib}, Naming::temporary},
                  .passes = {1},
                  .room = Room{tib, tib}};
    Domain guest{.state = DomainState::running, .disks = {{Definition::live, "vda", {"slow/x"}}}};
};

TEST_F(BeforeTheCutover, PassesGoOnOnlyWhileTheyShorten) {
    view.passes = {2, minutes(1), minutes(5)};
    EXPECT_EQ(next().action, Action::observe_changes);
    view.change_ages.emplace(100, minutes(1));
    EXPECT_EQ(next().action, Action::copy_head);
    view.passes = {3, minutes(1), minutes(1)};
    EXPECT_EQ(next().record.state, MoveState::cutting_over);
    view.change_ages.reset();
    view.passes = {.count = 1, .last = minutes(1), .sweep = minutes(3)};
    EXPECT_EQ(next().record.state, MoveState::cutting_over);
}

TEST_F(BeforeTheCutover, APassIsLeftOutIfLittleHasChangedOrTheGuestWouldChangeItAgain) {
    view.passes = {.count = 1, .last = minutes(10), .objects = 6000};
    const auto passes = [&](std::size_t objects, Millis age) {
        view.change_ages.emplace(objects, age);
        return next().action == Action::copy_head;
    };
    EXPECT_FALSE(passes(3, minutes(1)));
    // These would take 10 s.
    EXPECT_TRUE(passes(100, Millis(11'000)));
    EXPECT_FALSE(passes(100, Millis(9'000)));
    EXPECT_TRUE(passes(1000, Millis(0)));
    // As much would change again during the sweep of a very large image.
    view.passes.sweep = minutes(1);
    EXPECT_FALSE(passes(100, Millis(11'000)));
    view.source.info = ImageInfo{.size = 2 * gib};
    EXPECT_TRUE(passes(0, Millis(0)));
}

TEST_F(BeforeTheCutover, TheOverlayAvoidsANearlyFullSourcePool) {
    EXPECT_EQ(next().record.overlay().pool.name, "slow");
    view.room = {mib, tib};
    EXPECT_EQ(next().record.overlay().pool.name, "fast");
}

TEST_F(BeforeTheCutover, AnotherBlockJobIsWaitedOut) {
    guest.disks[0].job.emplace();
    EXPECT_EQ(next().action, Action::wait);
    EXPECT_EQ(next().record.state, MoveState::catching_up);
}

TEST_F(BeforeTheCutover, AMoveInPlaceWaitsWhileTheFleetIsAtLevel2) {
    record.route.destination.image = record.request.source;
    EXPECT_EQ(next().record.state, MoveState::cutting_over);
    const auto decision = decide(record, view, {Time(), minutes(10), {.level = 2}});
    EXPECT_EQ(decision.record.waiting.value_or(Problem{}).code, code::needs_level_3);
}

TEST_F(BeforeTheCutover, ADiskThatIsNeverFlushedGoesByMirror) {
    guest.disks[0].unflushed = true;
    EXPECT_EQ(next().record.attempt.value().request.method, Method::mirror);
}

TEST_F(BeforeTheCutover, AttemptsThatKeepBackingOutLeaveTheCopyAndALongerLimit) {
    record.cutovers.failed_attempts = 9;
    record = next().record;
    EXPECT_GT(record.attempt.value().request.terms.overlay_limit_ms, minutes(10));
    record.attempt.value().status = {.outcome = CutoverOutcome::backed_out, .problem = Problem{}};
    record = next().record;
    EXPECT_EQ(record.state, MoveState::needs_attention);
    request_retry(record, Time());
    EXPECT_EQ(next().record.state, MoveState::cutting_over);
}

TEST_F(BeforeTheCutover, WhatLibvirtRefusesTwiceIsNotTriedAgain) {
    for (const auto expected : {MoveState::catching_up, MoveState::needs_attention}) {
        record = next().record;
        record.attempt.value().status = {.outcome = CutoverOutcome::backed_out,
                                         .problem = Problem{code::libvirt_error, "its own words"}};
        record = next().record;
        EXPECT_EQ(record.state, expected);
    }
    EXPECT_TRUE(mentions(record.error.value_or(Problem{}).message, "its own words"));
}

TEST_F(BeforeTheCutover, AMirrorIsSynchronousOnlyForAGuestThatHasOutrunIt) {
    record.request.method = Method::mirror;
    record = next().record;
    EXPECT_TRUE(record.attempt.value().request.terms.background);
    record.attempt.value().status = {.outcome = CutoverOutcome::backed_out,
                                     .problem = Problem{code::outrun, "it wrote too fast"}};
    record = next().record;
    EXPECT_FALSE(next().record.attempt.value().request.terms.background);
}

TEST_F(BeforeTheCutover, AGuestsWritesDoNotWaitForAnotherCluster) {
    EXPECT_FALSE(next().record.attempt.value().request.terms.background);
    record.route.destination.image.pool.cluster = "far";
    view.source.info.value().size = view.destination.info.value().size = tib;
    view.room = Room{tib, 4 * tib};
    const auto terms = next().record.attempt.value().request.terms;
    EXPECT_TRUE(terms.background);
    EXPECT_EQ(terms.overlay.image.pool.name, "slow");
    // A cut would keep the overlay on for long, and a full pool stops all of its guests.
    view.room = Room{tib / 2, 4 * tib};
    EXPECT_EQ(next().record.attempt.value().request.terms.overlay.image.pool.cluster, "far");
}

TEST(BackingOut, KeepsTheOverlayOfASourceThatIsGone) {
    MoveView view{.destination = {ImageInfo(), Naming::temporary}};
    view.overlay_watchers.emplace();
    const auto decision = decide({.id = "01", .state = MoveState::backing_out}, view, {});
    EXPECT_EQ(decision.record.error.value_or(Problem{}).code, code::source_gone);
}

TEST(BackingOut, KeepsAnUnfinishedCopyThatIsTheLastOne) {
    const MoveRecord record{.id = "01", .state = MoveState::backing_out};
    const auto decision = decide(record, {.destination = {ImageInfo(), Naming::temporary}}, {});
    EXPECT_EQ(decision.record.state, MoveState::needs_attention);
}

}  // namespace
}  // namespace poolshift::testing
