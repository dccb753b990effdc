"""volume_manager = poolshift_openstack.cinder_manager.PoolshiftManager

Cinder refuses to migrate a volume that has snapshots, since its own copy would lose them.
"""
from typing import Any, Optional

from cinder import coordination, exception, objects, quota
from cinder.volume import manager, volume_types

from .cinder_driver import PoolshiftDriver
from .client import Json

# The destination's driver would have to change the image for these.
IMAGE_SPECS = ("multiattach", "replication_enabled")


def needs_another_image(diff: Json) -> bool:
    specs = diff.get("extra_specs") or {}
    return bool(diff.get("encryption")) or any(old != new for old,
                                               new in (specs.get(key, (0, 0)) for key in IMAGE_SPECS))


class PoolshiftManager(manager.VolumeManager):
    def _can_use_driver_migration(self, diff: Optional[Json]) -> bool:
        """Cinder gives up on its driver at any extra spec, even one that both types share."""
        if diff and isinstance(self.driver, PoolshiftDriver) and not diff.get("qos_specs") and not diff.get("qos"):
            return not needs_another_image(diff)
        return bool(super()._can_use_driver_migration(diff))

    def _carries_snapshots(self, context: Any, volume: Any, host: Json, diff: Json) -> bool:
        snapshots = objects.SnapshotList.get_all_for_volume(context, volume.id)
        return (isinstance(self.driver, PoolshiftDriver) and len(snapshots) > 0
                and all(snapshot.status == "available" for snapshot in snapshots)
                and "poolshift_cluster" in (host.get("capabilities") or {})
                and not self._is_our_backend(host["host"], host.get("cluster_name"))
                and volume.replication_status in (None, "disabled", "not-capable")
                and not volume.encryption_key_id and not needs_another_image(diff)
                and bool(volume.volume_attachment or self._can_use_driver_migration(diff)))

    def retype(self, context: Any, volume: Any, new_type_id: str, host: Json, migration_policy: str = "never",
               reservations: Any = None, old_reservations: Any = None) -> None:
        diff, all_equal = volume_types.volume_types_diff(context.elevated(), volume.volume_type_id, new_type_id)
        if all_equal or migration_policy == "never" or not self._carries_snapshots(context, volume, host, diff):
            super().retype(context, volume, new_type_id, host, migration_policy, reservations, old_reservations)
            return
        settle_quota = quota.QUOTAS.rollback
        try:
            volume.migration_status = "starting"
            volume.save()
            self.migrate_volume(context, volume, host, new_type_id=new_type_id, diff=diff)
            settle_quota = quota.QUOTAS.commit
        finally:
            for reserved in (old_reservations, reservations):
                if reserved:
                    settle_quota(context, reserved, project_id=volume.project_id)
        self._retype_snapshots(context, volume.id)
        self._notify_about_volume_usage(context, volume, "retype", extra_usage_info={"volume_type": new_type_id})
        self.publish_service_capabilities(context)

    def _migrate_volume_generic(self, ctxt: Any, volume: Any, backend: Json, new_type_id: Optional[str]) -> None:
        if isinstance(self.driver, PoolshiftDriver):
            self.driver.require_guard(volume, backend)
        super()._migrate_volume_generic(ctxt, volume, backend, new_type_id)

    def migrate_volume_completion(self, ctxt: Any, volume: Any, new_volume: Any, error: bool = False) -> Any:
        """Once only. Nova asks again after a timeout, and a second run would swap the records back."""
        with coordination.COORDINATOR.get_lock(f"{volume.id}-poolshift-completion"):
            try:
                status = objects.Volume.get_by_id(ctxt.elevated(), new_volume.id).migration_status
            except exception.VolumeNotFound:
                return volume.id
            if status != f"target:{volume.id}":
                return volume.id
            result = super().migrate_volume_completion(ctxt, volume, new_volume, error)
        self._retype_snapshots(ctxt, volume.id)
        return result

    @staticmethod
    def _retype_snapshots(context: Any, volume: str) -> None:
        kind = objects.Volume.get_by_id(context.elevated(), volume).volume_type_id
        for snapshot in objects.SnapshotList.get_all_for_volume(context.elevated(), volume):
            snapshot.volume_type_id = kind
            snapshot.save()
