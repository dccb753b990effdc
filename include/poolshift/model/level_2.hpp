#pragma once

// The conversions between the levels 2 and 3. Level 2 only added optional fields to level 1, so
// both are read in the same way. Every later release reads them too: backups and claims last.

#include "poolshift/model/json.hpp"

namespace poolshift {

void from_level_2(std::string_view kind, json::Value& document);
/// Returns the level that the document then has, which need not be the fleet's.
int to_level_2_or_3(int level, std::string_view kind, json::Value& document);

}  // namespace poolshift
