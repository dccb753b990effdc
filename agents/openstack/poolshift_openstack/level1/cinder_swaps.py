"""Cinder's side of a swap. It makes a temporary volume, has Nova swap to it, and then exchanges the two records."""
import json
import time
from typing import Any, Callable

from cinder import context as contexts
from cinder import exception, objects
from oslo_log import log

from .. import cinder_records as records
from ..client import Json, Unavailable
from ..hand_over import PATIENCE_SECONDS, HandOvers, is_on_source, split
from .moves import Moves

LOG = log.getLogger(__name__)


def migrate(migrate_volume: Callable[..., None], request: Any) -> None:
    """Cinder's own retype would refuse a volume that has snapshots."""
    context, volume = request.context, request.volume
    try:
        migrate_volume(context, volume, request.host, True, request.kind)
    except Exception:
        records.tell_user(context, volume, "openstack")
        raise
    finally:
        records.settle_quota(volume, request.details)


def needs_no_image(volume: Any) -> bool:
    """Only poolshift can carry snapshots over. With no image to copy into, whatever else tries fails and changes
    nothing."""
    return bool(volume.is_migration_target() and objects.SnapshotList.get_all_for_volume(
        contexts.get_admin_context(), volume.migration_status.partition(":")[2]))


def renew_limits(driver: Any, temporary: Any) -> None:
    try:
        with temporary.obj_as_admin():
            records.set_up(driver, temporary, temporary.volume_type)
    except Exception:
        # Raising here would leave the migration half completed.
        LOG.exception("Volume %s keeps the limits of its old type", temporary.id)


def may_be_live_destination(hand_overs: HandOvers, volume: Any) -> bool:
    # A temporary volume, before Cinder has swapped its name for the source's.
    if (volume.use_quota and not volume.is_migration_target()) or volume.name_id != volume.id:
        return False
    try:
        return any(job["hand_over"]["details"].get("temporary") == volume.id and not is_on_source(job)
                   for job in hand_overs.due())
    except Unavailable:
        return True


def await_attachments_move(volume: Any) -> None:
    """Cinder asks for a spent temporary volume's deletion before it has moved its attachments, which would go too."""
    if volume.use_quota or volume.name_id == volume.id:
        return
    end = time.monotonic() + PATIENCE_SECONDS
    while objects.VolumeAttachmentList.get_all_by_volume_id(contexts.get_admin_context(), volume.id):
        if time.monotonic() > end:
            raise exception.VolumeIsBusy(volume_name=volume.name)
        time.sleep(1)


def complete_once(complete: Callable[..., Any], context: Any, volume: Any, temporary: Any, error: bool) -> Any:
    """Nova asks again after a timeout, and a second run would swap the records back."""
    old_type = volume.volume_type_id
    with records.lock(volume.id):
        if not records.volumes(id=temporary.id, migration_status=f"target:{volume.id}") \
                or records.volumes(id=volume.id, migration_status="completing"):
            return volume.id
        result = complete(context, volume, temporary, error)
        follow_type(volume.id, [old_type])
    return result


def follow_type(name: str, old_types: list[str]) -> None:
    [volume] = records.volumes(id=name)
    records.set_type_of_snapshots(volume, volume.volume_type_id)
    records.count_again(volume.project_id, [*old_types, volume.volume_type_id])


class Leftovers:
    """What a cinder-volume that died has left of a swap, or of a detached move by the first release's driver."""

    def __init__(self, driver: Any) -> None:
        self._driver = driver
        self._moves = Moves(driver.hand_overs, f"cinder:{driver.host}")

    def tend(self, job: Json) -> None:
        if job["hand_over"]["owner"] == self._moves.owner:
            self._moves.reconcile(job, self._settle_detached)
        elif "temporary" in job["hand_over"]["details"] and job["state"] == "complete" \
                and split(job["source"])[0] == self._driver.pool:
            with records.lock_if_free(job["hand_over"]["details"]["volume"]) as free:
                if free:
                    self._finish_completion(job["hand_over"]["details"])

    def _settle_detached(self, job: Json) -> bool:
        """The new type is not known, so a move that Cinder never recorded is undone."""
        details = job["hand_over"]["details"]
        for volume in records.volumes(id=details["volume"]):
            recorded = volume.host != details["from"] or not job["source"].endswith(volume.name)
            if not recorded and job["state"] == "complete" and not self._driver.has_image(volume):
                self._moves.undo(job, json.loads(details["back"]))
                return False
        return True

    @staticmethod
    def _finish_completion(details: dict[str, str]) -> None:
        """Cinder's own last step is to give the volume the temporary one's attachment, and so is this one's."""
        name, temporary = details["volume"], details["temporary"]
        attachments = objects.VolumeAttachmentList.get_all_by_volume_id(contexts.get_admin_context(), temporary)
        for volume in records.volumes(id=name):
            if not attachments or (volume.migration_status != "completing" and volume.name_id != temporary):
                continue
            LOG.warning("Finishing the migration of volume %s, which was cut short", name)
            for target in records.volumes(id=temporary, migration_status=f"target:{name}"):
                volume.update({**records.fields_of(records.backend(target)), "volume_type_id": target.volume_type_id})
            volume.update({"_name_id": temporary, "status": "in-use", "attach_status": "attached",
                           "migration_status": "success"})
            volume.save()
            # No record may have the old type any more.
            follow_type(name, [kind.id for kind in objects.VolumeTypeList.get_all(contexts.get_admin_context())])
            for attachment in attachments:
                attachment.volume_id = name
                attachment.save()
            # Only the record: the old image is poolshift's to purge.
            for spent in records.volumes(id=temporary):
                spent.destroy()
