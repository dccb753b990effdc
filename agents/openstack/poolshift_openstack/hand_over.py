"""A hand-over is a move that OpenStack takes part in, from its start until OpenStack's records agree with it.

The coordinator keeps each open hand-over with all that is needed to finish it, so the drivers keep no state of
their own.
"""
import contextlib
import threading
import time
import urllib.parse
from typing import Callable, Iterator, Optional

from oslo_log import log

from .client import Client, Json, Refused, Unavailable
from .options import settings

LOG = log.getLogger(__name__)
PATIENCE_SECONDS = 60
# This is in the name of an image that poolshift has fenced or retired.
FENCED = ".poolshift-"
# This begins the names of the images that a move makes, and of its source from the fence on.
OWN_PREFIX = "poolshift-"
# These name the parties to an agreement.
CINDER, SERVER = "cinder", "server:"
# Every image in Glance has this snapshot. Cinder looks for any other parent in the clone's own pool.
GLANCE_SNAPSHOT = "snap"
# In these states, Nova keeps a second definition of the server, which a move would not reach.
UNSETTLED = {"RESCUE": "rescued", "VERIFY_RESIZE": "resized"}
WAY_OUT = "End it with the drivers of poolshift 0.2.0: see \"An unfinished swap\" in docs/openstack-recovery.md."


def refusal(code: str, message: str, remedy: str = "") -> Refused:
    return Refused({"code": code, "message": message, "remedy": remedy})


def is_on_source(job: Json) -> bool:
    """A move that an operator has forgotten has failed too, but may have left the guest anywhere."""
    return job["state"] in ("failed", "cancelled") and job.get("error", {}).get("code") != "forgotten"


def has_ended(job: Json) -> bool:
    return job["state"] in ("complete", "failed", "cancelled")


def is_reconnect(job: Json) -> bool:
    return job.get("work") == "reconnect"


def is_moved_source(name: str) -> bool:
    """Returns whether this is the name of a retired source in the trash, or of a fenced source."""
    return FENCED in name or (name.startswith(OWN_PREFIX) and name.endswith("-source"))


def is_left_over(job: Json) -> bool:
    """Drivers up to 0.2.0 made hand-overs that do not ask first, mostly for Nova's swap. Only they can finish one."""
    owner = job["hand_over"]["owner"]
    return not job["hand_over"].get("asks_first") and (owner == CINDER or owner.startswith(("cinder:", "nova:")))


def details_of(job: Json) -> dict[str, str]:
    return {**job["hand_over"]["details"], **job.get("agreement", {}).get("details", {})}


def parties_of(job: Json) -> dict[str, str]:
    return dict(job.get("agreement", {}).get("parties", {}))


def split(spec: str) -> tuple[str, str]:
    """Returns an image's CLUSTER::POOL, and its name."""
    pool, _, name = spec.rpartition("/")
    return pool if "::" in pool else f"ceph::{pool}", name


def is_ceph(host: Json) -> bool:
    """`host` is a back end that Cinder's scheduler has chosen."""
    return str((host.get("capabilities") or {}).get("storage_protocol")).lower() == "ceph"


def monitors_of(connection_data: Json) -> list[Json]:
    return [{"host": host.strip("[]"), "port": str(port)}
            for host, port in zip(connection_data["hosts"], connection_data["ports"])]


@contextlib.contextmanager
def logged(job: Json) -> Iterator[None]:
    """Logs an error and goes on, so that a stuck hand-over keeps no other waiting."""
    try:
        yield
    except Exception:
        LOG.exception("Cannot finish the hand-over of poolshift move %s yet", job["id"])


class HandOvers:
    def __init__(self) -> None:
        self._client = Client(settings().coordinators, settings().identity)
        self.call, self.name = self._client.call, self._client.name

    def persist(self, method: str, route: str, body: Optional[Json] = None, key: str = "") -> Json:
        """Repeats the call while no leader answers, for long enough to outlast a change of leader."""
        start = time.monotonic()
        while True:
            try:
                return self.call(method, route, body, key)
            except Unavailable as error:
                waited = time.monotonic() - start
                if waited > PATIENCE_SECONDS:
                    raise
                LOG.warning("Waiting for poolshift: %s", error)
                time.sleep(1 + waited / 10)

    def due(self) -> list[Json]:
        return list(self.persist("GET", "/v1/hand-overs?due=true")["moves"])

    def moving(self, image: str) -> Optional[Json]:
        """Returns the hand-over of this image's unfinished move, if there is one."""
        jobs = self.persist("GET", "/v1/hand-overs?image=" + urllib.parse.quote(image, safe=""))["moves"]
        return next(iter(jobs), None)

    def unfinished(self, image: str, oldest: str) -> Optional[Json]:
        """Returns the image's unfinished move, with or without a hand-over. Searches back to the move `oldest`."""
        route = page = "/v1/moves?image=" + urllib.parse.quote(image, safe="")
        while True:
            reply = self.call("GET", page)
            found: Optional[Json] = next((job for job in reply["moves"] if not has_ended(job)), None)
            if found or (reply.get("next") or "") <= oldest:
                return found
            page = f"{route}&after={reply['next']}"

    def answer(self, job: Json, **answer: Json) -> None:
        self.persist("POST", f"/v1/hand-overs/{job['id']}", answer)

    def refuse(self, job: Json, why: Refused) -> None:
        LOG.warning("Refusing poolshift move %s: %s", job["id"], why)
        self.answer(job, refusal=why.problem)

    def await_workflow(self, name: str) -> Optional[Json]:
        """Returns the workflow's details, or None if it has been silent for too long to be running."""
        while True:
            heard = self.persist("GET", "/v1/workflows")
            found = next((one["details"] for one in heard["workflows"] if one["name"] == name), None)
            if found is not None or heard["listening_ms"] > self._longest_silence_ms():
                return found
            time.sleep(1)

    def watch(self, look: Callable[[list[Json]], bool], workflow: str, details: Callable[[], Json]) -> None:
        """Passes the due hand-overs to `look`, now and from now on. `look` returns whether to call it again soon.

        Each time, it also announces the workflow.
        """
        named: set[str] = set()

        def once() -> bool:
            try:
                due = self.call("GET", "/v1/hand-overs?due=true")["moves"]
                self._client.renew_if_due()
                self.call("POST", "/v1/workflows",
                          {"name": workflow, "details": details(), "lasts_ms": self._longest_silence_ms()})
                for job in due:
                    if is_left_over(job) and job["id"] not in named:
                        named.add(job["id"])
                        LOG.error("An earlier release's driver has not finished poolshift move %s, of %s to %s, so "
                                  "OpenStack's records of it may be wrong. %s", job["id"], job["source"],
                                  job["destination"], WAY_OUT)
                return look([job for job in due if not is_left_over(job)])
            except Exception as error:
                LOG.warning("Cannot look at poolshift's hand-overs: %s", error)
                return False

        def keep_looking(soon: bool) -> None:
            while True:
                time.sleep(1 if soon else settings().reconcile_interval)
                soon = once()
        threading.Thread(target=keep_looking, args=[once()], daemon=True).start()

    @staticmethod
    def _longest_silence_ms() -> int:
        return int(3000 * settings().reconcile_interval + 15000)


def announce_misfit(name: str, why: str) -> None:
    """Shows the service in `poolshift doctor`, and to Cinder before it starts a retype."""
    LOG.error("%s. Acting as the stock driver, and refusing retypes between Ceph pools.", why)
    try:
        HandOvers().watch(lambda _jobs: False, name, lambda: {"misfit": why[:1000]})
    except Exception as error:
        LOG.warning("Cannot tell poolshift of that: %s", error)
