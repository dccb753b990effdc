"""Checks a retype or a migration that Cinder's scheduler has sent, and starts its move or refuses it."""
import json
import uuid
from typing import Any, Optional

from cinder import compute, exception, objects, quota
from cinder.db import api as db
from cinder.scheduler import rpcapi
from cinder.volume import volume_types, volume_utils

from . import cinder_records as records
from .client import Json, Refused
from .hand_over import CINDER, UNSETTLED, WAY_OUT, details_of, has_ended, is_left_over, parties_of, refusal

# A batch's retype has this prefix and the move's id as its request id. Cinder hands that on from call to call.
BATCH_REQUEST = "req-poolshift-"
# In these states, Nova is about to ask for new attachments, which Cinder refuses during a retype.
REATTACHING = ("RESIZE", "REBUILD")
AT_REST = ("available", "in-use")


def batch_move_of(context: Any) -> str:
    return str(context.request_id)[len(BATCH_REQUEST):] if context.request_id.startswith(BATCH_REQUEST) else ""


class Request:
    def __init__(self, driver: Any, context: Any, volume: Any, host: Json, kind: Optional[str],
                 reservations: list[str]) -> None:
        self.context, self.volume, self.host, self.kind = context, volume, host, kind
        self._driver, self._hand_overs, self._admin = driver, driver.hand_overs, context.elevated()
        self._source = f"{driver.pool}/{volume.name}"
        self.details = {"volume": volume.id, "from": records.backend(volume), "to": records.backend(host),
                        "old_type": volume.volume_type_id, "type": kind or "", "reservations": ",".join(reservations)}

    def start(self) -> None:
        job = self._hand_overs.moving(self._source)
        if batch_move_of(self.context) not in ("", (job or {}).get("id")):
            raise refusal("cancelled", "its batch no longer moves it")
        if job is None:
            self._start_move()
            return
        if "agreement" in job and "from" in details_of(job) and self.volume.migration_status == "migrating":
            # A request that was thought lost has arrived after all, and so has the request that replaced it.
            quota.QUOTAS.rollback(self._admin, self.details["reservations"].split(","),
                                  project_id=self.volume.project_id)
            return
        if "agreement" not in job or "from" in details_of(job) or not batch_move_of(self.context):
            raise refusal("volume-busy", f"it is in poolshift's move {job['id']}", "Wait for that, or cancel it.")
        try:
            self._take_over(job)
        except Refused as why:
            self._hand_overs.refuse(job, why)
            raise

    def migrate(self, job: Json) -> None:
        """Joins a batch's move that keeps the volume's type. Cinder's API would refuse a volume with snapshots."""
        volume = self.volume
        if volume.group_id or volume.consistencygroup_id:
            raise refusal("unfit-volume", "it is in a group", "Take it out of the group first.")
        if volume.conditional_update({"migration_status": "starting"},
                                     {"status": AT_REST, "migration_status": (None, "success", "error")}):
            with records.refusing(self.context, volume, self.details):
                self._take_over(job)

    def _take_over(self, job: Json) -> None:
        """Joins a batch's move. Its copy has already begun, so the move decides the back end, and not the scheduler."""
        if (planned := details_of(job)["to"]) != self.details["to"] or "capabilities" not in self.host:
            self.host, self.details["to"] = self._scheduled(planned), planned
        self._check_volume()
        self._destination()
        self._ask_servers()
        self._mark()
        self._hand_overs.answer(job, details=self.details)

    def _scheduled(self, backend: str) -> Json:
        kind = objects.VolumeType.get_by_id(self._admin, self.kind or self.volume.volume_type_id)
        zones = volume_utils.extract_availability_zones_from_volume_type(kind) or [self.volume.availability_zone]
        wanted = {"volume_properties": self.volume, "volume_id": self.volume.id, "volume_type": kind,
                  "availability_zones": zones}
        scheduler = rpcapi.SchedulerAPI()
        if not scheduler.validate_host_capacity(self._admin, backend, wanted, {}):
            raise refusal("openstack", f"Cinder's scheduler does not let it go to {backend}")
        [pool] = scheduler.get_pools(self._admin, {"name": backend})
        return {"host": backend, "capabilities": pool["capabilities"]}

    def _start_move(self) -> None:
        self._check_volume()
        move = self._destination()
        if move["to"] == self._driver.pool:
            records.moved(self._driver, self.volume, self.details)
            return
        move.update(self._ask_servers())
        self._mark()
        # If no answer comes, the move may have begun anyway. That does no harm, since it asks before its cutover.
        hand_over = {"owner": CINDER, "details": self.details, "asks_first": True}
        self._hand_overs.persist("POST", "/v1/moves", {**move, "source": self._source, "hand_over": hand_over},
                                 f"cinder-{uuid.uuid4()}")

    def _mark(self) -> None:
        self.volume.migration_status = "migrating"
        self.volume.save()

    def _check_volume(self) -> None:
        volume = self.volume
        if self.kind and volume_types.volume_types_encryption_changed(self._admin, volume.volume_type_id, self.kind):
            raise refusal("key-changes", "the two types differ in their encryption",
                          "Choose a type with the same encryption.")
        if volume.replication_status not in (None, "disabled", "not-capable"):
            raise refusal("unfit-volume", "it is replicated", "First give it a type without replication.")
        if db.image_volume_cache_get_by_volume_id(self._admin, volume.id):
            raise refusal("not-a-users-volume", "it is in Cinder's cache of images", "Delete it instead.")
        for snapshot in objects.SnapshotList.get_all_for_volume(self._admin, volume.id):
            if snapshot.status not in ("available", "error"):
                raise refusal("volume-busy", f"its snapshot {snapshot.id} is {snapshot.status}")
        for job in self._hand_overs.due():
            if details_of(job).get("volume") != volume.id:
                continue
            if is_left_over(job):
                raise refusal("volume-busy", f"an earlier release's driver has not finished its move {job['id']}",
                              WAY_OUT)
            if has_ended(job) and parties_of(job).get(CINDER) != "done":
                raise refusal("volume-busy", f"poolshift's move {job['id']} of it has not been recorded yet")

    def _destination(self) -> Json:
        """Returns the fields of a move to the destination's back end."""
        if "poolshift_move" not in self.host["capabilities"]:
            raise refusal("stock-driver", f"{records.backend(self.host)} does not run poolshift's driver",
                          "Install it on every RBD back end.")
        own, other = self._driver.get_volume_stats(), self.host["capabilities"]
        # location_info is CLUSTER:CONF:FSID:USER:POOL.
        same_cluster = own["location_info"].split(":")[2] == other["location_info"].split(":")[2]
        if same_cluster != (own["poolshift_cluster"] == other["poolshift_cluster"]):
            raise refusal("bad-config", f"poolshift_cluster is wrong here or on {self.details['to']}",
                          "Give each Ceph cluster one name of its own, as in poolshift.toml.")
        return dict(json.loads(other["poolshift_move"]))

    def _ask_servers(self) -> Json:
        """Checks the volume's servers, and returns the limits that their hosts have set for the move."""
        limits: Json = {}
        if any(not one.instance_uuid for one in self.volume.volume_attachment):
            raise refusal("unfit-volume", "it is attached to something other than a server", "Detach it first.")
        for server_id in records.servers(self.volume):
            try:
                server = compute.API().get_server(self._admin, server_id, privileged_user=True)
            except exception.ServerNotFound:
                raise refusal("unfit-volume", f"it is attached to {server_id}, which Nova does not have") from None
            if server.status in (*UNSETTLED, *REATTACHING):
                raise refusal("server-busy", f"its server {server_id} is {server.status}", "Ask again afterwards.")
            if not (host := getattr(server, "OS-EXT-SRV-ATTR:host", None)):
                raise refusal("bad-config", f"Nova does not tell the host of {server_id}",
                              "Give cinder.conf an admin's credentials in [nova].")
            if (found := self._hand_overs.await_workflow(f"nova:{host}")) is None:
                raise refusal("stock-driver", f"{host} does not answer with this release of poolshift's driver",
                              "Install it there, and start nova-compute.")
            if "misfit" in found:
                raise refusal("stock-driver", f"on {host}, {found['misfit']}", "Upgrade them there.")
            limits = {name: int(found[name]) for name in ("max_pause_ms", "bandwidth")}
        return limits
