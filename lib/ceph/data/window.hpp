#pragma once

// How much the copiers of one process do at once.

#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

namespace poolshift::ceph {

/// Units of something scarce. One taker always gets in, however much it asks for.
class Budget {
public:
    /// Gives its units back when it is destroyed.
    using Share = std::shared_ptr<void>;

    /// Is called a few times a second, and ends the wait by throwing.
    using OnWaiting = std::function<void()>;

    explicit Budget(std::uint64_t units) : units_(units) {}

    Share take(std::uint64_t units, const OnWaiting& waiting);
    void resize(std::uint64_t units);
    /// Whether all of it was in use at some time since the last call.
    bool was_filled();

private:
    /// One taker waits for room at a time, so that small ones cannot keep a large one out.
    std::timed_mutex turn_;
    std::mutex mutex_;
    std::condition_variable room_;
    std::uint64_t units_;
    std::uint64_t taken_ = 0;
    bool filled_ = false;
};

/// Finds how many objects to work on at once, from how long they take. A wider window must bring
/// more throughput: otherwise it only makes a queue at the OSDs, behind which a guest's writes
/// wait. So it grows wide on a cluster that is slow but idle, and narrows on one that is busy.
class WidthSearch {
public:
    static constexpr std::array<std::size_t, 10> widths{2, 3, 4, 6, 9, 14, 21, 32, 48, 64};

    std::size_t width() const { return widths.at(step_); }
    /// Objects took `mean` seconds at this width. Only a window that was `filled` has shown that it
    /// could be wider.
    void note(double mean, bool filled);

private:
    bool queues(std::size_t step) const;
    /// Against the width before it. One that has not been tried is taken to.
    bool pays(std::size_t step) const;

    std::size_t step_ = 2;
    /// Zero where it is not known.
    std::array<double, widths.size()> means_{};
    double shortest_ = 0;
    std::size_t rounds_ = 0;
};

/// The places for objects in flight.
class ObjectWindow {
public:
    using Clock = std::chrono::steady_clock;
    static constexpr std::size_t narrowest = WidthSearch::widths.front();
    static constexpr std::size_t widest = WidthSearch::widths.back();

    /// The same window for every copier that does this kind of work, for as long as one holds it.
    static std::shared_ptr<ObjectWindow> shared(const std::string& kind);

    Budget::Share enter(const Budget::OnWaiting& waiting) { return places_.take(1, waiting); }
    /// An object that entered then is done.
    void note(Clock::time_point entered);

private:
    std::mutex mutex_;
    WidthSearch search_;
    Budget places_{search_.width()};
    std::size_t samples_ = 0;
    std::chrono::duration<double> total_{};
    Clock::time_point resized_{};
};

}  // namespace poolshift::ceph
