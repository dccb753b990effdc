"""volume_driver = poolshift_openstack.cinder_driver.PoolshiftDriver"""
import json
import uuid
from typing import Any, Optional

from cinder import context as contexts
from cinder import exception, objects
from cinder.volume.drivers import rbd
from oslo_log import log

from .client import Json, Unavailable
from .hand_over import HandOvers, MoveFailed, is_on_source
from .options import BACKEND_OPTIONS

LOG = log.getLogger(__name__)


class PoolshiftDriver(rbd.RBDDriver):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.configuration.append_config_values(BACKEND_OPTIONS)
        self._hand_overs = HandOvers(f"cinder:{self.host}")
        self._begun_here: set[str] = set()
        self._reconciling = False

    def do_setup(self, context: Any) -> None:
        super().do_setup(context)
        if not self._reconciling:
            self._hand_overs.reconcile_with(self._is_attended, self._settle)
        self._reconciling = True

    def _update_volume_stats(self) -> None:
        super()._update_volume_stats()
        self._stats["poolshift_cluster"] = self.configuration.poolshift_cluster

    def _own_pool(self) -> str:
        return f"{self.configuration.poolshift_cluster}::{self.configuration.rbd_pool}"

    def pool_of(self, host: Json) -> Optional[str]:
        """The back end's pool, if poolshift can move images there."""
        traits = host.get("capabilities") or {}
        location = str(traits.get("location_info", "")).split(":")
        if traits.get("storage_protocol") != self.STORAGE_PROTOCOL or len(location) != 5:
            return None
        cluster = self.configuration.poolshift_cluster if location[2] == self._get_fsid() else traits.get(
            "poolshift_cluster")
        return f"{cluster}::{location[4]}" if cluster else None

    def migrate_volume(self, context: Any, volume: Any, host: Json) -> tuple[bool, None]:
        pool = self.pool_of(host)
        if pool == self._own_pool():
            return True, None
        # Cinder then asks Nova to swap. The stock driver would copy the image under the guest.
        if pool is None or volume.volume_attachment or "in-use" in (volume.status, volume.previous_status) \
                and volume.attach_status == "attached":
            return False, None
        run = uuid.uuid4().hex
        details = {"volume": volume.id, "host": host["host"], "run": run, "back": json.dumps({"to": self._own_pool()})}
        self._begun_here.add(run)
        try:
            self._hand_overs.ask("/v1/leader")
            self._hand_overs.move({"source": f"{self._own_pool()}/{volume.name}", "to": pool}, details, f"cinder-{run}")
        except (MoveFailed, Unavailable) as error:
            self._begun_here.discard(run)
            raise exception.VolumeMigrationFailed(reason=str(error)) from None
        return True, None

    def _is_attended(self, job: Json) -> bool:
        """Until the manager has recorded the result, which is after migrate_volume has returned."""
        details = job["hand_over"]["details"]
        if details.get("run") not in self._begun_here:
            return False
        volume = self._volume(details["volume"])
        return volume is not None and volume.migration_status == "migrating" and volume.host != details["host"]

    @staticmethod
    def _volume(volume: str) -> Optional[Any]:
        try:
            return objects.Volume.get_by_id(contexts.get_admin_context(), volume)
        except exception.VolumeNotFound:
            return None

    def _settle(self, job: Json) -> bool:
        """After a restart the new type is not known, so a move that Cinder never recorded is undone."""
        details = job["hand_over"]["details"]
        volume = self._volume(details["volume"])
        if volume is None or details["run"] in self._begun_here and volume.migration_status != "error" \
                or volume.host == details["host"] or volume.host.partition("#")[0] != self.host:
            self._begun_here.discard(details["run"])
            return True
        if job["state"] == "complete" and not self._hand_overs.undo(job, json.loads(details["back"])):
            return False
        # A later retype of the same volume may have begun by now.
        if volume.migration_status == "migrating" and not volume.volume_attachment and not self._begun_here:
            LOG.warning("Calling off the migration of volume %s after poolshift move %s", volume.id, job["id"])
            volume.update({"migration_status": "error", "status": "available"})
            volume.save()
        return True

    def create_volume(self, volume: Any) -> Json:
        """Only poolshift can carry snapshots over. With no image to copy into, whatever else tries
        fails and changes nothing."""
        if volume.is_migration_target() and objects.SnapshotList.get_all_for_volume(
                contexts.get_admin_context(), volume.migration_status.partition(":")[2]):
            return {}
        return dict(super().create_volume(volume))

    def update_migrated_volume(self, ctxt: Any, volume: Any, new_volume: Any, original_volume_status: str) -> Any:
        """A move keeps image-meta, and with it the old type's limits."""
        if original_volume_status == "in-use" and self._supports_qos():
            with rbd.RBDVolumeProxy(self, new_volume.name, read_only=True) as image:
                present = {key for key, _ in image.metadata_list()}
            stale = [key for key, limit in rbd.QOS_KEY_MAP.items() if f"conf_{limit['ceph_key']}" in present]
            wanted = self._qos_specs_from_volume_type(new_volume.volume_type)
            if stale:
                self.delete_rbd_image_qos_keys(new_volume, stale)
            if wanted:
                self.update_rbd_image_qos(new_volume, wanted)
        return super().update_migrated_volume(ctxt, volume, new_volume, original_volume_status)

    def delete_volume(self, volume: Any) -> None:
        if self._may_be_live_destination(volume):
            LOG.error("Keeping the image of volume %s: a guest may have been switched to it", volume.id)
            raise exception.VolumeIsBusy(volume_name=volume.name)
        super().delete_volume(volume)

    def _may_be_live_destination(self, volume: Any) -> bool:
        # A temporary volume, before Cinder has swapped its name for the source's.
        if (volume.use_quota and not volume.is_migration_target()) or volume.name_id != volume.id:
            return False
        try:
            return any(job["hand_over"]["details"].get("temporary") == volume.id and not is_on_source(job)
                       for job in self._hand_overs.listed())
        except Unavailable:
            return True

    def _delete_clone_parent_refs(self, client: Any, parent_name: str, parent_snap: str) -> None:
        # A retired parent is in the trash, and is poolshift's to purge.
        if ".poolshift-" not in parent_name:
            super()._delete_clone_parent_refs(client, parent_name, parent_snap)
