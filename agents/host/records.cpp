#include "agents/host/cutover_record.hpp"
#include "poolshift/model/json.hpp"

namespace poolshift {

POOLSHIFT_FORMAT(agent::CutoverRecord, "cutover");
POOLSHIFT_FORMAT(agent::SeenEpoch, "seen-epoch");
POOLSHIFT_FORMAT(agent::SeenLevel, "seen-level");

}  // namespace poolshift
