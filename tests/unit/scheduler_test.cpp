#include "coordinator/batch/scheduler.hpp"

#include "coordinator/move/act/pacer.hpp"
#include "coordinator/records/window.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using Ids = std::vector<std::string>;
using std::chrono::hours;

struct Scheduling : ::testing::Test {
    Scheduling() { jobs.batches["batch"] = {.id = "batch"}; }

    MoveRecord& add(const std::string& id, const std::string& from = "a",
                    const std::string& host = "") {
        return jobs.moves[id] = {
                   .id = id,
                   .request = {ImageSpec::parse(from + "/" + id)},
                   .route = {.plan = {.host = host},
                             .destination = {ImageSpec::parse("to-" + from + "/" + id)}},
                   .batch = "batch"};
    }

    Ids started() { return schedule(jobs, conditions).start; }
    Hold hold_on(const std::string& id) { return schedule(jobs, conditions).holds.at(id); }

    Unfinished jobs;
    Conditions conditions{.limits = {3, 2, 1}, .now = Time(hours(12))};
};

TEST_F(Scheduling, KeepsTheLimitsOfFleetPoolAndHostAndPassesOverWhatIsHeld) {
    add("1", "a", "host");
    add("2", "b", "host");
    add("3", "a");
    add("4", "a");
    add("5", "b");
    add("6", "c");
    EXPECT_EQ(started(), (Ids{"1", "3", "5"}));
    EXPECT_EQ(hold_on("2"), Hold::host_limit);
    EXPECT_EQ(hold_on("4"), Hold::pool_limit);
    EXPECT_EQ(hold_on("6"), Hold::fleet_limit);
    conditions.working = {"1", "3", "5"};
    EXPECT_EQ(started(), Ids{});
}

TEST_F(Scheduling, AFewUndosThatOnlyRetireTheirSourceLeaveTheirPlacesToOthers) {
    const auto add_retiring_undo = [&](int number) {
        auto& move = add("undo-" + std::to_string(number));
        move.route.reused.emplace();
        move.state = MoveState::retiring;
        conditions.working.insert(move.id);
    };
    add("1");
    add("2");
    for (int number = 0; number < 16; ++number) add_retiring_undo(number);
    EXPECT_EQ(started(), (Ids{"1", "2"}));
    add_retiring_undo(16);
    EXPECT_EQ(started(), Ids{"1"});
    jobs.moves["undo-0"].state = jobs.moves["undo-1"].state = MoveState::copying;
    EXPECT_EQ(started(), Ids{});
}

TEST_F(Scheduling, AGuestsDisksAreCopiedWithinTheLimitsAndThenGoOnTogether) {
    for (const char* id : {"1", "2", "3"}) add(id, "a", "host").route.plan.domain = "guest";
    EXPECT_EQ(started(), Ids{"1"});
    jobs.moves["1"].cutovers.ready = jobs.moves["2"].cutovers.ready = true;
    EXPECT_EQ(started(), Ids{"3"});
    EXPECT_EQ(hold_on("1"), Hold::other_disks);
    jobs.moves["3"].cutovers.ready = true;
    EXPECT_EQ(started(), (Ids{"1", "2", "3"}));
    EXPECT_EQ(schedule(jobs, conditions).together.at("2"), (Ids{"1", "3"}));
}

TEST_F(Scheduling, ADiskThatIsPausedOrNeedsAttentionHoldsUpNoOtherOfItsGuest) {
    for (const char* id : {"1", "2", "3"}) add(id, "a", "host").route.plan.domain = "guest";
    jobs.moves["1"].asked.paused = jobs.moves["3"].cutovers.ready = true;
    jobs.moves["2"].state = MoveState::needs_attention;
    EXPECT_EQ(started(), Ids{"3"});
    EXPECT_TRUE(schedule(jobs, conditions).together.empty());
}

TEST_F(Scheduling, AMoveThatAsksFirstCopiesAndIsThenAskedInItsTurnAndWithinItsWindow) {
    for (const char* id : {"1", "2", "3"}) {
        add(id).request.hand_over = {"cinder", {}, true};
        jobs.hand_overs[id] = {id, Agreement{}};
    }
    EXPECT_EQ(started(), (Ids{"1", "2"}));
    EXPECT_EQ(hold_on("1"), Hold::turn);
    for (auto& [id, move] : jobs.moves) move.cutovers.ready = true;
    jobs.batches["batch"].request.window = "01:00-02:00";
    EXPECT_EQ(hold_on("1"), Hold::window);
    jobs.batches["batch"].request.window.clear();
    jobs.hand_overs["3"].agreement = {{}, {{"cinder", Stance::agreed}, {"nova", Stance::asked}}};
    EXPECT_EQ(started(), Ids{});
    EXPECT_EQ(hold_on("1"), Hold::agreement);
    EXPECT_EQ(hold_on("2"), Hold::turn);
    EXPECT_EQ(explain(hold_on("3"), jobs.moves["3"], jobs, conditions).message,
              "its cutover waits for nova to agree");
    // Its users are kept waiting now, so it does not queue behind long copies.
    jobs.hand_overs["3"].agreement = {{}, {{"cinder", Stance::agreed}, {"nova", Stance::agreed}}};
    conditions.limits.fleet = 0;
    EXPECT_EQ(started(), Ids{"3"});
    jobs.hand_overs.erase("3");
    EXPECT_EQ(started(), Ids{});
}

TEST_F(Scheduling, NothingHoldsAMoveThatMayHaveItsSourceFenced) {
    jobs.batches["batch"].paused = true;
    conditions.limits = {0, 0, 0};
    conditions.full_pools = {PoolSpec::parse("to-a")};
    add("1").state = MoveState::cutting_over;
    add("2").state = MoveState::backing_out;
    add("3").asked.cancel_requested = true;
    add("4").state = MoveState::copying;
    EXPECT_EQ(started(), (Ids{"1", "2", "3"}));
}

TEST_F(Scheduling, OutsideItsWindowAMoveCopiesAndThenGivesUpItsTurn) {
    jobs.batches["batch"].request.window = "22:00-04:00";
    add("1").cutovers.ready = true;
    add("2");
    EXPECT_EQ(started(), Ids{"2"});
    conditions.now += hours(11);
    EXPECT_EQ(started(), (Ids{"1", "2"}));
}

TEST_F(Scheduling, AfterTooManyFailuresOnlyWhatHasBegunGoesOn) {
    jobs.batches["batch"].request.max_failures = 2;
    jobs.batches["batch"].counts.failed = 1;
    add("1").state = MoveState::needs_attention;
    add("2");
    add("3").state = MoveState::copying;
    EXPECT_EQ(started(), Ids{"3"});
    EXPECT_EQ(explain(hold_on("2"), jobs.moves["2"], jobs, {}).remedy,
              "Run `poolshift resume batch`.");
}

TEST_F(Scheduling, ACloneWaitsForItsParent) {
    add("1");
    add("2").after = "1";
    EXPECT_EQ(started(), Ids{"1"});
    jobs.moves.erase("1");
    EXPECT_EQ(started(), Ids{"2"});
}

TEST(Batches, NameEachStoppedGuestOnceAndOnlyTheFirstFew) {
    BatchRecord record;
    EXPECT_TRUE(batch_of(record).warnings.empty());
    for (int disk = 0; disk < 100; ++disk)
        record.note_ended({.extra = {.stopped_guest = "web-" + std::to_string(disk / 2)}});
    const auto warning = batch_of(record).warnings.at(0);
    EXPECT_TRUE(warning.starts_with("web-0, web-1, ")) << warning;
    EXPECT_TRUE(mentions(warning, "web-19, more guests stopped")) << warning;
}

TEST(Windows, SpanMidnightAndRefuseNonsense) {
    const auto night = CutoverWindow::parse(" 22:00 - 4:30");
    EXPECT_TRUE(night.holds(Time(hours(24 * 900 + 22))));
    EXPECT_TRUE(night.holds(Time(hours(24 * 900 + 4))));
    EXPECT_FALSE(night.holds(Time(hours(24 * 900 + 4) + std::chrono::minutes(30))));
    for (const char* text : {"22:00", "25:00-01:00", "01:00-01:00", "1-2", "a:b-c:d"})
        EXPECT_EQ(problem_of([&] { CutoverWindow::parse(text); }).code, code::bad_request) << text;
}

TEST(Pacing, HoldsTheRateAndFollowsAChangeOfIt) {
    Pacer pacer;
    Time now(hours(1));
    const auto written_in_100_seconds = [&](std::uint64_t rate) {
        std::uint64_t written = 0;
        for (const auto end = now + std::chrono::seconds(100); now < end; written += 4000)
            now += pacer.delay_for(4000, rate, now) + Millis(3);
        return double(written) / 100;
    };
    EXPECT_NEAR(written_in_100_seconds(10'000), 10'000, 100);
    EXPECT_NEAR(written_in_100_seconds(500'000), 500'000, 5000);
    now += hours(1);
    EXPECT_GT(pacer.delay_for(20'000, 10'000, now), Millis(1700))
        << "idle time must not be saved up";
}

}  // namespace
}  // namespace poolshift::testing
