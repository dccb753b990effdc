#include "coordinator/journal.hpp"
#include "poolshift/model/json.hpp"

POOLSHIFT_CODEC(poolshift::MoveKey);
POOLSHIFT_CODEC(poolshift::MoveRecord);
POOLSHIFT_CODEC(poolshift::Retired);
