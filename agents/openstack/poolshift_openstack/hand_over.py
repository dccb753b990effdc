"""A move that OpenStack has asked for, from its start until OpenStack's records agree with it.

The coordinator keeps each as an open hand-over, with all that is needed to finish or undo it, so
the drivers keep no state of their own.
"""
import time
from typing import Callable, Optional

from oslo_log import log
from oslo_service import loopingcall

from .client import Client, Json, Refused, Unavailable
from .options import settings

LOG = log.getLogger(__name__)
PATIENCE_SECONDS = 60


class MoveFailed(Exception):
    """The volume is proved to be where it was."""


def is_on_source(job: Json) -> bool:
    """A move that an operator has forgotten has failed too, but may have left the guest anywhere."""
    return job["state"] in ("failed", "cancelled") and job.get("error", {}).get("code") != "forgotten"


class HandOvers:
    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._client = Client(settings().coordinators, settings().identity)
        self._undo_attempts: dict[str, int] = {}

    def ask(self, route: str) -> Json:
        """Outlasts a change of leader. For use before anything has been submitted."""
        return self._persist(lambda: self._client.call("GET", route), PATIENCE_SECONDS)

    def listed(self) -> list[Json]:
        return list(self.ask("/v1/hand-overs")["moves"])

    def move(self, request: Json, details: dict[str, str], key: str) -> None:
        """Returns once the move is proved, raises MoveFailed, or else keeps waiting."""
        try:
            job = self._persist(lambda: self._submit(request, details, key))
        except Refused as refusal:
            raise MoveFailed(f"poolshift refuses the move: {refusal}") from None
        LOG.info("poolshift move %s: %s to %s", job["id"], job["source"], job["destination"])
        route, told = f"/v1/moves/{job['id']}?wait_ms=1000", None
        while job["state"] != "complete":
            if is_on_source(job):
                raise MoveFailed(f"poolshift move {job['id']} is {job['state']}: {job.get('error', '')}")
            if job["state"] in ("failed", "needs-attention"):
                if told != job["error"]:
                    LOG.error("Waiting for poolshift move %s, which needs an operator: %s", job["id"], job["error"])
                told = job["error"]
                time.sleep(5)
            try:
                job = self._persist(lambda: self._client.call("GET", route))
            except Refused as refusal:
                LOG.error("Waiting for poolshift move %s, which cannot be found: %s", job["id"], refusal)
                time.sleep(30)

    def undo(self, job: Json, back: Json) -> bool:
        """Takes a step toward moving a complete move's volume back. True once it is there."""
        attempt = self._undo_attempts.get(job["id"], 0)
        details = {"undoes": job["id"], "server": job["hand_over"]["details"].get("server", "")}
        # A key belongs to one request, and the settings are part of that.
        undoing = self._submit({"source": job["destination"], **back}, details,
                               f"undo-{job['id']}-{attempt}-{settings().max_pause_ms}-{settings().bandwidth}")
        if is_on_source(undoing):
            LOG.error("poolshift move %s could not be undone yet: %s", job["id"], undoing.get("error"))
            self._undo_attempts[job["id"]] = attempt + 1
        return bool(undoing["state"] == "complete")

    def reconcile_with(self, is_attended: Callable[[Json], bool], settle: Callable[[Json], bool]) -> None:
        """From now on, cancels the moves that nobody waits for, and has `settle` mend OpenStack's
        records after each that has ended. It returns whether they now agree."""
        def look() -> None:
            try:
                for job in self._client.call("GET", "/v1/hand-overs")["moves"]:
                    if job["hand_over"]["owner"] == self._owner and not is_attended(job):
                        self._reconcile(job, settle)
                self._client.renew_if_due()
            except Exception as error:
                LOG.warning("Cannot look at poolshift's hand-overs: %s", error)
        loopingcall.FixedIntervalLoopingCall(look).start(settings().reconcile_interval, initial_delay=1)

    def _reconcile(self, job: Json, settle: Callable[[Json], bool]) -> None:
        undoes = "undoes" in job["hand_over"]["details"]
        try:
            if job["state"] == "complete" or is_on_source(job):
                if undoes or settle(job):
                    self._client.call("DELETE", f"/v1/hand-overs/{job['id']}")
            elif job["cancellable"] and job["state"] != "needs-attention" and not undoes:
                LOG.warning("Cancelling poolshift move %s, for which nothing waits", job["id"])
                self._client.call("POST", f"/v1/moves/{job['id']}/cancel")
        except Exception:
            LOG.exception("Cannot finish the hand-over of poolshift move %s yet", job["id"])

    def _submit(self, request: Json, details: dict[str, str], key: str) -> Json:
        # Flattened, as by Cinder's own migration: it looks for a clone's parent in the clone's pool.
        whole = {"flatten": True, "max_pause_ms": settings().max_pause_ms, "bandwidth": settings().bandwidth,
                 "hand_over": {"owner": self._owner, "details": details}, **request}
        return self._client.call("POST", "/v1/moves", whole, key)

    @staticmethod
    def _persist(call: Callable[[], Json], seconds: Optional[float] = None) -> Json:
        start = time.monotonic()
        while True:
            try:
                return call()
            except Unavailable as error:
                waited = time.monotonic() - start
                if seconds is not None and waited > seconds:
                    raise
                LOG.warning("Waiting for poolshift: %s", error)
                time.sleep(min(1 + waited / 10, 30))
