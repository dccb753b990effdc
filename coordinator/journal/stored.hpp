#pragma once

// These functions read the journal. The caller need not lead.

#include "coordinator/journal/records.hpp"
#include "coordinator/journal/writer.hpp"
#include "coordinator/records/retired.hpp"
#include "poolshift/trust/trust.hpp"

namespace poolshift {

/// Holds the moves that have not ended, and the sources that have not been purged.
struct JournalContents {
    std::vector<MoveRecord> moves{};
    std::vector<Retired> retired{};
};

/// Returns nothing if there is no journal.
std::optional<FleetLevel> stored_levels(Store& store);
std::optional<Member> stored_leader(Store& store);
std::optional<trust::Authority> stored_authority(Store& store);
FleetRecord stored_fleet(Store& store);
JournalContents stored_contents(Store& store);

/// Throws unless this program can read the record, as the kind that its key stands for.
void check_record(JournalObject object, const std::string& name, const std::string& text);

}  // namespace poolshift
