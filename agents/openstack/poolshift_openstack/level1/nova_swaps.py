"""Nova's side of a swap: the move in place of its block copy."""
import json
import threading
from typing import Any

import nova.conf
from nova import exception
from nova.volume import cinder

from ..client import Json, Unavailable
from ..hand_over import HandOvers, monitors_of
from ..options import settings
from .moves import MoveFailed, Moves
from .nova_records import Records, call_off_unasked, is_plain_rbd

CONF = nova.conf.CONF


def place_of(connection: Json, clusters: dict[str, list[Json]]) -> tuple[str, Json]:
    """The image's spec, and the fields of a move to it."""
    data = connection["data"]
    monitors = monitors_of(data)
    matching = [name for name, known in clusters.items() if len(clusters) == 1 or any(one in known for one in monitors)]
    if len(matching) != 1:
        raise MoveFailed(f"the monitors of {data['name']} are those of no one cluster in poolshift.toml")
    pool, _, name = data["name"].rpartition("/")
    place: Json = {"to": f"{matching[0]}::{pool}", "name": name, "monitors": monitors}
    if data.get("auth_enabled"):
        # As Nova itself chooses them.
        own = data.get("secret_uuid") is None
        place["credentials"] = {"user": CONF.libvirt.rbd_user if own else data["auth_username"],
                                "secret_uuid": CONF.libvirt.rbd_secret_uuid if own else data["secret_uuid"]}
    return f"{matching[0]}::{data['name']}", place


class Swaps:
    def __init__(self, hand_overs: HandOvers, host: str) -> None:
        self._hand_overs, self._moves = hand_overs, Moves(hand_overs, f"nova:{host}")
        self._awaited: set[str] = set()
        # By then Nova has begun every swap that was sent to it while it was down.
        later = threading.Timer(settings().lost_after, call_off_unasked, [hand_overs])
        later.daemon = True
        later.start()

    def tend(self, job: Json) -> None:
        hand_over = job["hand_over"]
        if hand_over["owner"] == self._moves.owner and hand_over["details"]["server"] not in self._awaited:
            self._moves.reconcile(job, lambda ended: Records(ended, self._moves).settle())

    @staticmethod
    def is_migration(context: Any, old: Json, new: Json) -> bool:
        return is_plain_rbd(old) and is_plain_rbd(new) and bool(
            cinder.API().get(context, new["serial"]).get("migration_status") == f"target:{old['serial']}")

    def swap(self, context: Any, old: Json, new: Json, server: str) -> None:
        self._awaited.add(server)
        try:
            clusters = self._hand_overs.persist("GET", "/v1/clusters")["clusters"]
            source, back = place_of(old, clusters)
            _, there = place_of(new, clusters)
            details = {"volume": old["serial"], "temporary": new["serial"], "server": server, "back": json.dumps(back)}
            self._moves.move({"source": source, "adopt": True, **there}, details, f"nova-{new['serial']}")
        except (MoveFailed, Unavailable) as error:
            raise exception.VolumeRebaseFailed(reason=str(error)) from None
        finally:
            self._awaited.discard(server)
            # The user's token may have expired by now, and Nova's next calls to Cinder decide which
            # image is deleted. Without a token they use the credentials in [cinder].
            context.auth_token = context.user_auth_plugin = None
