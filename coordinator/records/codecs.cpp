#include "coordinator/records/audit_report.hpp"
#include "coordinator/records/batch.hpp"
#include "coordinator/records/deletion.hpp"
#include "coordinator/records/events.hpp"
#include "coordinator/records/fleet.hpp"
#include "poolshift/model/json.hpp"

namespace poolshift {

POOLSHIFT_CODEC(Answer);
POOLSHIFT_CODEC(AuditFilter);
POOLSHIFT_CODEC(AuditReport);
POOLSHIFT_CODEC(AuthorityKey);
POOLSHIFT_CODEC(AuthorityStatus);
POOLSHIFT_CODEC(BackupSummary);
POOLSHIFT_CODEC(Batch);
POOLSHIFT_CODEC(BatchList);
POOLSHIFT_CODEC(BatchPlan);
POOLSHIFT_CODEC(BatchRequest);
POOLSHIFT_CODEC(ClusterList);
POOLSHIFT_CODEC(DeletionReport);
POOLSHIFT_CODEC(DeletionRequest);
POOLSHIFT_CODEC(DowngradeRequest);
POOLSHIFT_CODEC(EnrolledList);
POOLSHIFT_CODEC(Event);
POOLSHIFT_CODEC(EventList);
POOLSHIFT_CODEC(FinishRequest);
POOLSHIFT_CODEC(FleetStatus);
POOLSHIFT_CODEC(HealthReport);
POOLSHIFT_CODEC(Job);
POOLSHIFT_CODEC(JobList);
POOLSHIFT_CODEC(LevelStatus);
POOLSHIFT_CODEC(Limit);
POOLSHIFT_CODEC(MoveRequest);
POOLSHIFT_CODEC(Plan);
POOLSHIFT_CODEC(PurgeReport);
POOLSHIFT_CODEC(PurgeRequest);
POOLSHIFT_CODEC(RecoverRequest);
POOLSHIFT_CODEC(RepairReport);
POOLSHIFT_CODEC(RepairRequest);
POOLSHIFT_CODEC(Reschedule);
POOLSHIFT_CODEC(RetypeReport);
POOLSHIFT_CODEC(StateMove);
POOLSHIFT_CODEC(StatePlace);
POOLSHIFT_CODEC(Token);
POOLSHIFT_CODEC(TokenReply);
POOLSHIFT_CODEC(TokenRequest);
POOLSHIFT_CODEC(UpgradeRequest);
POOLSHIFT_CODEC(UpgradeStatus);
POOLSHIFT_CODEC(UserList);
POOLSHIFT_CODEC(Workflow);
POOLSHIFT_CODEC(WorkflowList);

}  // namespace poolshift
