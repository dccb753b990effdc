"""Moves that do not ask first: whoever hands one over waits for it, or else has it cancelled or undone."""
import time
from typing import Callable, Optional

from oslo_log import log

from ..client import Json, Refused
from ..hand_over import HandOvers, is_on_source
from ..options import settings

LOG = log.getLogger(__name__)


class MoveFailed(Exception):
    """The volume is proved to be where it was."""


class Moves:
    def __init__(self, hand_overs: HandOvers, owner: str) -> None:
        self._hand_overs, self.owner = hand_overs, owner
        self._undo_attempts: dict[str, int] = {}

    def move(self, request: Json, details: dict[str, str], key: str) -> None:
        """Returns once the move is proved, raises MoveFailed, or else keeps waiting."""
        try:
            job = self._submit(request, details, key, None)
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
                job = self._hand_overs.persist("GET", route, seconds=None)
            except Refused as refusal:
                LOG.error("Waiting for poolshift move %s, which cannot be found: %s", job["id"], refusal)
                time.sleep(30)

    def undo(self, job: Json, back: Json) -> bool:
        """Takes a step toward moving a complete move's volume back. True once it is there."""
        attempt = self._undo_attempts.get(job["id"], 0)
        details = {"undoes": job["id"], "server": job["hand_over"]["details"].get("server", "")}
        # A key belongs to one request, and the settings are part of that.
        undoing = self._submit({"source": job["destination"], **back}, details,
                               f"undo-{job['id']}-{attempt}-{settings().max_pause_ms}-{settings().bandwidth}", 0)
        if is_on_source(undoing):
            LOG.error("poolshift move %s could not be undone yet: %s", job["id"], undoing.get("error"))
            self._undo_attempts[job["id"]] = attempt + 1
        return bool(undoing["state"] == "complete")

    def reconcile(self, job: Json, settle: Callable[[Json], bool]) -> None:
        """Of a move that nobody waits for. It is cancelled, and once it has ended `settle` mends OpenStack's records,
        and returns whether they now agree."""
        undoes = "undoes" in job["hand_over"]["details"]
        if job["state"] == "complete" or is_on_source(job):
            if undoes or settle(job):
                self._hand_overs.close(job)
        elif job["cancellable"] and job["state"] != "needs-attention" and not undoes:
            LOG.warning("Cancelling poolshift move %s, for which nothing waits", job["id"])
            self._hand_overs.call("POST", f"/v1/moves/{job['id']}/cancel")

    def _submit(self, request: Json, details: dict[str, str], key: str, seconds: Optional[float]) -> Json:
        # Flattened, as by Cinder's own migration: it looks for a clone's parent in the clone's pool.
        whole = {"flatten": True, "max_pause_ms": settings().max_pause_ms, "bandwidth": settings().bandwidth,
                 "hand_over": {"owner": self.owner, "details": details}, **request}
        return self._hand_overs.persist("POST", "/v1/moves", whole, key, seconds)
