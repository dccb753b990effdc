#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace poolshift::ceph {

/// How many objects a copier works on at once. A guest's writes wait at the OSDs behind whatever
/// the copier has queued there, so the window follows the queue: the time that an object takes
/// beyond the shortest yet seen is waiting, for the guest as for us. Distance alone makes no
/// queue, so the window grows wide on a cluster that is slow but idle.
class ObjectWindow {
public:
    using Seconds = std::chrono::duration<double>;

    explicit ObjectWindow(std::size_t widest) : widest_(widest) {}

    /// Waits for room, and runs `work`.
    template <class Work>
    void run(const Work& work) {
        std::unique_lock lock(mutex_);
        room_.wait(lock, [&] { return busy_ < width_; });
        ++busy_;
        lock.unlock();
        const auto start = std::chrono::steady_clock::now();
        try {
            work();
        } catch (...) {
            leave({});
            throw;
        }
        leave(std::chrono::steady_clock::now() - start);
    }

    /// The width to go on with, after objects took `mean` on average.
    static std::size_t adjusted(std::size_t width, Seconds shortest, Seconds mean) {
        const double queued = double(width) * (1 - shortest / mean);
        if (queued > 2 * most_queued) return width / 2;
        if (queued > most_queued) return width - 1;
        return queued < most_queued / 2 ? width + 1 + width / 4 : width;
    }

private:
    /// Objects. Fewer would leave the OSDs idle between them.
    static constexpr double most_queued = 2;
    static constexpr std::size_t fewest_samples = 4;

    void leave(Seconds took) {
        const std::scoped_lock lock(mutex_);
        --busy_;
        total_ += took;
        if (++samples_ >= std::max(width_, fewest_samples)) {
            const auto mean = total_ / double(samples_);
            shortest_ = std::min(shortest_, mean);
            width_ = std::min(widest_, adjusted(width_, shortest_, mean));
            total_ = {};
            samples_ = 0;
        }
        room_.notify_all();
    }

    const std::size_t widest_;
    std::mutex mutex_;
    std::condition_variable room_;
    std::size_t width_ = 2;
    std::size_t busy_ = 0;
    std::size_t samples_ = 0;
    Seconds total_{};
    Seconds shortest_ = Seconds::max();
};

}  // namespace poolshift::ceph
