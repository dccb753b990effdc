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
        # The volume of each move that this process has asked for.
        self._begun_here: dict[str, str] = {}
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
        own = self.configuration.poolshift_cluster
        if location[2] == self._get_fsid():
            return f"{own}::{location[4]}"
        if traits.get("poolshift_cluster") == own:
            raise exception.VolumeMigrationFailed(reason=f"two Ceph clusters both have poolshift_cluster = {own}")
        return f"{traits['poolshift_cluster']}::{location[4]}" if "poolshift_cluster" in traits else None

    def require_guard(self, volume: Any, host: Json) -> None:
        traits = host.get("capabilities") or {}
        if volume.volume_attachment and traits.get("storage_protocol") == self.STORAGE_PROTOCOL \
                and "poolshift_cluster" not in traits:
            raise exception.VolumeMigrationFailed(
                reason=f"{host['host']} does not run poolshift's driver, and could delete an image under its guest")

    def migrate_volume(self, context: Any, volume: Any, host: Json) -> tuple[bool, None]:
        pool = self.pool_of(host)
        if pool == self._own_pool():
            return True, None
        self.require_guard(volume, host)
        # Cinder then asks Nova to swap. The stock driver would copy the image under the guest.
        if pool is None or volume.volume_attachment or volume.attach_status == "attached":
            return False, None
        run = uuid.uuid4().hex
        details = {"volume": volume.id, "from": volume.host, "run": run, "back": json.dumps({"to": self._own_pool()})}
        self._begun_here[run] = volume.id
        try:
            self._hand_overs.ask("/v1/leader")
            self._hand_overs.move({"source": f"{self._own_pool()}/{volume.name}", "to": pool}, details, f"cinder-{run}")
        except (MoveFailed, Unavailable) as error:
            del self._begun_here[run]
            raise exception.VolumeMigrationFailed(reason=str(error)) from None
        return True, None

    def _is_attended(self, job: Json) -> bool:
        """Until the manager has recorded the result, which is after migrate_volume has returned."""
        details = job["hand_over"]["details"]
        if details.get("volume") not in self._begun_here.values():
            return False
        volume = self._volume(details["volume"])
        return volume is not None and volume.migration_status == "migrating" and volume.host == details["from"]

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
        recorded = volume is None or volume.host != details["from"] or not job["source"].endswith(volume.name)
        if not recorded and job["state"] == "complete" and not self._has_image(volume):
            self._hand_overs.undo(job, json.loads(details["back"]))
            return False
        self._begun_here.pop(details["run"], None)
        if volume and not recorded and volume.migration_status == "migrating" and not volume.volume_attachment:
            LOG.warning("Calling off the migration of volume %s after poolshift move %s", volume.id, job["id"])
            volume.update({"migration_status": "error", "status": "available"})
            volume.save()
        return True

    def _has_image(self, volume: Any) -> bool:
        try:
            with rbd.RBDVolumeProxy(self, volume.name, read_only=True):
                return True
        except self.rbd.ImageNotFound:
            return False

    def create_volume(self, volume: Any) -> Json:
        """Only poolshift can carry snapshots over. With no image to copy into, whatever else tries
        fails and changes nothing."""
        if volume.is_migration_target() and objects.SnapshotList.get_all_for_volume(
                contexts.get_admin_context(), volume.migration_status.partition(":")[2]):
            return {}
        return dict(super().create_volume(volume))

    def update_migrated_volume(self, ctxt: Any, volume: Any, new_volume: Any, original_volume_status: str) -> Any:
        try:
            if original_volume_status == "in-use" and self._supports_qos():
                self._renew_limits(new_volume)
        except Exception:
            # Raising here would leave the migration half completed.
            LOG.exception("Volume %s keeps the limits of its old type", volume.id)
        return super().update_migrated_volume(ctxt, volume, new_volume, original_volume_status)

    def _renew_limits(self, volume: Any) -> None:
        """A move keeps image-meta, and with it the old type's limits."""
        with rbd.RBDVolumeProxy(self, volume.name, read_only=True) as image:
            present = {key for key, _ in image.metadata_list()}
        stale = [key for key, limit in rbd.QOS_KEY_MAP.items() if f"conf_{limit['ceph_key']}" in present]
        if stale:
            self.delete_rbd_image_qos_keys(volume, stale)
        if wanted := self._qos_specs_from_volume_type(volume.volume_type):
            self.update_rbd_image_qos(volume, wanted)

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
