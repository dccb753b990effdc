#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>

#include "poolshift/support/time.hpp"

namespace poolshift {

/// Keeps writers to a rate that may change at any time. They write first, and then wait until what
/// they wrote is paid for. The class is thread-safe.
class Pacer {
public:
    /// Adds the bytes to the debt, and returns how long the caller must now wait. A rate of zero
    /// means no limit.
    Millis delay_for(std::uint64_t bytes, std::uint64_t per_second, Time now) {
        const std::scoped_lock lock(mutex_);
        const double rate = double(per_second) / 1000;
        const auto elapsed = std::max(now - paid_until_, Millis(0));
        const double paid = paid_until_ == Time() ? 0 : rate * double(elapsed.count());
        debt_ = per_second == 0 ? 0 : std::max(debt_ - paid, -rate * credit_ms) + double(bytes);
        paid_until_ = std::max(now, paid_until_);
        return Millis(debt_ > 0 ? std::int64_t(debt_ / rate) : 0);
    }

private:
    /// This credit makes up for oversleeping, and is too short for a burst.
    static constexpr double credit_ms = 200;

    std::mutex mutex_;
    double debt_ = 0;
    Time paid_until_{};
};

}  // namespace poolshift
