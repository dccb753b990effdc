#pragma once

#include <string>

#include "coordinator/journal/journal.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// Stops guarding the names that new images have taken. Each call checks one page of the records
/// before the move `position`, and advances `position`. Throws if a cluster is out of reach.
void release_reused_names(Journal& journal, ImageReader& storage, std::string& position);

}  // namespace poolshift
