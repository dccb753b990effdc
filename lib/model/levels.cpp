#include "poolshift/model/levels.hpp"

#include <fmt/core.h>

#include <mutex>

#include "poolshift/support/error.hpp"

namespace poolshift {
namespace {

std::mutex known_mutex;
std::optional<FleetLevel> known;

}  // namespace

void require_level(const FleetLevel& fleet, LevelRange range, std::string_view who) {
    if (range.holds(fleet.level) && range.holds(fleet.oldest)) return;
    const bool too_old = range.newest < fleet.level;
    auto remedy = fmt::format(
        "No level can be skipped. Install a version that supports the levels {} and {} on every "
        "member, and run `poolshift upgrade finalize`.",
        fleet.oldest, fleet.oldest + 1);
    if (too_old) {
        remedy = fmt::format(
            "Install a version that supports level {}. To go back instead, run `poolshift "
            "downgrade enable --to {}` with such a version, and wait until `poolshift downgrade "
            "status` says that it is done.",
            fleet.level, fleet.level - 1);
    } else if (fleet.oldest == 1) {
        remedy =
            "Stop every coordinator, and start one of this version. It takes the fleet to level 2, "
            "for good.";
    }
    throw Error(
        code::unsupported_level,
        fmt::format("{} supports the levels {} to {}, and the fleet has records of level {}", who,
                    range.oldest, range.newest, too_old ? fleet.level : fleet.oldest),
        std::move(remedy));
}

FleetLevel fleet_level() {
    const std::scoped_lock lock(known_mutex);
    const int oldest = supported_levels().oldest;
    return known.value_or(FleetLevel{oldest, oldest, oldest});
}

void adopt_level(const FleetLevel& level) {
    const std::scoped_lock lock(known_mutex);
    if (known && level.generation < known->generation) return;
    require_level(level, supported_levels(), fmt::format("poolshift {}", version()));
    known = level;
}

}  // namespace poolshift
