#pragma once

// Looking after the sources in the trash.

#include <string>

#include "coordinator/journal.hpp"

namespace poolshift {

/// Removes each retired source whose deferment has ended, and that has no watcher and no child.
PurgeReport purge_retired(Journal& journal, Storage& storage, Time now, bool dry_run);

/// Stops guarding the names that new images have taken. Looks at a bounded number of them,
/// those after the move `after`, and returns where to go on.
std::string release_reused_names(Journal& journal, Storage& storage, const std::string& after);

}  // namespace poolshift
