"""Does Cinder's part in each hand-over. It uses only the coordinator's records and Cinder's, so a crash loses nothing.

The source's back end begins a batch's retype when its copy is ready, names the parties, and frees a volume whose move
has failed. The destination's back end records a complete move.
"""
import time
from typing import Any, Optional

from cinder import context as contexts
from cinder import exception
from cinder.volume import api
from oslo_log import log

from . import cinder_records as records
from .cinder_requests import AT_REST, BATCH_REQUEST, Request
from .client import Json, Refused
from .hand_over import (CINDER, SERVER, WAY_OUT, details_of, has_ended, is_left_over, is_on_source, is_reconnect,
                        logged, parties_of, refusal, split)
from .options import settings

LOG = log.getLogger(__name__)
# A retype is asked for twice, since this process may have died between counting the first request and sending it.
MOST_ASKS = 2


def is_in_cinders_migration(volume: Any) -> bool:
    """Returns whether Cinder is migrating the volume itself, which it does through a temporary volume."""
    return bool(volume.migration_status == "completing" or records.volumes(migration_status=f"target:{volume.id}"))


class Turns:
    def __init__(self, driver: Any) -> None:
        self._driver, self._hand_overs = driver, driver.hand_overs
        self._has_looked = False
        # These hold since when each volume has seemed lost, and each move has waited for its volume.
        self._lost: dict[str, float] = {}
        self._waiting: dict[str, float] = {}

    def look(self, jobs: list[Json]) -> bool:
        if not self._driver.initialized:
            return False
        busy = False
        for job in jobs:
            with logged(job):
                pool = split(job["destination" if job["state"] == "complete" else "source"])[0]
                if job["hand_over"]["owner"] == CINDER and pool == self._driver.pool:
                    busy = self._tend(job) or busy
        self._waiting = {job["id"]: self._waiting[job["id"]] for job in jobs if job["id"] in self._waiting}
        self._free_lost()
        return busy

    def _tend(self, seen: Json) -> bool:
        volume = records.volume_of(split(seen["source"])[1])
        has_moved = seen["state"] == "complete" and not is_reconnect(seen)
        if volume and not records.serves(self._driver,
                                         details_of(seen)["to"] if has_moved else records.backend(volume)):
            return False
        with records.lock_if_free(volume.id if volume else seen["id"]) as free:
            # Another member of an active/active cluster may have changed the hand-over since it was listed.
            job = self._hand_overs.call("GET", f"/v1/moves/{seen['id']}")
            if not free or job["state"] != seen["state"] or "agreement" not in job:
                return True
            if volume:
                volume.refresh()
            if has_ended(job):
                return self._finish(job, volume)
            if job["state"] != "needs-attention":
                try:
                    self._advance(job, volume)
                except Refused as why:
                    self._hand_overs.refuse(job, why)
        return True

    def _advance(self, job: Json, volume: Optional[Any]) -> None:
        if volume is None:
            raise refusal("not-a-users-volume", "Cinder has no volume with this image")
        if is_reconnect(job):
            # The volume is not frozen, since any new attachment gets the new values.
            self._update_parties(job, volume, "agreed")
            return
        if "from" not in details_of(job):
            self._ask_for_retype(job, volume)
            return
        if volume.migration_status != "migrating" and not parties_of(job):
            raise refusal("cancelled", "Cinder no longer retypes the volume")
        # In this status Cinder makes no attachment. A detach resets the status, so it is set each time.
        frozen = "retyping" if details_of(job)["type"] else "maintenance"
        if volume.status == frozen or volume.conditional_update({"status": frozen}, {"status": AT_REST}) \
                or parties_of(job):
            volume.refresh()
            self._update_parties(job, volume, "agreed")

    def _ask_for_retype(self, job: Json, volume: Any) -> None:
        if volume.status not in AT_REST or volume.migration_status not in (None, "success", "error"):
            if time.monotonic() - self._waiting.setdefault(job["id"], time.monotonic()) > 3 * settings().lost_after:
                raise refusal("volume-busy", f"it stays {volume.status}, or in a migration",
                              "Ask again when it is available or in use.")
            return
        context = contexts.get_admin_context()
        if not details_of(job)["type"]:
            Request(self._driver, context, volume, {"host": details_of(job)["to"]}, None, []).migrate(job)
            return
        asks = int(details_of(job).get("asks", 0))
        if asks >= MOST_ASKS:
            raise refusal("openstack", "Cinder's scheduler has no back end for it", "See the log of cinder-scheduler.")
        self._hand_overs.answer(job, details={"asks": str(asks + 1), "volume": volume.id})
        context.request_id = BATCH_REQUEST + job["id"]
        try:
            api.API().retype(context, volume, details_of(job)["type"], "on-demand")
        except (exception.Invalid, exception.NotFound, exception.QuotaError) as error:
            raise refusal("openstack", f"Cinder refuses the retype: {error}") from None

    def _update_parties(self, job: Json, volume: Optional[Any], own: str) -> None:
        """Marks a server as done if it has no record to mend: it has detached the volume, or the volume has stayed."""
        known = parties_of(job)
        wanted = dict.fromkeys(known, "done") | {CINDER: own}
        for server in records.servers(volume) if volume and not is_on_source(job) else []:
            stance = known.get(SERVER + server, "asked")
            # A server that had detached the volume may have attached it again.
            wanted[SERVER + server] = "asked" if stance == "done" and known[CINDER] != "done" else stance
        if changes := {name: stance for name, stance in wanted.items() if stance != known.get(name)}:
            self._hand_overs.answer(job, parties=changes, details={"volume": volume.id} if volume else {})

    def _finish(self, job: Json, volume: Optional[Any]) -> bool:
        details = details_of(job)
        if parties_of(job).get(CINDER) == "done":
            self._update_parties(job, volume, "done")
            return False
        if job["state"] != "complete" and not is_on_source(job) and not is_reconnect(job):
            LOG.error("poolshift move %s was forgotten, so its volume's records are an operator's to mend", job["id"])
            return False
        if volume and job["state"] == "complete" and is_reconnect(job):
            records.update_attachments(self._driver, volume)
        elif volume and job["state"] == "complete":
            if self._driver.has_image(volume):
                records.moved(self._driver, volume, details)
            # Otherwise the volume has moved again since, and a restored journal has brought this hand-over back.
            elif volume.migration_status == "migrating":
                raise exception.VolumeBackendAPIException(data=f"{job['destination']} is gone")
        elif volume and "from" in details:
            records.stayed(contexts.get_admin_context(), volume, details, job.get("error", {}).get("code", "cancelled"))
        self._update_parties(job, volume, "done")
        return True

    def _free_lost(self) -> None:
        """Frees volumes in a retype that has no move, which a service leaves if it dies while handling the request."""
        driver = self._driver
        own = {"cluster_name": driver.cluster_name} if driver.cluster_name else {"host": driver.host}
        found = records.volumes(status="retyping", **own)
        found += records.volumes(migration_status=["starting", "migrating"], **own)
        if not self._has_looked:
            for name in {one.id for one in found + records.volumes(migration_status="completing", **own)
                         if is_in_cinders_migration(one)}:
                LOG.warning("Volume %s is in a migration of Cinder's own, which poolshift neither finishes nor calls "
                            "off. If it is between two Ceph pools, it may be an unfinished swap. %s", name, WAY_OUT)
            self._has_looked = True
        lost = {one.id: one for one in found if self._is_lost(one)}
        self._lost = {name: self._lost.get(name, time.monotonic()) for name in lost}
        for name, volume in lost.items():
            if time.monotonic() - self._lost[name] < settings().lost_after:
                continue
            with records.lock_if_free(name) as free:
                volume.refresh()
                if free and self._is_lost(volume):
                    LOG.warning("Calling off the retype of volume %s, which has no move", name)
                    records.stayed(contexts.get_admin_context(), volume, {}, "lost")

    def _is_lost(self, volume: Any) -> bool:
        if is_in_cinders_migration(volume):
            return False
        # The unfinished move is asked for before the due hand-overs, so that a move which ends meanwhile is seen.
        job = self._hand_overs.moving(f"{self._driver.pool}/{volume.name}")
        if job and ("agreement" not in job or "from" in details_of(job)):
            return False
        return not any(details_of(one).get("volume") == volume.id and (has_ended(one) or is_left_over(one))
                       and parties_of(one).get(CINDER) != "done" for one in self._hand_overs.due())
