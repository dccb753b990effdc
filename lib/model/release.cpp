// What sets one release apart. A new level raises the range here, and gives the two conversions
// its changes; tests/levels/release.cpp shows how. docs/upgrading.md has the rules.

#include "poolshift/model/json.hpp"

namespace poolshift {

std::string_view version() { return POOLSHIFT_VERSION; }

LevelRange supported_levels() { return {1, 1}; }

void json::from_level(int /*level*/, std::string_view /*kind*/, Value& /*document*/) {}

void json::to_level(int /*level*/, std::string_view /*kind*/, Value& /*document*/) {}

}  // namespace poolshift
