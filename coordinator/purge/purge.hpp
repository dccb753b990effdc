#pragma once

#include "coordinator/journal/journal.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {

/// Removes each retired source that the request selects, unless there is a reason to keep it.
PurgeReport purge_retired(Journal& journal, Storage& storage, const PurgeRequest& request,
                          const Order& order);

}  // namespace poolshift
