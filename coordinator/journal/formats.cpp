#include "coordinator/journal/stored.hpp"
#include "coordinator/records/batch_record.hpp"
#include "coordinator/records/events.hpp"
#include "coordinator/records/host_record.hpp"
#include "poolshift/model/json.hpp"

namespace poolshift {

POOLSHIFT_FORMAT(BackupLine, "backup-line");
POOLSHIFT_FORMAT(BackupMark, "backup");
POOLSHIFT_FORMAT(BatchRecord, "batch");
POOLSHIFT_FORMAT(FleetRecord, "fleet");
POOLSHIFT_FORMAT(HostRecord, "host");
POOLSHIFT_FORMAT(LoggedEvent, "event");
POOLSHIFT_FORMAT(MissedMove, "missed-move");
POOLSHIFT_FORMAT(MoveKey, "move-key");
POOLSHIFT_FORMAT(MoveRecord, "move");
POOLSHIFT_FORMAT(Notice, "notice");
POOLSHIFT_FORMAT(Retired, "retired");
POOLSHIFT_FORMAT(Signpost, "signpost");
POOLSHIFT_FORMAT(StoredAudit, "audit");
POOLSHIFT_FORMAT(StoredEntry, "batch-entry");
POOLSHIFT_FORMAT(StoredLevel, "level");
POOLSHIFT_FORMAT(User, "user");
POOLSHIFT_FORMAT(trust::Authority, "authority");

}  // namespace poolshift
