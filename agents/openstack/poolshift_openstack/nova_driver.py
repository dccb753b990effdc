"""compute_driver = poolshift.PoolshiftDriver"""
import inspect
from typing import Any, Callable

import nova.conf
from nova import exception
from nova.virt.libvirt import driver

from . import nova_disks
from .client import Json
from .hand_over import HandOvers
from .nova_turns import Turns
from .options import settings
from .releases import require_fit

CONF = nova.conf.CONF


class PoolshiftDriver(driver.LibvirtDriver):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        require_fit("nova")
        if not CONF.cinder.auth_type:
            raise exception.InvalidConfiguration("poolshift's driver needs an admin's credentials in [cinder]")
        super().__init__(*arguments, **options)
        self.image_backend.BACKEND["rbd"] = nova_disks.Disk
        self._hand_overs = HandOvers()
        self._turns = Turns(self._hand_overs)

    def init_host(self, host: str) -> None:
        super().init_host(host)
        details = {"pools": ",".join(nova_disks.pools()), "max_pause_ms": str(settings().max_pause_ms),
                   "bandwidth": str(settings().bandwidth)}
        self._hand_overs.watch(self._turns.look, {"name": f"nova:{host}", "details": details})

    # Nova starts a guest in these three without the server's lock.
    def power_on(self, *arguments: Any, **options: Any) -> Any:
        return self._start(super().power_on, arguments, options)

    def resume(self, *arguments: Any, **options: Any) -> Any:
        return self._start(super().resume, arguments, options)

    def resume_state_on_host_boot(self, *arguments: Any, **options: Any) -> Any:
        return self._start(super().resume_state_on_host_boot, arguments, options)

    def _start(self, start: Callable[..., Any], arguments: tuple[Any, ...], options: Json) -> Any:
        given = inspect.signature(start).bind(*arguments, **options).arguments
        with self._turns.between_cutovers(given["instance"].uuid, given.get("block_device_info")):
            return start(*arguments, **options)

    def _cleanup_rbd(self, instance: Any) -> None:
        super()._cleanup_rbd(instance)
        nova_disks.remove_from_other_pools(instance)
