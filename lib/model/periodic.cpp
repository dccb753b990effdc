#include "poolshift/model/periodic.hpp"

#include "poolshift/model/log.hpp"

namespace poolshift {

Periodic::Periodic(std::string name, Millis interval, std::function<void()> task)
    : name_(std::move(name)),
      interval_(interval),
      task_(std::move(task)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Periodic::wake() {
    const std::scoped_lock lock(mutex_);
    due_ = true;
    woken_.notify_one();
}

void Periodic::run(const std::stop_token& stop) {
    std::string last_failure;
    while (!stop.stop_requested()) {
        try {
            task_();
            last_failure.clear();
        } catch (const std::exception& error) {
            if (last_failure != error.what()) log::warning(name_, error.what());
            last_failure = error.what();
        }
        std::unique_lock lock(mutex_);
        woken_.wait_for(lock, stop, interval_, [&] { return due_; });
        due_ = false;
    }
}

}  // namespace poolshift
