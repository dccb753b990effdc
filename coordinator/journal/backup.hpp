#pragma once

#include <string>
#include <string_view>

#include "coordinator/journal/stored.hpp"

namespace poolshift {

/// The whole journal as JSON lines, with the authority's key. It needs no leadership.
std::string make_backup(Store& store, Time now);

/// Throws unless it is whole, and of a level that this program reads.
void check_backup(std::string_view backup);

/// Replaces the journal, and deposes any leader. Throws, with nothing changed, unless the whole
/// backup can be read at the fleet's level. Returns how many moves were unfinished in it.
std::size_t restore_backup(Store& store, std::string_view backup, Time now);

}  // namespace poolshift
