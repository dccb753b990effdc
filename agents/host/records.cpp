#include "agents/host/cutover/record.hpp"
#include "agents/host/level1/cutover_record.hpp"
#include "agents/host/seen.hpp"
#include "poolshift/model/json.hpp"

namespace poolshift {

POOLSHIFT_FORMAT(agent::CutoverRecord, "guest-cutover");
POOLSHIFT_FORMAT(agent::level1::CutoverRecord, "cutover");
POOLSHIFT_FORMAT(agent::SeenEpoch, "seen-epoch");
POOLSHIFT_FORMAT(agent::SeenLevel, "seen-level");

}  // namespace poolshift
