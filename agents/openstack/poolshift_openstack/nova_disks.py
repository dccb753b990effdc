"""Finds ephemeral disks in any of several pools. Nova keeps no record of a disk's pool or cluster, so Ceph is asked.

A pool is written CLUSTER::POOL, unless the driver has not been told its cluster's name.
"""
import base64
from typing import Any, NamedTuple, Optional

import nova.conf
import rbd
from nova import exception
from nova.compute import task_states
from nova.storage import rbd_utils
from nova.virt.libvirt import imagebackend

from .client import Json
from .hand_over import FENCED
from .options import settings, settings_of_cluster

CONF = nova.conf.CONF


class Login(NamedTuple):
    conf: Optional[str]
    user: Optional[str]
    secret_uuid: Optional[str]


def pools() -> list[str]:
    """Returns the pools that may have ephemeral disks. New disks go to the first."""
    own = f"{settings().cluster}::" if settings().cluster else ""
    return list(dict.fromkeys(one if "::" in one else own + one
                              for one in [CONF.libvirt.images_rbd_pool, *settings().ephemeral_pools]))


def login_to(pool: str) -> Login:
    cluster = pool.rpartition("::")[0]
    if cluster == settings().cluster:
        return Login(CONF.libvirt.images_rbd_ceph_conf, CONF.libvirt.rbd_user, CONF.libvirt.rbd_secret_uuid)
    other = settings_of_cluster(cluster)
    login = Login(other.rbd_ceph_conf, other.rbd_user, other.rbd_secret_uuid)
    # Nova would fill a gap with its own cluster's setting.
    if not settings().cluster or not all(login):
        raise exception.InvalidConfiguration(f"the ephemeral pool {pool} needs `cluster` under [poolshift], and "
                                             f"rbd_ceph_conf, rbd_user and rbd_secret_uuid under [poolshift_{cluster}]")
    return login


def announcement() -> Json:
    """Tells the coordinator what a hard reboot would put into a server's XML."""
    logins = {f"login {pool.rpartition('::')[0]}": login_to(pool) for pool in pools()}
    return {"pools": ",".join(pools()),
            **{key: f"{login.user} {login.secret_uuid}" for key, login in logins.items() if login.secret_uuid}}


def driver_of(pool: str) -> Any:
    login = login_to(pool)
    return rbd_utils.RBDDriver(pool.rpartition("::")[2], login.user, login.conf)


def has(pool: str, name: str) -> Optional[bool]:
    """Returns whether the pool has the image, or None for the tombstone that a fence leaves on its name."""
    try:
        return bool(driver_of(pool).exists(name))
    except rbd.IOError:
        return None


def holders(name: str) -> list[str]:
    return [pool for pool in pools() if has(pool, name)]


def is_fenced(pool: str, name: str) -> bool:
    if has(pool, name) is None:
        return True
    # At level 2 a fence leaves no tombstone.
    with rbd_utils.RADOSClient(driver_of(pool)) as client:
        return any(one.startswith(name + FENCED) for one in rbd_utils.RbdProxy().list(client.ioctx))


def fenced_in(name: str) -> list[str]:
    return [pool for pool in pools() if is_fenced(pool, name)]


def place_of(pool: str, name: str) -> Json:
    """Returns where a disk is, in the form that Cinder uses for a volume."""
    hosts, ports = driver_of(pool).get_mon_addrs()
    return {"name": f"{pool.rpartition('::')[2]}/{name}", "hosts": hosts, "ports": ports}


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
        pool = pool_of(self.rbd_name)
        self.driver, self._login = driver_of(pool), login_to(pool)
        login = "".join(f":{key}={value}" for key, value in (("id", self._login.user), ("conf", self._login.conf))
                        if value)
        self.path = f"rbd:{self.driver.pool}/{self.rbd_name}{login}"

    def libvirt_info(self, *arguments: Any, **options: Any) -> Any:
        info = super().libvirt_info(*arguments, **options)
        if self._login.secret_uuid:
            info.auth_username, info.auth_secret_type = self._login.user, "ceph"
            info.auth_secret_uuid = self._login.secret_uuid
        return info

    def get_model(self, connection: Any) -> Any:
        model = super().get_model(connection)
        if self._login.secret_uuid:
            model.password = base64.b64encode(connection.secretLookupByUUIDString(self._login.secret_uuid).value())
        return model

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
            driver_of(pool).cleanup_volumes(lambda name: name.startswith(instance.uuid + "_"))
