#include "agents/host/cutover/advance.hpp"

#include "tests/unit/expect.hpp"

namespace poolshift::agent {
namespace {

using std::chrono::seconds;

TEST(Advance, ACopyIsProvedOnlyOnceItsLastJobIsReady) {
    Progress disk{.phase = Phase::converging, .live = Side::overlay};
    EXPECT_EQ(next_advance(disk), Advance::start_copy);
    disk.job = JobKind::copy;
    disk.by_staging_name = true;
    EXPECT_EQ(next_advance(disk), Advance::follow_copy);
    disk.job_followed = true;
    EXPECT_EQ(next_advance(disk), Advance::copy_by_name);
    disk.by_staging_name = false;
    EXPECT_EQ(next_advance(disk), Advance::compare);
}

TEST(Advance, TheCopyIsSweptBeforeTheOverlayIsOnAndNeverUnderIt) {
    Progress disk{.phase = Phase::overlaying, .live = Side::source};
    EXPECT_EQ(next_advance(disk), Advance::sweep_copy);
    disk.copy_swept = true;
    EXPECT_EQ(next_advance(disk), Advance::add_overlay);
    EXPECT_EQ(next_advance({.phase = Phase::overlaying, .live = Side::overlay}),
              Advance::check_overlay);
}

TEST(Advance, AJobThatHasVanishedIsNotStartedAgain) {
    EXPECT_EQ(next_advance({.way = Way::mirror, .job_started = true}), Advance::job_is_gone);
    EXPECT_EQ(next_advance({.way = Way::mirror, .libvirt_in_doubt = true}), Advance::start_copy);
    EXPECT_EQ(next_advance({.way = Way::shared, .libvirt_in_doubt = true}), Advance::job_is_gone);
}

TEST(Advance, ADiskWithoutItsJobHoldsUpTheOthersOnlyBeforeTheCommitPoint) {
    Progress disk{.phase = Phase::switching, .live = Side::overlay};
    EXPECT_EQ(next_advance(disk), Advance::job_is_gone);
    disk.committed = true;
    EXPECT_EQ(next_advance(disk), Advance::done);
}

TEST(Advance, ACommitPointIsWithdrawnOnlyIfLibvirtIsSureThatThereWasNoPivot) {
    Progress disk{.phase = Phase::switching,
                  .data = DataIn::switching,
                  .live = Side::overlay,
                  .job = JobKind::copy,
                  .ready = true};
    EXPECT_EQ(next_advance(disk), Advance::revert_claim);
    disk.libvirt_in_doubt = true;
    EXPECT_EQ(next_advance(disk), Advance::pivot);
}

/// The second at which a job is found to be outrun, if it is within two hours.
std::optional<int> outrun_at(const std::function<JobProgress(std::uint64_t)>& at_second) {
    Backlog backlog{Time()};
    for (int second = 1; second < 7200; ++second) {
        if (backlog.is_outrun(at_second(std::uint64_t(second)), Time() + seconds(second)))
            return second;
    }
    return std::nullopt;
}

TEST(Backlog, ThatNeverShrinksIsOutrunSoon) {
    EXPECT_EQ(outrun_at([](std::uint64_t done) { return JobProgress{done, done + 100}; }), 22);
}

TEST(Backlog, IsNotOutrunByABurstOrWhileItsDestinationIsDown) {
    EXPECT_FALSE(outrun_at(
        [](std::uint64_t done) { return JobProgress{done, done < 3600 ? 7200U : 7800U}; }));
    EXPECT_FALSE(outrun_at(
        [](std::uint64_t now) { return JobProgress{std::min<std::uint64_t>(now, 5), 100 + now}; }));
}

}  // namespace
}  // namespace poolshift::agent
