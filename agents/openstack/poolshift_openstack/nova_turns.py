"""Does Nova's part in each hand-over that concerns a server of this host.

A thread takes the server's lock and agrees to the cutover. It keeps the lock until Nova's record of the volume is
right again, so a reboot waits for that, and not for the copy.
"""
import contextlib
import json
import threading
import time
from typing import Any, Iterator, Optional

import nova.conf
from nova import context, exception, objects, utils
from nova.compute import task_states
from nova.volume import cinder
from oslo_concurrency import lockutils
from oslo_log import log

from . import nova_disks
from .client import Json, Refused
from .hand_over import CINDER, SERVER, UNSETTLED, HandOvers, details_of, has_ended, logged, parties_of, refusal, split
from .options import settings

LOG = log.getLogger(__name__)
CONF = nova.conf.CONF
# A move can change these keys of a volume's connection.
PLACE = ("name", "hosts", "ports", "cluster_name", "auth_enabled", "auth_username", "secret_type", "secret_uuid")
# If a move waits for longer than this, the server's lock is freed.
LONGEST_WAIT_SECONDS = 30
# The lock is also freed if Cinder or poolshift is away for longer than this. A start of the guest may then fail.
LONGEST_OUTAGE_SECONDS = 600
# Nova begins these tasks without the server's lock.
UNLOCKED = (task_states.RESCUING, task_states.REBUILDING)


def stances(job: Json) -> dict[str, str]:
    """Returns each server's stance in the agreement: asked, agreed or done."""
    named = {details_of(job)["server"]: "asked"} if job["hand_over"]["owner"] == "nova" and "agreement" in job else {}
    return named | {name[len(SERVER):]: stance for name, stance in parties_of(job).items() if name.startswith(SERVER)}


def can_go_on(job: Json) -> bool:
    waits_for = job.get("waiting", {}).get("code")
    return job["state"] != "needs-attention" and waits_for in (None, "awaits-agreement", "other-disks")


def needs(job: Json, server: str) -> bool:
    stance = stances(job).get(server, "done")
    return stance == "agreed" or (stance == "asked" and (has_ended(job) or can_go_on(job)))


class Turns:
    def __init__(self, hand_overs: HandOvers) -> None:
        self._hand_overs = hand_overs
        self._attended: set[str] = set()
        # Holds since when each move has been waiting with its server's lock held.
        self._waiting: dict[tuple[str, str], float] = {}
        # Holds since when another service has kept each server waiting.
        self._outages: dict[str, float] = {}

    def look(self, jobs: list[Json]) -> bool:
        due = {server for job in jobs for server in stances(job) if needs(job, server)}
        if due:
            due &= set(objects.InstanceList.get_uuids_by_host(context.get_admin_context(), CONF.host))
        self._outages = {server: since for server, since in self._outages.items() if server in due}
        for server in due - self._attended:
            self._attended.add(server)
            threading.Thread(target=self._attend, args=[server], daemon=True).start()
        for job in jobs:
            if job["hand_over"]["owner"] == "nova" and details_of(job).get("host") == CONF.host:
                with logged(job):
                    self._end_if_gone(job, details_of(job)["server"])
        return bool(due)

    def _end_if_gone(self, job: Json, server: str) -> None:
        """Nova deletes the ephemeral disks of a server that it deletes or offloads, and no host answers for it then."""
        with contextlib.suppress(exception.InstanceNotFound):
            if objects.Instance.get_by_uuid(context.get_admin_context(), server).vm_state != "shelved_offloaded":
                return
        self._hand_overs.answer(job, parties={SERVER + server: "done" if has_ended(job) else "asked"})
        if job["cancellable"]:
            self._hand_overs.call("POST", f"/v1/moves/{job['id']}/cancel")

    @contextlib.contextmanager
    def between_cutovers(self, server: str, devices: Optional[Json]) -> Iterator[None]:
        """Keeps cutovers away while a guest starts or stops, and updates `devices`, which Nova read a while ago."""
        with lockutils.lock(f"{server}-poolshift"):
            stored = {one.volume_id: json.loads(one.connection_info) for one in mappings_of(server)}
            for device in (devices or {}).get("block_device_mapping", []):
                if device.volume_id in stored:
                    device["connection_info"]["data"].update(place_in(stored[device.volume_id]))
            yield

    def _attend(self, server: str) -> None:
        def hold() -> None:
            with lockutils.lock(f"{server}-poolshift"):
                while self._answer_all(server):
                    time.sleep(0.5)
        try:
            utils.synchronized(server)(hold)()
        finally:
            self._attended.discard(server)

    def _answer_all(self, server: str) -> bool:
        """Returns whether to keep the lock."""
        try:
            return any([self._answer(job, server) for job in self._hand_overs.due() if needs(job, server)])
        except exception.InstanceNotFound:
            return False
        except Exception as error:
            # A reboot would now end the guest, and might not find its volume.
            LOG.warning("Cannot finish the hand-overs of server %s yet: %s", server, error)
            time.sleep(settings().reconcile_interval)
            return self._outlasts_outage(server)

    def _outlasts_outage(self, server: str) -> bool:
        return time.monotonic() - self._outages.setdefault(server, time.monotonic()) < LONGEST_OUTAGE_SECONDS

    def _answer(self, job: Json, server: str) -> bool:
        def say(stance: str) -> None:
            self._hand_overs.answer(job, parties={SERVER + server: stance})
        key = job["id"], server
        if has_ended(job):
            self._waiting.pop(key, None)
            if job["hand_over"]["owner"] == CINDER and job["state"] == "complete":
                if parties_of(job).get(CINDER) != "done":
                    return self._outlasts_outage(server)
                if not follows_for_good(server, details_of(job)["volume"]):
                    return False
            say("done")
            return False
        asked = stances(job)[server] == "asked"
        if job["cancellable"] and job["state"] != "needs-attention":
            # The server is read each time, since a rescue or a rebuild does not wait for the lock.
            instance = objects.Instance.get_by_uuid(context.get_admin_context(), server)
            if why := objection(job, instance):
                self._hand_overs.refuse(job, why)
                return False
            if asked and (instance.host != CONF.host or instance.task_state):
                return False
        if asked:
            say("agreed")
        self._outages.pop(server, None)
        if "waiting" not in job:
            self._waiting.pop(key, None)
        waited = time.monotonic() - self._waiting.setdefault(key, time.monotonic())
        if job["state"] != "needs-attention" and waited < LONGEST_WAIT_SECONDS:
            return True
        del self._waiting[key]
        say("asked")
        return False


def objection(job: Json, instance: Any) -> Optional[Refused]:
    has_agreed = stances(job)[instance.uuid] != "asked"
    if instance.vm_state in UNSETTLED.values() or (instance.task_state in UNLOCKED and has_agreed):
        return refusal("server-busy", f"its server {instance.uuid} is {instance.task_state or instance.vm_state}",
                       "Ask again afterwards.")
    pool, cluster = split(job["destination"])[0], split(job["source"])[0].partition("::")[0]
    listed = [one if "::" in one else f"{cluster}::{one}" for one in nova_disks.pools()]
    if job["hand_over"]["owner"] != CINDER and pool not in listed:
        return refusal("unlisted-pool", f"Nova would not look for the disk in {pool} on {CONF.host}")
    return None


def mappings_of(server: str) -> list[Any]:
    return [one for one in objects.BlockDeviceMappingList.get_by_instance_uuid(context.get_admin_context(), server)
            if one.volume_id and json.loads(one.connection_info or "null")]


def place_in(connection: Json) -> Json:
    data = connection["data"] if connection.get("driver_volume_type") == "rbd" else {}
    return {key: data[key] for key in PLACE if key in data}


def follow_cinder(server: str, volume: str) -> None:
    """Changes only where the volume is, and so keeps what Nova has added itself, such as `multiattach`."""
    for mapping in mappings_of(server):
        if mapping.volume_id == volume:
            told = cinder.API().initialize_connection(context.get_admin_context(), volume, {"host": CONF.host})
            connection = json.loads(mapping.connection_info)
            connection["data"].update(place_in(told))
            mapping.connection_info = json.dumps(connection)
            mapping.save()


def follows_for_good(server: str, volume: str) -> bool:
    """A live migration takes no lock, and if it fails, puts back the records that it read at its start."""
    def migrates() -> bool:
        instance = objects.Instance.get_by_uuid(context.get_admin_context(), server)
        return bool(instance.task_state == task_states.MIGRATING)
    if migrates():
        return False
    follow_cinder(server, volume)
    return not migrates()
