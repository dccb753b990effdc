#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace poolshift {

using Millis = std::chrono::milliseconds;
using Time = std::chrono::sys_time<Millis>;

class Clock {
public:
    virtual ~Clock() = default;
    virtual Time now() = 0;
    virtual void sleep(Millis duration) = 0;
};

/// Returns a clock that is the time of day at the program's start, advanced by the boot clock. So
/// setting the machine's time neither ends nor stretches a deadline.
Clock& real_clock();

/// Formats the time as RFC 3339 in UTC, with milliseconds.
std::string to_string(Time time);
Time parse_time(std::string_view text);

}  // namespace poolshift
