#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "poolshift/model/time.hpp"

namespace poolshift {

/// Runs a task on a thread of its own, at once and then after each interval. A failure is logged
/// when it differs from the one before, and the task is run again as usual.
class Periodic {
public:
    Periodic(std::string name, Millis interval, std::function<void()> task);

    /// Runs the task again without waiting for the interval to end.
    void wake();

private:
    void run(const std::stop_token& stop);

    std::string name_;
    Millis interval_;
    std::function<void()> task_;
    std::mutex mutex_;
    std::condition_variable_any woken_;
    bool due_ = false;
    std::jthread thread_;
};

}  // namespace poolshift
