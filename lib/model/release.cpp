// This file has what differs between releases. A new level raises the range here, and adds its
// changes to the two conversions, as in tests/levels/release.cpp. docs/upgrading.md has the rules.

#include "poolshift/model/level_2.hpp"

namespace poolshift {

std::string_view version() { return POOLSHIFT_VERSION; }

LevelRange supported_levels() { return {2, 3}; }

void json::from_level(int level, std::string_view kind, Value& document) {
    if (level <= 2) from_level_2(kind, document);
}

int json::to_level(int level, std::string_view kind, Value& document) {
    return to_level_2_or_3(level, kind, document);
}

}  // namespace poolshift
