// What an operator is told before, during and after a drain.

#include "coordinator/audit/deletion.hpp"
#include "coordinator/batch/estimate.hpp"
#include "coordinator/cli/input/csv.hpp"
#include "coordinator/records/batch_record.hpp"
#include "coordinator/records/move_filter.hpp"
#include "coordinator/records/window.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/support/units.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using std::chrono::seconds;

Time at(const std::string& minute) { return parse_time(minute + ":00.000Z"); }

TEST(Windows, BelongToTheDayOnWhichTheyBeginByTheZonesClocks) {
    const auto night = CutoverWindow::parse("Fri-Mon, wednesday 22:00-04:00 Europe/Berlin");
    // The clocks go forward on Sunday, the 29th.
    for (const char* open : {"2026-03-27T21:00", "2026-03-29T01:59", "2026-03-31T01:59"})
        EXPECT_TRUE(night.holds(at(open))) << open;
    for (const char* shut : {"2026-03-27T20:59", "2026-03-29T02:00", "2026-03-31T21:00"})
        EXPECT_FALSE(night.holds(at(shut))) << shut;
    EXPECT_TRUE(CutoverWindow::parse("Sat 00:00-24:00").holds(at("2026-03-28T23:59")));
    EXPECT_FALSE(CutoverWindow::is_open("00:00-23:59 Mars/Olympus", at("2026-03-28T12:00")));
    for (const char* text : {"Mon", "T 1:00-2:00", "Mon-Tue-Wed 1:00-2:00", "1:00-2:00 BST",
                             "1:00-2:00 Berlin", "1:00-2:00 Mon", "Mon, 1:00-2:00"})
        EXPECT_EQ(problem_of([&] { CutoverWindow::parse(text); }).code, code::bad_request) << text;
}

MoveRecord copied(const char* from, std::uint64_t bytes, Time start, Millis copying) {
    return {.state = MoveState::complete,
            .route = {{.source = ImageSpec::parse(from), .bytes_to_copy = bytes}},
            .bytes_copied = bytes,
            .timeline = {{MoveState::planning, start - seconds(1)},
                         {MoveState::copying, start},
                         {MoveState::catching_up, start + copying},
                         {MoveState::cutting_over, start + copying + seconds(900)},
                         {MoveState::complete, start + copying + seconds(902)}}};
}

TEST(Estimates, AddUpMovesThatRanTogetherAndPreferTheSamePools) {
    const Time start = at("2026-03-01T00:00");
    const std::vector history{copied("slow/a", gib, start, seconds(6)),
                              copied("slow/b", gib, start + seconds(2), seconds(6)),
                              copied("other/c", gib, start + seconds(60), seconds(1))};
    Workload work{{.source = ImageSpec::parse("slow/x")}, 8, 100 * gib, 4};
    EXPECT_EQ(estimate(work, history).bytes_per_second, 256 * mib);
    EXPECT_EQ(estimate(work, history).time_ms, seconds(400 + 2 * 3));
    EXPECT_TRUE(mentions(estimate(work, {}).basis, "a guess"));
    work.bandwidth = 16 * mib;
    EXPECT_EQ(estimate(work, history).time_ms, seconds(1600 + 2 * 3));
}

TEST(Paces, FollowTheLastMinute) {
    Pace pace;
    Batch batch{.bytes_to_copy = 1000};
    for (int second = 0; second < 200; ++second) {
        batch.bytes_copied = batch.bytes_done += second < 100 ? 6U : 2U;
        pace.note(Time(seconds(second)), batch);
    }
    pace.add_to(batch);
    EXPECT_EQ(batch.bytes_per_second, 2U);
    EXPECT_EQ(batch.left_ms, Millis(seconds(100)));
}

TEST(Filters, ReadAgesDaysAndTimesInUtc) {
    const Job job{.source = ImageSpec::parse("slow/tenant/a"),
                  .orders = {{"move", "admin", at("2026-03-01T22:00")}}};
    const auto admits = [&](const char* key, const char* text) {
        return MoveFilter({{key, text}}, at("2026-03-02T22:00")).admits(job);
    };
    for (const char* time : {"1d", "2026-03-01", "2026-03-01T22:00Z", "2026-03-01T22:00:00Z"}) {
        EXPECT_TRUE(admits("since", time)) << time;
        EXPECT_FALSE(admits("until", time)) << time;
    }
    EXPECT_FALSE(admits("since", "23h"));
    for (const char* time : {"2026-02-30", "2026-03-01T22:00+01:00", "1-3-2026", "yesterday"})
        EXPECT_EQ(problem_of([&] { admits("since", time); }).code, code::bad_request) << time;
    EXPECT_TRUE(admits("pool", "slow"));
    EXPECT_FALSE(admits("pool", "slow/other"));
}

TEST(Csv, KeepsFormulasAndSeparatorsAsText) {
    EXPECT_EQ(cli::csv_line({"=1+1", " @a", "a,\"b\"", "x;=1", "two\nlines", ""}),
              "'=1+1,' @a,\"a,\"\"b\"\"\",\"x;=1\",two\\x0alines,\r\n");
}

TEST(Deletion, IsUnknownUnlessAllAnsweredOrSomethingNeedsThePool) {
    DeletionFacts facts{.pool = PoolSpec::parse("old"), .censuses = {{"old", PoolCensus{}}}};
    const auto verdict = [&] { return judge_deletion(facts, {}, {}).verdict; };
    facts.pools = {{PoolSpec::parse("older"), {}, {{"1", "a"}}}};
    EXPECT_EQ(verdict(), DeletionVerdict::safe);
    facts.censuses.begin()->second.whole = false;
    EXPECT_EQ(verdict(), DeletionVerdict::unknown);
    facts.censuses.begin()->second.whole = true;
    facts.pools.push_back({PoolSpec::parse("locked"), Problem{code::no_access, "denied"}});
    EXPECT_EQ(verdict(), DeletionVerdict::unknown);
    facts.pools[0].images[0].data_pool = "old";
    EXPECT_EQ(verdict(), DeletionVerdict::needed);
}

TEST(Deletion, NamesTheMoveThatIsFreeingACloneOfItsParent) {
    DeletionFacts facts{.pool = PoolSpec::parse("old"), .censuses = {{"old", PoolCensus{}}}};
    facts.unfinished.emplace_back().route.source_parent = Parent{{facts.pool, "1"}};
    EXPECT_EQ(judge_deletion(facts, {}, {}).reasons.at(0).code, "unfinished-move");
}

}  // namespace
}  // namespace poolshift::testing
