#pragma once

// Looking after the sources in the trash.

#include <string>

#include "coordinator/journal/journal.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift {

/// Removes each retired source whose deferment has ended, and that has no watcher and no child.
PurgeReport purge_retired(Journal& journal, ImageWriter& storage, Time now, bool dry_run);

/// Stops guarding the names that new images have taken. Looks at a bounded number of them,
/// those before the move `position`, which it advances. Throws if a cluster is out of reach.
void release_reused_names(Journal& journal, ImageReader& storage, std::string& position);

}  // namespace poolshift
