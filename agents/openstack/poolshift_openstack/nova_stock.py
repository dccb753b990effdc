"""Serves a release of Nova that the drivers do not fit."""
import re

import nova.conf
import rados
import rbd
from nova.virt.libvirt import driver

from .hand_over import announce_misfit
from .options import settings
from .releases import misfit

CONF = nova.conf.CONF
# An ephemeral disk, or a copy that may become one.
DISK = re.compile(r"[0-9a-f-]{36}_disk.*|poolshift-[0-9a-f]+-staging")


def pools_with_moved_disks() -> list[str]:
    pools = set(settings().ephemeral_pools) - {CONF.libvirt.images_rbd_pool}
    if CONF.libvirt.images_type != "rbd" or not pools:
        return []
    found = []
    with rados.Rados(rados_id=CONF.libvirt.rbd_user, conffile=CONF.libvirt.images_rbd_ceph_conf) as cluster:
        for pool in sorted(pools):
            with cluster.open_ioctx(pool) as opened:
                if any(map(DISK.fullmatch, rbd.RBD().list(opened))):
                    found.append(pool)
    return found


class StockDriver(driver.LibvirtDriver):
    def init_host(self, host: str) -> None:
        if pools := pools_with_moved_disks():
            raise RuntimeError(f"{misfit('nova')}. The stock driver would not find the ephemeral disks in "
                               f"{', '.join(pools)}, and would make empty ones. Upgrade poolshift's drivers.")
        super().init_host(host)
        announce_misfit(f"nova:{host}", misfit("nova"))
