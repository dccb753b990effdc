#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "poolshift/support/time.hpp"

namespace poolshift::testing {

/// A promise is broken. Not a std::exception, so that the code under test cannot swallow it.
struct Violation {
    std::string what;
};

/// Simulated time, and the point at which a simulation gets to interfere with every fake.
class World : public Clock {
public:
    Time now() override { return now_; }

    void sleep(Millis duration) override {
        now_ += duration;
        if (on_sleep) on_sleep();
    }

    /// The fakes call this before and after each thing they do. It may throw.
    void step(std::string_view what) {
        now_ += Millis(1);
        if (on_step) on_step(what);
    }

    std::function<void(std::string_view)> on_step;
    std::function<void()> on_sleep;

private:
    Time now_{std::chrono::hours(500'000)};
};

}  // namespace poolshift::testing
