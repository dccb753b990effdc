#include "poolshift/support/time.hpp"

#include <fmt/core.h>

#include <charconv>
#include <ctime>
#include <thread>

#include "poolshift/support/error.hpp"

namespace poolshift {
namespace {

std::chrono::nanoseconds since_boot() {
    timespec now{};
    (void)clock_gettime(CLOCK_BOOTTIME, &now);  // fails only for an unknown clock
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

class RealClock : public Clock {
public:
    Time now() override { return std::chrono::floor<Millis>(boot_ + since_boot()); }
    void sleep(Millis duration) override { std::this_thread::sleep_for(duration); }

private:
    std::chrono::system_clock::time_point boot_ = std::chrono::system_clock::now() - since_boot();
};

}  // namespace

Clock& real_clock() {
    static RealClock clock;
    return clock;
}

std::string to_string(Time time) {
    const auto day = std::chrono::floor<std::chrono::days>(time);
    const std::chrono::year_month_day date(day);
    const std::chrono::hh_mm_ss clock(time - day);
    return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", int(date.year()),
                       unsigned(date.month()), unsigned(date.day()), clock.hours().count(),
                       clock.minutes().count(), clock.seconds().count(),
                       clock.subseconds().count());
}

Time parse_time(std::string_view text) {
    const auto number = [&](std::size_t offset, std::size_t digits) {
        unsigned value = 0;
        if (offset + digits <= text.size())
            std::from_chars(text.data() + offset, text.data() + offset + digits, value);
        return value;
    };
    using namespace std::chrono;
    const auto date = year(int(number(0, 4))) / month(number(5, 2)) / day(number(8, 2));
    const Time time = sys_days(date) + hours(number(11, 2)) + minutes(number(14, 2)) +
                      seconds(number(17, 2)) + Millis(number(20, 3));
    if (to_string(time) != text)
        throw Error(code::bad_record, fmt::format("'{}' is not a time", text));
    return time;
}

}  // namespace poolshift
