"""Extends Cinder's RBD driver for volumes that are moving, or have moved."""
import contextlib
import json
import time
from types import SimpleNamespace
from typing import Any, Iterator, Optional

from cinder import exception
from cinder.volume.drivers import rbd
from oslo_config import cfg
from oslo_log import log
from oslo_utils import importutils

from . import cinder_records as records
from .cinder_stock import StockDriver
from .client import Json, Refused, Unavailable
from .hand_over import (CINDER, GLANCE_SNAPSHOT, OWN_PREFIX, WAY_OUT, HandOvers, details_of, is_left_over,
                        is_moved_source, is_on_source, monitors_of, parties_of)
from .options import BACKEND_OPTIONS, settings

LOG = log.getLogger(__name__)
MONITORS_SECONDS = 600
CANCEL_SECONDS = 120
# The states of a move in which the volume's name is sure to open its source.
OUTSIDE_CUTOVER = ("queued", "planning", "copying", "catching-up", "backing-out")


class PoolshiftDriver(StockDriver):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        if not hasattr(importutils.import_class(cfg.CONF.volume_manager), "moves_with_poolshift"):
            raise RuntimeError("poolshift's driver needs volume_manager = "
                               "poolshift_openstack.cinder_manager.PoolshiftManager")
        super().__init__(*arguments, **options)
        self.configuration.append_config_values(BACKEND_OPTIONS)
        self.hand_overs = HandOvers()
        self.pool = f"{self.configuration.poolshift_cluster}::{self.configuration.rbd_pool}"
        self._move_here, self._move_here_until = "", 0.0
        self._announced: Json = {}

    def get_volume_stats(self, refresh: bool = False) -> Json:
        if time.monotonic() > self._move_here_until:
            self._move_here = json.dumps(self._fields_of_move())
            self._move_here_until = time.monotonic() + MONITORS_SECONDS
        stats = super().get_volume_stats(refresh)
        self._announced = {"backend": f"{self.cluster_name or self.host}#{stats['volume_backend_name']}",
                           "move": self._move_here}
        return {**stats, "poolshift_cluster": self.configuration.poolshift_cluster, "poolshift_move": self._move_here}

    def announcement(self) -> Json:
        """Tells the coordinator what the scheduler was last told."""
        return self._announced

    def _fields_of_move(self) -> Json:
        """Of one to this back end. They tell a guest what an attachment would."""
        told = self.initialize_connection(SimpleNamespace(id="", name=""), {})["data"]
        fields = {"to": self.pool, "monitors": monitors_of(told), "keep_parent": GLANCE_SNAPSHOT,
                  "max_pause_ms": settings().max_pause_ms, "bandwidth": settings().bandwidth}
        if told["auth_enabled"] and told["secret_uuid"]:
            fields["credentials"] = {"user": told["auth_username"], "secret_uuid": told["secret_uuid"]}
        return fields

    def migrate_volume(self, context: Any, volume: Any, host: Json) -> tuple[bool, None]:
        """The manager moves volumes. The stock driver would copy the image under its guest."""
        return False, None

    def has_image(self, volume: Any) -> bool:
        try:
            with rbd.RBDVolumeProxy(self, volume.name, read_only=True):
                return True
        except self.rbd.ImageNotFound:
            return False

    def drop_unused_clone_snapshots(self, volume: Any) -> None:
        """A move leaves a volume's clones behind. Cinder would keep its image for their sake, for ever."""
        with rbd.RBDVolumeProxy(self, volume.name, read_only=True) as image:
            names = [one["name"] for one in image.list_snaps() if one["name"].endswith(".clone_snap")]
        for name in names:
            with rbd.RBDVolumeProxy(self, volume.name, snapshot=name, read_only=True) as snapshot:
                if list(snapshot.list_children2()):
                    continue
            with rbd.RBDVolumeProxy(self, volume.name) as image:
                if image.is_protected_snap(name):
                    image.unprotect_snap(name)
                image.remove_snap(name)

    def drop_limits(self, volume: Any) -> None:
        """A move keeps image-meta, and with it the old type's limits."""
        with rbd.RBDVolumeProxy(self, volume.name, read_only=True) as image:
            present = {key for key, _ in image.metadata_list()}
        if stale := [key for key, limit in rbd.QOS_KEY_MAP.items() if f"conf_{limit['ceph_key']}" in present]:
            self.delete_rbd_image_qos_keys(volume, stale)

    # The stock driver's two fail, or forget the image's old features, if the image is as they would leave it.
    def _enable_multiattach(self, volume: Any) -> Any:
        return super()._enable_multiattach(volume) if self._is_unshareable(volume) else {}

    def _disable_multiattach(self, volume: Any) -> Any:
        if volume.provider_location and not self._is_unshareable(volume):
            return super()._disable_multiattach(volume)
        return {"provider_location": None}

    def _is_unshareable(self, volume: Any) -> bool:
        with rbd.RBDVolumeProxy(self, volume.name, read_only=True) as image:
            return bool(image.features() & self.MULTIATTACH_EXCLUSIONS)

    def delete_volume(self, volume: Any) -> None:
        if self._may_be_in_a_swap(volume):
            LOG.error("Keeping the image of the temporary volume %s, which may be part of an unfinished swap. %s",
                      volume.id, WAY_OUT)
            raise exception.VolumeIsBusy(volume_name=volume.name)
        self._cancel_copy(volume)
        with self._outside_cutover(volume.name, exception.VolumeIsBusy(volume_name=volume.name)):
            if self.has_image(volume):
                self.drop_unused_clone_snapshots(volume)
            super().delete_volume(volume)

    def delete_snapshot(self, snapshot: Any) -> None:
        """The stock driver takes a snapshot for deleted whose image is fenced, or has left this back end."""
        for volume in records.volumes(id=snapshot.volume_id):
            if not records.serves(self, records.backend(volume)):
                raise exception.SnapshotIsBusy(snapshot_name=snapshot.name)
        with self._outside_cutover(snapshot.volume_name, exception.SnapshotIsBusy(snapshot_name=snapshot.name)):
            super().delete_snapshot(snapshot)

    @contextlib.contextmanager
    def _outside_cutover(self, name: str, busy: Exception) -> Iterator[None]:
        """In a move in place the name opens a tombstone, and then the copy, while the source keeps the data."""
        try:
            job = self._move_within_pool(name)
            in_cutover = job is not None and job["state"] not in OUTSIDE_CUTOVER
        except (Refused, Unavailable):
            # A fenced source does not tell whose it is.
            in_cutover = any(one.endswith("-source") for one in self._images_of_moves())
        if in_cutover:
            LOG.error("Deleting nothing of %s, which may be in a cutover of poolshift's; see `poolshift list`", name)
            raise busy
        try:
            yield
        except self.rbd.IOError:
            if not self._has_tombstone(name):
                raise
            LOG.error("Deleting nothing of %s, which poolshift has fenced; see `poolshift list`", name)
            raise busy from None

    def _has_tombstone(self, name: str) -> bool:
        try:
            with rbd.RBDVolumeProxy(self, name, read_only=True):
                return False
        except self.rbd.Error as error:
            return isinstance(error, self.rbd.IOError)

    def _images_of_moves(self) -> list[str]:
        with rbd.RADOSClient(self) as client:
            return [one for one in self.RBDProxy().list(client.ioctx) if one.startswith(OWN_PREFIX)]

    def _move_within_pool(self, name: str) -> Optional[Json]:
        """Cinder is not told of a move in place. From its copy on, one has an image in the pool with its id."""
        moves = [one.split("-")[1] for one in self._images_of_moves()]
        return self.hand_overs.unfinished(f"{self.pool}/{name}", min(moves)) if moves else None

    def _may_be_in_a_swap(self, volume: Any) -> bool:
        """Cinder deletes a migration's temporary volume, which may have the guest's image, or its attachment."""
        if volume.use_quota and not volume.is_migration_target():
            return False
        try:
            return any(is_left_over(job) and details_of(job).get("temporary") == volume.id and not is_on_source(job)
                       for job in self.hand_overs.due())
        except Unavailable as error:
            LOG.warning("Cannot ask poolshift about the temporary volume %s: %s", volume.id, error)
            # Once Cinder has exchanged the two records, it has the old image.
            return bool(volume.name_id == volume.id)

    def _cancel_copy(self, volume: Any) -> None:
        """A batch, or a move in place, copies a volume and Cinder does not know.

        If the source just went, the move would keep its copy and wait for an operator.
        """
        end = time.monotonic() + CANCEL_SECONDS
        try:
            self.hand_overs.call("GET", "/v1/leader")
            while job := self.hand_overs.moving(f"{self.pool}/{volume.name}") or self._move_within_pool(volume.name):
                if "hand_over" in job and "agreement" not in job:
                    return
                # Cinder may cancel only its own moves.
                if job.get("hand_over", {}).get("owner") != CINDER or parties_of(job) or time.monotonic() > end:
                    raise exception.VolumeIsBusy(volume_name=volume.name)
                # A move that cannot be cancelled is still there at the next look.
                with contextlib.suppress(Refused, Unavailable):
                    self.hand_overs.call("POST", f"/v1/moves/{job['id']}/cancel")
                time.sleep(1)
        except (Refused, Unavailable) as error:
            LOG.warning("Deleting volume %s without knowing whether poolshift copies it: %s", volume.id, error)

    def _get_clone_info(self, volume: Any, volume_name: str, snap: Optional[str] = None) -> Any:
        """A retired parent has no name to be opened by, and is poolshift's to purge."""
        found = super()._get_clone_info(volume, volume_name, snap)
        return (None, None, None) if is_moved_source(found[1] or "") else found
