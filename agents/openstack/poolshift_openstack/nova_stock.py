"""Serves a release of Nova that the drivers do not fit."""
import nova.conf
from nova.virt.libvirt import driver

from .hand_over import announce_misfit
from .options import settings
from .releases import misfit

CONF = nova.conf.CONF


class StockDriver(driver.LibvirtDriver):
    def init_host(self, host: str) -> None:
        # A pool that has no moved disk yet may be the destination of a move that is under way.
        pools = set(settings().ephemeral_pools) - {own := CONF.libvirt.images_rbd_pool, f"{settings().cluster}::{own}"}
        if CONF.libvirt.images_type == "rbd" and pools:
            raise RuntimeError(f"{misfit('nova')}. The stock driver would not find the ephemeral disks in "
                               f"{', '.join(sorted(pools))}, and would make empty ones. Upgrade poolshift's drivers, "
                               "or take pools that have no disks off [poolshift] ephemeral_pools.")
        super().init_host(host)
        announce_misfit(f"nova:{host}", misfit("nova"))
