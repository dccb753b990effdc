"""Brings Cinder's and Nova's records into line with a move that Nova did not see through."""
import json
import time
from typing import Any, Optional

import nova.conf
from cinderclient import exceptions as cinder_errors
from nova import context, exception, objects, utils
from nova.volume import cinder
from oslo_log import log

from ..client import Json
from ..hand_over import HandOvers
from .moves import Moves

LOG = log.getLogger(__name__)


def is_plain_rbd(connection: Json) -> bool:
    return connection.get("driver_volume_type") == "rbd" and not connection["data"].get("encrypted")


def attachments_of(volume: str) -> list[Any]:
    client = cinder.cinderclient(context.get_admin_context(), "3.44", skip_version_check=True)
    return list(client.attachments.list(search_opts={"volume_id": volume, "all_tenants": 1}))


def call_off_unasked(hand_overs: HandOvers) -> None:
    """Of this host's swaps, those that its last process had begun, and had not asked poolshift for."""
    admin = context.get_admin_context()

    def call_off(volume: str, temporary: str, attachment: Any) -> None:
        mapping = objects.BlockDeviceMapping.get_by_volume_and_instance(admin, volume, attachment.instance)
        told = cinder.API().attachment_get(admin, attachment.id)["connection_info"]
        # Nova's own block copy may have switched the guest.
        if not (is_plain_rbd(json.loads(mapping.connection_info)) and is_plain_rbd(told)):
            return
        if not any(job["hand_over"]["details"].get("temporary") == temporary for job in hand_overs.due()):
            LOG.warning("Calling off the migration of volume %s, which has no move", volume)
            cinder.API().attachment_delete(admin, attachment.id)
            cinder.API().migrate_volume_completion(admin, volume, temporary, error=True)
    while True:
        try:
            own = objects.InstanceList.get_uuids_by_host(admin, nova.conf.CONF.host)
            for one in cinder.cinderclient(admin).volumes.list(search_opts={"all_tenants": 1, "status": "attaching"}):
                kind, _, volume = (one.migration_status or "").partition(":")
                for attachment in attachments_of(one.id) if kind == "target" else []:
                    if attachment.instance in own:
                        utils.synchronized(attachment.instance)(call_off)(volume, one.id, attachment)
            return
        except Exception as error:
            LOG.warning("Cannot look for swaps that were cut short: %s", error)
            time.sleep(60)


class Records:
    def __init__(self, job: Json, moves: Moves) -> None:
        self._job, self._moves = job, moves
        details = job["hand_over"]["details"]
        self._id, self._temporary, self._server = details["volume"], details["temporary"], details["server"]
        self._back = json.loads(details["back"])
        self._context = context.get_admin_context()
        self._api = cinder.API()

    def settle(self) -> bool:
        """True once they agree. Each step can be repeated."""
        # The lock of Nova's own swap, which may still be making its last calls, and of a reboot.
        return bool(utils.synchronized(self._server)(self._settle)())

    def _settle(self) -> bool:
        volume, moved = self._volume(self._id), self._job["state"] == "complete"
        if volume is None:
            return True
        if volume.migration_status == "completing":
            return False
        name_id = getattr(volume, "os-vol-mig-status-attr:name_id") or self._id
        if name_id == self._temporary:
            # Cinder moves the attachment last.
            if self._attachments(self._temporary):
                return False
            self._point_nova_at_destination()
            return True
        if not self._job["source"].endswith(name_id):
            # A later migration has ended, so this one is of no interest any more.
            return True
        attachments = self._attachments(self._temporary)
        if volume.migration_status == "migrating" and self._targets() == [self._temporary]:
            self._complete(attachments[0]) if moved and attachments else self._roll_back(attachments)
            return False
        # Before any undoing: with no attachment, this migration can never be completed.
        for attachment in attachments:
            self._api.attachment_delete(self._context, attachment.id)
        if moved:
            LOG.warning("Cinder has given up on volume %s; undoing poolshift move %s", self._id, self._job["id"])
        return not moved or self._moves.undo(self._job, self._back)

    def _targets(self) -> list[str]:
        """The temporary volumes of this volume's migrations."""
        wanted = f"target:{self._id}"
        listed = cinder.cinderclient(self._context).volumes.list(
            search_opts={"all_tenants": 1, "migration_status": wanted})
        return [one.id for one in listed if one.migration_status == wanted]

    def _volume(self, volume: str) -> Optional[Any]:
        """As Cinder gives it: Nova's own view leaves out the name id."""
        try:
            return cinder.cinderclient(self._context).volumes.get(volume)
        except cinder_errors.NotFound:
            return None

    def _attachments(self, volume: str) -> list[Any]:
        return [one for one in attachments_of(volume) if one.instance == self._server]

    def _complete(self, attachment: Any) -> None:
        LOG.warning("Completing the migration of volume %s after poolshift move %s", self._id, self._job["id"])
        if attachment.status != "attached":
            self._api.attachment_complete(self._context, attachment.id)
        for old in self._attachments(self._id):
            self._api.attachment_delete(self._context, old.id)
        self._api.migrate_volume_completion(self._context, self._id, self._temporary, error=False)
        self._point_nova_at_destination()

    def _roll_back(self, attachments: list[Any]) -> None:
        LOG.warning("Calling off the migration of volume %s after poolshift move %s", self._id, self._job["id"])
        for attachment in attachments:
            self._api.attachment_delete(self._context, attachment.id)
        self._api.migrate_volume_completion(self._context, self._id, self._temporary, error=True)

    def _point_nova_at_destination(self) -> None:
        try:
            mapping = objects.BlockDeviceMapping.get_by_volume_and_instance(self._context, self._id, self._server)
        except exception.VolumeBDMNotFound:
            return
        path = self._job["destination"].rpartition("::")[2]
        if json.loads(mapping.connection_info)["data"]["name"] == path:
            return
        [attachment] = self._attachments(self._id)
        connection = self._api.attachment_get(self._context, attachment.id)["connection_info"]
        if connection["data"]["name"] != path:
            raise exception.InvalidVolume(reason=f"the attachment of {self._id} does not name {path}")
        connection["serial"] = connection["volume_id"] = connection["data"]["volume_id"] = self._id
        mapping.update({"connection_info": json.dumps(connection), "attachment_id": attachment.id})
        mapping.save()
