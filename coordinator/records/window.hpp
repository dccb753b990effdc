#pragma once

#include <bitset>

#include "poolshift/support/time.hpp"

namespace poolshift {

/// A part of some days of the week, by the clocks of one time zone. It may span midnight, and then
/// belongs to the day on which it begins.
class CutoverWindow {
public:
    /// "[Mon-Fri,Sun] 22:00-04:00 [Europe/Berlin]", or empty for always.
    static CutoverWindow parse(std::string_view text);
    /// For a stored one. Its zone may be newer than this host's list, and it then stays shut.
    static bool is_open(std::string_view text, Time time);

    bool holds(Time time) const;

private:
    /// From Sunday.
    std::bitset<7> days_ = std::bitset<7>().set();
    std::chrono::minutes from_{};
    std::chrono::minutes length_ = std::chrono::days(1);
    /// Empty for UTC.
    std::u16string zone_;
};

}  // namespace poolshift
