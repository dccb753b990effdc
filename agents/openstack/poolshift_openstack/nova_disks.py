"""Finds ephemeral disks in any of several pools. Nova keeps no record of a disk's pool, so Ceph is asked."""
from typing import Any, Optional

import nova.conf
import rbd
from nova import exception
from nova.compute import task_states
from nova.storage import rbd_utils
from nova.virt.libvirt import imagebackend

from .client import Json
from .hand_over import FENCED
from .options import settings

CONF = nova.conf.CONF


def pools() -> list[str]:
    """Returns the pools that may have ephemeral disks. New disks go to the first."""
    return list(dict.fromkeys([CONF.libvirt.images_rbd_pool, *settings().ephemeral_pools]))


def has(pool: str, name: str) -> Optional[bool]:
    """Returns whether the pool has the image, or None for the tombstone that a fence leaves on its name."""
    try:
        return bool(rbd_utils.RBDDriver(pool).exists(name))
    except rbd.IOError:
        return None


def holders(name: str) -> list[str]:
    return [pool for pool in pools() if has(pool, name)]


def is_fenced(pool: str, name: str) -> bool:
    if has(pool, name) is None:
        return True
    # At level 2 a fence leaves no tombstone.
    with rbd_utils.RADOSClient(rbd_utils.RBDDriver(pool)) as client:
        return any(one.startswith(name + FENCED) for one in rbd_utils.RbdProxy().list(client.ioctx))


def fenced_in(name: str) -> list[str]:
    return [pool for pool in pools() if is_fenced(pool, name)]


def place_of(pool: str, name: str) -> Json:
    """Returns where a disk is, in the form that Cinder uses for a volume."""
    hosts, ports = rbd_utils.RBDDriver(pool).get_mon_addrs()
    return {"name": f"{pool}/{name}", "hosts": hosts, "ports": ports}


def pool_of(name: str) -> str:
    """Raises an error for a fenced disk, since Nova makes a new, empty disk where it finds none."""
    if len(pools()) == 1:
        return pools()[0]
    found = holders(name)
    if not found:
        if fenced_in(name):
            raise exception.StorageError(reason=f"{name} is in a cutover of poolshift's; see `poolshift list`")
        # A cutover may have ended between the two checks.
        found = holders(name)
    if len(found) > 1:
        raise exception.StorageError(reason=f"{name} is in each of {found}; see `poolshift verify`")
    return found[0] if found else pools()[0]


class Disk(imagebackend.Rbd):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.driver = rbd_utils.RBDDriver(pool_of(self.rbd_name))
        self.path: str = f"rbd:{self.driver.pool}/{self.path.partition('/')[2]}"

    def exists(self) -> bool:
        if super().exists():
            return True
        if len(pools()) > 1 and (fenced_in(self.rbd_name) or holders(self.rbd_name)):
            raise exception.StorageError(reason=f"poolshift has just moved {self.rbd_name}, or is in its cutover")
        return False


def remove_from_other_pools(instance: Any) -> None:
    # A resize that is reverted keeps the server's disks.
    if instance.task_state != task_states.RESIZE_REVERTING:
        for pool in pools()[1:]:
            rbd_utils.RBDDriver(pool).cleanup_volumes(lambda name: name.startswith(instance.uuid + "_"))
