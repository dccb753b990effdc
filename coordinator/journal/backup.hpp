#pragma once

#include <string>
#include <string_view>

#include <filesystem>
#include "coordinator/journal/stored.hpp"

namespace poolshift {

/// Returns the whole journal as JSON lines, with the authority's key from the folder `keys`. The
/// caller need not lead.
std::string make_backup(Store& store, const std::filesystem::path& keys, Time now);

/// Throws unless the backup is whole, and of a level that this program reads.
void check_backup(std::string_view backup);

/// Replaces the journal, and deposes any leader. Throws, with nothing changed, unless the whole
/// backup can be read at the fleet's level. Returns how many moves were unfinished in it. The
/// authority's key goes into the folder `keys`, unless that is empty.
std::size_t restore_backup(Store& store, std::string_view backup, const std::filesystem::path& keys,
                           Time now);

}  // namespace poolshift
