#pragma once

#include "coordinator/journal/stored.hpp"

namespace poolshift {

/// Takes a journal of level 1 to level 2, for good. The caller holds the lease. Throws, with
/// nothing changed, if a record cannot be read or a cutover of level 1 has not ended.
void migrate_journal(Store& store, Time now);

}  // namespace poolshift
