#include "agents/host/cutover_record.hpp"
#include "poolshift/model/json.hpp"

POOLSHIFT_CODEC(poolshift::agent::CutoverRecord);
POOLSHIFT_CODEC(poolshift::agent::SeenEpoch);
