#include "agents/host/cutover/record.hpp"
#include "agents/host/seen.hpp"
#include "poolshift/model/json.hpp"

namespace poolshift {

POOLSHIFT_FORMAT(agent::CutoverRecord, "guest-cutover");
POOLSHIFT_FORMAT(agent::SeenEpoch, "seen-epoch");
POOLSHIFT_FORMAT(agent::SeenLevel, "seen-level");

}  // namespace poolshift
