#pragma once

#include <bitset>
#include <optional>

#include "poolshift/support/time.hpp"

namespace poolshift {

/// A window is a part of some days of the week, in one time zone. It may span midnight, and then
/// belongs to the day on which it begins.
class CutoverWindow {
public:
    /// Parses "[2027-03-01[..2027-03-14]] [Mon-Fri,Sun] 22:00-04:00 [Europe/Berlin]". An empty text
    /// means always open.
    static CutoverWindow parse(std::string_view text);
    /// Checks a stored window. If its zone is newer than this host's list, the window stays shut.
    static bool is_open(std::string_view text, Time time);

    /// Returns the first time from `now` on at which a stored window is open, if there is one.
    static std::optional<Time> opens(std::string_view text, Time now);
    /// Throws unless the text is a window that will be open.
    static void check(std::string_view text, Time now);
    bool holds(Time time) const;

private:
    /// Takes any dates off the front of the text.
    void take_dates(std::string_view& text);
    Millis offset_at(Time time) const;

    std::chrono::sys_days first_ = std::chrono::sys_days::min();
    std::chrono::sys_days last_ = std::chrono::sys_days::max();
    /// Bit 0 is Sunday.
    std::bitset<7> days_ = std::bitset<7>().set();
    std::chrono::minutes from_{};
    std::chrono::minutes length_ = std::chrono::days(1);
    /// An empty zone means UTC.
    std::u16string zone_;
};

}  // namespace poolshift
