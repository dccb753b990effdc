// What the moves of one leader share: rounds of calls to the hosts, and the window on the OSDs.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>

#include "coordinator/fleet/rounds.hpp"
#include "lib/ceph/data/window.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::testing {
namespace {

TEST(Rounds, AnswerEachQuestionFromARoundThatBeganAfterIt) {
    struct Answer {
        std::vector<std::string> subjects;
        int began;
    };
    Rounds<Answer> rounds;
    std::atomic<int> clock = 0;
    std::atomic<int> run = 0;
    constexpr int questions = 400;
    for_each_index(questions, 8, [&](std::size_t index) {
        const int asked = ++clock;
        const auto answer = rounds.ask({std::to_string(index)}, [&](const auto& subjects) {
            ++run;
            Answer made{subjects, ++clock};
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
            return made;
        });
        EXPECT_GT(answer.began, asked);
        EXPECT_EQ(std::ranges::count(answer.subjects, std::to_string(index)), 1);
    });
    EXPECT_LT(run, questions);
}

TEST(Budget, LetsATakerThatWaitsGiveUpAndLosesNothingByThat) {
    ceph::Budget budget(4);
    const auto give_up = [] { throw std::runtime_error("cancelled"); };
    auto all = budget.take(8, give_up);
    EXPECT_THROW(budget.take(1, give_up), std::runtime_error);
    all.reset();
    all = budget.take(3, give_up);
    EXPECT_NO_THROW(budget.take(1, give_up));
}

/// The mean width on a cluster where an object takes `distance` seconds, or else its turn at
/// `capacity` objects a second.
double settled_width(ceph::WidthSearch& search, double distance, double capacity) {
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same jitter in each run
    double sum = 0;
    for (int round = -20; round < 100; ++round) {
        const auto width = double(search.width());
        const double jitter = 0.96 + double(random() % 9) / 100;
        search.note(std::max(distance, width / capacity) * jitter, true, false);
        if (round >= 0) sum += width;
    }
    return sum / 100;
}

TEST(Window, IsAsWideAsGainsThroughputAndAsThePoolsHaveOsds) {
    const auto widest = ceph::ObjectWindow::widest_for(1);
    ceph::WidthSearch near(widest);
    EXPECT_LT(settled_width(near, 0.03, 100), 5);
    ceph::WidthSearch far(widest);
    EXPECT_NEAR(settled_width(far, 0.3, 1000), 57, 7);
    EXPECT_NEAR(settled_width(far, 0.3, 50), 15, 7);
    ceph::WidthSearch large(ceph::ObjectWindow::widest_for(200));
    EXPECT_GT(settled_width(large, 0.1, 10'000), 300);
}

TEST(Window, StaysNarrowerThanMakesGuestsWaitEvenIfItWouldGain) {
    ceph::WidthSearch search(ceph::ObjectWindow::widest_for(200));
    ceph::GuestLatency latency;
    int waits = 0;
    for (int round = 0; round < 200; ++round) {
        const auto width = search.width();
        const double wait = width > 20 ? 0.03 : 0.01;
        const bool too_long = latency.is_too_long(wait, wait, width == 2);
        waits += too_long ? 1 : 0;
        search.note(0.1, true, too_long);
        EXPECT_LE(search.width(), 21U);
    }
    EXPECT_GE(search.width(), 9U);
    EXPECT_LT(waits, 20);
    for (int round = 0; round < 8; ++round)
        search.note(0.1, true, latency.is_too_long(1, 1, false));
    EXPECT_EQ(search.width(), 2U);
}

TEST(Window, TakesNoLuckyRoundForWhatGuestsUsuallyWait) {
    ceph::GuestLatency latency;
    EXPECT_FALSE(latency.is_too_long(0.02, 0.03, false));
    EXPECT_FALSE(latency.is_too_long(0.003, 0.005, false));
    EXPECT_FALSE(latency.is_too_long(0.03, 0.04, false));
}

TEST(Window, ThatALimitKeepsHalfEmptyDoesNotWiden) {
    ceph::WidthSearch search(64);
    for (int round = 0; round < 50; ++round) search.note(0.1, false, false);
    EXPECT_LE(search.width(), 4U);
}

}  // namespace
}  // namespace poolshift::testing
