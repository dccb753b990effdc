#include "coordinator/audit/report.hpp"
#include "coordinator/job.hpp"
#include "poolshift/model/json.hpp"

POOLSHIFT_CODEC(poolshift::AuditFilter);
POOLSHIFT_CODEC(poolshift::AuditReport);
POOLSHIFT_CODEC(poolshift::FleetStatus);
POOLSHIFT_CODEC(poolshift::Job);
POOLSHIFT_CODEC(poolshift::JobList);
POOLSHIFT_CODEC(poolshift::MoveRequest);
POOLSHIFT_CODEC(poolshift::Plan);
POOLSHIFT_CODEC(poolshift::PurgeReport);
POOLSHIFT_CODEC(poolshift::PurgeRequest);
POOLSHIFT_CODEC(poolshift::RepairReport);
POOLSHIFT_CODEC(poolshift::RepairRequest);
