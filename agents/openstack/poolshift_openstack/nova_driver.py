"""compute_driver = poolshift.PoolshiftDriver"""
import json
from typing import Any

import nova.conf
from nova import exception
from nova.virt.libvirt import driver

from .client import Json, Unavailable
from .hand_over import HandOvers, MoveFailed
from .nova_records import Records

CONF = nova.conf.CONF


def is_plain_rbd(connection: Json) -> bool:
    return connection.get("driver_volume_type") == "rbd" and not connection["data"].get("encrypted")


def place_of(connection: Json, clusters: dict[str, list[Json]]) -> tuple[str, Json]:
    """The image's spec, and the fields of a move to it."""
    data = connection["data"]
    monitors = [{"host": host.strip("[]"), "port": str(port)} for host, port in zip(data["hosts"], data["ports"])]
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


class PoolshiftDriver(driver.LibvirtDriver):
    def init_host(self, host: str) -> None:
        if not CONF.cinder.auth_type:
            raise exception.InvalidConfiguration("poolshift's driver needs an admin's credentials in [cinder]")
        super().init_host(host)
        self._awaited: set[str] = set()
        self._hand_overs = HandOvers(f"nova:{host}")
        self._hand_overs.reconcile_with(lambda job: job["hand_over"]["details"].get("server") in self._awaited,
                                        lambda job: Records(job, self._hand_overs).settle())

    def swap_volume(self, context: Any, old_connection_info: Json, new_connection_info: Json, instance: Any,
                    mountpoint: str, resize_to: int) -> None:
        volume, temporary = old_connection_info["serial"], new_connection_info["serial"]
        if resize_to or not (is_plain_rbd(old_connection_info) and is_plain_rbd(new_connection_info)) \
                or self._volume_api.get(context, temporary).get("migration_status") != f"target:{volume}":
            super().swap_volume(context, old_connection_info, new_connection_info, instance, mountpoint, resize_to)
            return
        self._awaited.add(instance.uuid)
        try:
            clusters = self._hand_overs.ask("/v1/clusters")["clusters"]
            source, back = place_of(old_connection_info, clusters)
            _, there = place_of(new_connection_info, clusters)
            details = {"volume": volume, "temporary": temporary, "server": instance.uuid, "back": json.dumps(back)}
            self._hand_overs.move({"source": source, "adopt": True, **there}, details, f"nova-{temporary}")
        except (MoveFailed, Unavailable) as error:
            raise exception.VolumeRebaseFailed(reason=str(error)) from None
        finally:
            self._awaited.discard(instance.uuid)
            # The user's token may have expired by now, and Nova's next calls to Cinder decide which
            # image is deleted. Without a token they use the credentials in [cinder].
            context.auth_token = context.user_auth_plugin = None
