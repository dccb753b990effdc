#include "poolshift/support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>
#include <vector>

namespace poolshift {
namespace {

/// Runs each task at once, on an idle thread or a new one. A pool of a fixed size would let calls
/// that hang hold up all others, and a thread for each call took a fifth of a small move's CPU
/// time.
class Helpers {
public:
    static Helpers& all() {
        // It is never destroyed, since its threads may outlive main.
        static auto& helpers = *new Helpers;
        return helpers;
    }

    std::future<void> start(const std::function<void()>& work) {
        std::unique_lock lock(mutex_);
        if (idle_ == tasks_.size()) {
            std::thread([this] { serve(); }).detach();
            ++idle_;
        }
        auto done = tasks_.emplace_back(work).get_future();
        lock.unlock();
        added_.notify_one();
        return done;
    }

private:
    void serve() {
        std::unique_lock lock(mutex_);
        while (added_.wait_for(lock, std::chrono::seconds(1), [&] { return !tasks_.empty(); })) {
            auto task = std::move(tasks_.front());
            tasks_.pop_front();
            --idle_;
            lock.unlock();
            task();
            lock.lock();
            ++idle_;
        }
        --idle_;
    }

    std::mutex mutex_;
    std::condition_variable added_;
    std::deque<std::packaged_task<void()>> tasks_;
    std::size_t idle_ = 0;
};

}  // namespace

void for_each_index(std::size_t count, std::size_t threads,
                    const std::function<void(std::size_t)>& work) {
    std::atomic<std::size_t> next = 0;
    std::mutex mutex;
    std::exception_ptr failure;
    const auto guarded = [&](const auto& part) {
        try {
            part();
        } catch (...) {
            next = count;
            const std::scoped_lock lock(mutex);
            if (!failure) failure = std::current_exception();
        }
    };
    const auto drain = [&] {
        for (std::size_t index = next++; index < count; index = next++) work(index);
    };
    std::vector<std::future<void>> helpers;
    helpers.reserve(std::min(count, threads));
    guarded([&] {
        while (helpers.size() + 1 < std::min(count, threads))
            helpers.push_back(Helpers::all().start([&] { guarded(drain); }));
        drain();
    });
    for (const auto& helper : helpers) helper.wait();
    if (failure) std::rethrow_exception(failure);
}

void at_once(Calls calls) {
    for_each_index(calls.size(), calls.size(), [&](std::size_t index) { calls.begin()[index](); });
}

}  // namespace poolshift
