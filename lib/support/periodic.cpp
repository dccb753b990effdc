#include "poolshift/support/periodic.hpp"

#include <condition_variable>
#include <mutex>

#include "poolshift/support/log.hpp"

namespace poolshift {

bool sleep_unless_stopped(const std::stop_token& stop, Millis duration) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    return !std::condition_variable_any().wait_for(lock, stop, duration,
                                                   [&] { return stop.stop_requested(); });
}

Periodic::Periodic(std::string name, Millis interval, std::function<void()> task)
    : name_(std::move(name)),
      interval_(interval),
      task_(std::move(task)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Periodic::run(const std::stop_token& stop) {
    std::string last_failure;
    while (!stop.stop_requested()) {
        try {
            task_();
            last_failure.clear();
        } catch (const std::exception& error) {
            if (last_failure != error.what()) log::warning(name_.c_str(), error.what());
            last_failure = error.what();
        }
        sleep_unless_stopped(stop, interval_);
    }
}

}  // namespace poolshift
