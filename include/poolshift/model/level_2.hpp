#pragma once

// These functions convert between levels 2 and 3. Level 2 only added optional fields to level 1, so
// both are read alike. Every later release must read them too, because backups and claims last.

#include "poolshift/model/json.hpp"

namespace poolshift {

void from_level_2(std::string_view kind, json::Value& document);
/// Returns the level that the document then has, which need not be the fleet's.
int to_level_2_or_3(int level, std::string_view kind, json::Value& document);

}  // namespace poolshift
