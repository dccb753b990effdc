"""Handles what Nova does to a server while one of its disks moves.

Nova ends a guest before it asks Cinder for a new attachment, which Cinder refuses during a retype. So whatever would
fail halfway is settled or refused first, while the server is still as it was.
"""
import json
import re
import time
import uuid
from typing import Any, Optional
from xml.etree import ElementTree

import libvirt
import nova.conf
from nova import block_device, context
from nova.volume import cinder
from oslo_log import log

from . import nova_disks
from .client import Json, Refused, Unavailable
from .hand_over import OWN_PREFIX, HandOvers, details_of, has_ended, monitors_of, refusal
from .nova_turns import mappings_of, place_in, stances

LOG = log.getLogger(__name__)
CONF = nova.conf.CONF
LONGEST_WAIT_SECONDS = 300
GUARD = "poolshift-guard: "
# This matches a refusal by the guard that needs an operator, so that waiting is of no use.
ASKS_OPERATOR = re.compile(r"`poolshift recover [^`]+`")
# A move that needs attention with one of these codes may only be missing the server's host.
SILENCE = ("unreachable", "host-unreachable")


def moving_volumes(server: str) -> list[str]:
    found = [cinder.API().get(context.get_admin_context(), one.volume_id) for one in mappings_of(server)]
    return [one["id"] for one in found if one["status"] in ("retyping", "maintenance")
            or one.get("migration_status") in ("starting", "migrating")]


def volume_obstacle(moving: list[str]) -> Optional[str]:
    return f"its volume {moving[0]} is being retyped or migrated; ask again afterwards" if moving else None


def cutover_obstacle(live_xml: str) -> Optional[str]:
    """A move in place has no hand-over, so only the guest's definition tells of it."""
    for source in ElementTree.fromstring(live_xml).iterfind("devices/disk//source[@protocol='rbd']"):
        if source.attrib["name"].rpartition("/")[2].startswith(OWN_PREFIX):
            return "one of its disks is in a cutover of poolshift's; ask again afterwards"
    return None


class Evacuation:
    """Waits until a server can be built anew on this host. Its moves are called off, unless they have switched.

    The old host may have died in a cutover. This host's agent rescues such a disk when the guest starts here. Nova
    never gets that far with a disk that it cannot open or attach, so a trial start comes first.
    """

    def __init__(self, hand_overs: HandOvers, instance: Any, connection: Any, own_disks: list[str]) -> None:
        self._hand_overs, self._instance = hand_overs, instance
        self._connection, self._own_disks = connection, own_disks
        self._called_off: set[str] = set()

    def lasting_obstacle(self) -> Optional[str]:
        end = time.monotonic() + LONGEST_WAIT_SECONDS
        while True:
            moving = moving_volumes(self._instance.uuid)
            self._call_off_moves(moving)
            why = self._obstacle(moving)
            if why is None:
                return None
            LOG.info("The evacuation of server %s is held up: %s", self._instance.uuid, why)
            # Nova keeps only the first 255 characters of the reason.
            if command := ASKS_OPERATOR.search(why):
                return f"a disk needs {command[0]} once the old host is off; nova-compute's log says why"
            if time.monotonic() > end:
                return why
            time.sleep(2)

    def _call_off_moves(self, volumes: list[str]) -> None:
        try:
            for job in self._hand_overs.call("GET", "/v1/hand-overs")["moves"]:
                concerned = details_of(job).get("volume") in volumes
                if (concerned or stances(job).get(self._instance.uuid) == "agreed") and not has_ended(job):
                    self._call_off(job)
        except (Refused, Unavailable) as error:
            LOG.warning("Cannot call off the moves of server %s: %s", self._instance.uuid, error)

    def _call_off(self, job: Json) -> None:
        if job["state"] == "needs-attention":
            if job["error"]["code"] in SILENCE:
                self._hand_overs.call("POST", f"/v1/moves/{job['id']}/retry")
        elif job["cancellable"] and job["id"] not in self._called_off:
            self._hand_overs.refuse(job, refusal(
                "server-busy", f"its server {self._instance.uuid} is being evacuated", "Ask again."))
            self._called_off.add(job["id"])

    def _obstacle(self, moving: list[str]) -> Optional[str]:
        # `sources` are the sources of cutovers, and `wanted` are the images that the guest would start on.
        sources, wanted, why = [], [], volume_obstacle(moving)
        for mapping in mappings_of(self._instance.uuid):
            if not (place := place_in(json.loads(mapping.connection_info))):
                continue
            if mapping.volume_id in moving:
                sources.append(place)
            else:
                # Nova's own record is stale if the volume has moved since the old host died.
                wanted.append(place_in(cinder.API().initialize_connection(
                    context.get_admin_context(), mapping.volume_id, {"host": CONF.host})))
        for name in self._own_disks:
            fenced, holders = nova_disks.fenced_in(name), nova_disks.holders(name)
            sources += [nova_disks.place_of(pool, name) for pool in fenced]
            wanted += [nova_disks.place_of(pool, name) for pool in holders]
            if fenced and not holders:
                why = f"{name} is in a cutover of poolshift's; see `poolshift list`"
        refused = self._try_start(sources)
        return (refused or why) if why else self._try_start(wanted)

    def _try_start(self, places: list[Json]) -> Optional[str]:
        """Returns the guard's refusal. libvirt asks the guard, and then misses the secret, so no QEMU is started."""
        if not places:
            return None
        domain = ElementTree.fromstring(
            f"<domain type='{CONF.libvirt.virt_type}'><name>{self._instance.name}</name>"
            f"<uuid>{self._instance.uuid}</uuid><memory unit='MiB'>16</memory><os><type>hvm</type></os></domain>")
        devices = ElementTree.SubElement(domain, "devices")
        ElementTree.SubElement(devices, "controller", type="scsi", model="virtio-scsi")
        for index, place in enumerate(places):
            disk = ElementTree.SubElement(devices, "disk", type="network", device="disk")
            source = ElementTree.SubElement(disk, "source", protocol="rbd", name=place["name"])
            for monitor in monitors_of(place):
                ElementTree.SubElement(source, "host", name=monitor["host"], port=monitor["port"])
            auth = ElementTree.SubElement(disk, "auth", username="poolshift-trial")
            ElementTree.SubElement(auth, "secret", type="ceph", uuid=str(uuid.uuid4()))
            ElementTree.SubElement(disk, "target", dev=block_device.generate_device_name("sd", index), bus="scsi")
        try:
            self._connection.createXML(ElementTree.tostring(domain, "unicode"),
                                       libvirt.VIR_DOMAIN_START_PAUSED | libvirt.VIR_DOMAIN_START_AUTODESTROY).destroy()
        except libvirt.libvirtError as error:
            if GUARD in str(error):
                return str(error).partition(GUARD)[2].strip()
            if error.get_error_code() != libvirt.VIR_ERR_NO_SECRET:
                LOG.warning("The trial start of server %s may not have reached the guard: %s",
                            self._instance.uuid, error)
        return None
