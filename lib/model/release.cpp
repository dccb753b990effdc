// What sets one release apart. A new level raises the range here, and gives the two conversions
// its changes; tests/levels/release.cpp shows how. docs/upgrading.md has the rules.

#include "poolshift/model/json.hpp"

namespace poolshift {

std::string_view version() { return POOLSHIFT_VERSION; }

LevelRange supported_levels() { return {1, 2}; }

// Level 2 only adds optional fields and new kinds.
void json::from_level(int /*level*/, std::string_view /*kind*/, Value& /*document*/) {}

int json::to_level(int level, std::string_view kind, Value& document) {
    return level == 1 && lower_to_level_1(kind, document) ? 1 : 2;
}

}  // namespace poolshift
