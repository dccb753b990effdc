#pragma once

// These classes limit how much the copiers of one process do at once.

#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace poolshift::ceph {

/// Hands out units of something scarce. If none are taken, a request of any size is granted.
class Budget {
public:
    /// A share gives its units back when it is destroyed.
    using Share = std::shared_ptr<void>;

    /// A waiting thread calls this a few times a second. It can end the wait by throwing.
    using OnWaiting = std::function<void()>;

    explicit Budget(std::uint64_t units) : units_(units) {}

    Share take(std::uint64_t units, const OnWaiting& waiting);
    void resize(std::uint64_t units);
    /// Returns true if all units were in use at some time since the last call.
    bool was_filled();

private:
    /// One thread at a time waits for room, so that small requests cannot starve a large one.
    std::timed_mutex turn_;
    std::mutex mutex_;
    std::condition_variable room_;
    std::uint64_t units_;
    std::uint64_t taken_ = 0;
    bool filled_ = false;
};

/// Tells from the times of small reads whether a copy makes guests wait.
class GuestLatency {
public:
    /// Takes a round's median and slowest read, and returns true if the median is too long.
    bool is_too_long(double seconds, double slowest, bool at_narrowest);

private:
    double smoothed_ = 0;
    double shortest_ = 0;
};

/// Finds how many objects to work on at once. A wider window must bring more throughput, and must
/// not make guests wait. So it widens on a cluster that is slow but idle, and narrows on a busy
/// one.
class WidthSearch {
public:
    static constexpr auto widths =
        std::to_array<std::size_t>({2, 3, 4, 6, 9, 14, 21, 32, 48, 64, 96, 144, 216, 324, 486});

    explicit WidthSearch(std::size_t widest) : widest_(widest) {}

    std::size_t width() const { return widths.at(step_); }
    /// Records that objects took `mean` seconds at this width. The window widens only if it was
    /// `filled`.
    void note(double mean, bool filled, bool guests_wait);

private:
    /// Returns true if this width gains enough over the one before. An untried width passes.
    bool pays(std::size_t step) const;

    std::size_t widest_;
    std::size_t step_ = 2;
    /// Holds the mean time of an object at each width, or zero if that is not known. It is infinite
    /// if guests waited.
    std::array<double, widths.size()> means_{};
    std::size_t rounds_ = 0;
};

/// Limits the number of objects in flight.
class ObjectWindow {
public:
    using Clock = std::chrono::steady_clock;
    static constexpr std::size_t narrowest = WidthSearch::widths.front();

    /// Returns the most objects that pools of this many OSDs can work on.
    static std::size_t widest_for(std::size_t osds);
    /// Returns the window that all copiers of this `kind` share. It lasts while one holds it.
    static std::shared_ptr<ObjectWindow> shared(const std::string& kind, std::size_t widest);

    explicit ObjectWindow(std::size_t widest) : search_(widest) {}

    Budget::Share enter(const Budget::OnWaiting& waiting) { return places_.take(1, waiting); }
    std::size_t width();
    /// Records that an object is done, which entered the window at `entered`.
    void note(Clock::time_point entered);
    /// Times a small read from each of the two pools, unless this round has enough of those.
    void probe(const std::array<std::function<void()>, 2>& reads);

private:
    void end_round_if_complete();

    std::mutex mutex_;
    WidthSearch search_;
    Budget places_{search_.width()};
    std::size_t samples_ = 0;
    std::chrono::duration<double> total_{};
    std::array<GuestLatency, 2> latencies_;
    std::array<std::vector<double>, 2> probes_;
    std::size_t probes_begun_ = 0;
    Clock::time_point resized_{};
};

}  // namespace poolshift::ceph
