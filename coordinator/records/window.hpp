#pragma once

#include <bitset>

#include "poolshift/support/time.hpp"

namespace poolshift {

/// A window is a part of some days of the week, in one time zone. It may span midnight, and then
/// belongs to the day on which it begins.
class CutoverWindow {
public:
    /// Parses "[Mon-Fri,Sun] 22:00-04:00 [Europe/Berlin]". An empty text means always open.
    static CutoverWindow parse(std::string_view text);
    /// Checks a stored window. If its zone is newer than this host's list, the window stays shut.
    static bool is_open(std::string_view text, Time time);

    bool holds(Time time) const;

private:
    /// Bit 0 is Sunday.
    std::bitset<7> days_ = std::bitset<7>().set();
    std::chrono::minutes from_{};
    std::chrono::minutes length_ = std::chrono::days(1);
    /// An empty zone means UTC.
    std::u16string zone_;
};

}  // namespace poolshift
