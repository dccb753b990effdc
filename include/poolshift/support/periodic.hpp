#pragma once

#include <functional>
#include <string>
#include <thread>

#include "poolshift/support/time.hpp"

namespace poolshift {

/// Returns false if a stop was requested.
bool sleep_unless_stopped(const std::stop_token& stop, Millis duration);

/// Runs a task on a thread of its own, at once and then after each interval. A failure is logged
/// when it differs from the one before, and the task is run again as usual.
class Periodic {
public:
    Periodic(std::string name, Millis interval, std::function<void()> task);

private:
    void run(const std::stop_token& stop);

    std::string name_;
    Millis interval_;
    std::function<void()> task_;

    std::jthread thread_;
};

}  // namespace poolshift
