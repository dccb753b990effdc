"""Extends Nova's libvirt driver for servers whose disks are moving, or have moved."""
import contextlib
import inspect
from typing import Any, Callable, Optional

import nova.conf
from keystoneauth1 import loading
from nova import exception
from nova.virt.libvirt import blockinfo, driver

from . import nova_disks
from .client import Json
from .hand_over import HandOvers
from .nova_neighbours import Evacuation, cutover_obstacle, moving_volumes, volume_obstacle
from .nova_turns import Turns
from .options import settings

CONF = nova.conf.CONF


class PoolshiftDriver(driver.LibvirtDriver):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        # As in Nova itself, the credentials may be in the section that auth_section names.
        if not loading.load_auth_from_conf_options(CONF, "cinder"):
            raise exception.InvalidConfiguration("poolshift's driver needs an admin's credentials in [cinder]")
        super().__init__(*arguments, **options)
        self.image_backend.BACKEND["rbd"] = nova_disks.Disk
        self._hand_overs = HandOvers()
        self._turns = Turns(self._hand_overs)

    def init_host(self, host: str) -> None:
        super().init_host(host)
        details = {**nova_disks.announcement(), "agent": self._hand_overs.name().partition("@")[2],
                   "max_pause_ms": str(settings().max_pause_ms), "bandwidth": str(settings().bandwidth)}
        self._hand_overs.watch(self._turns.look, f"nova:{host}", lambda: details)

    # Nova starts a guest in these three methods without the server's lock.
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

    # After an InstanceFaultRollback, Nova leaves the server in the state that it had.
    def suspend(self, context: Any, instance: Any) -> None:
        with self._turns.between_cutovers(instance.uuid, None):
            if why := self._cutover_obstacle(instance):
                raise exception.InstanceFaultRollback(exception.InstanceSuspendFailure(reason=why))
            super().suspend(context, instance)

    def migrate_disk_and_power_off(self, *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(super().migrate_disk_and_power_off).bind(*arguments, **options).arguments
        instance = given["instance"]
        with self._turns.between_cutovers(instance.uuid, given.get("block_device_info")):
            if why := volume_obstacle(moving_volumes(instance.uuid)) or self._cutover_obstacle(instance):
                raise exception.InstanceFaultRollback(exception.ResizeError(reason=why))
            return super().migrate_disk_and_power_off(*arguments, **options)

    def _cutover_obstacle(self, instance: Any) -> Optional[str]:
        with contextlib.suppress(exception.InstanceNotFound):
            guest = self._host.get_guest(instance)
            if guest.is_active():
                return cutover_obstacle(guest.get_xml_desc())
        return None

    def rebuild(self, *arguments: Any, **options: Any) -> Any:
        """Prepares an evacuation. The stock driver's method only tells Nova to do the rebuild itself."""
        given = inspect.signature(super().rebuild).bind(*arguments, **options).arguments
        instance = given["instance"]
        if given.get("evacuate"):
            evacuation = Evacuation(self._hand_overs, instance, self._host.get_connection(),
                                    self._own_disks(instance, given["image_meta"], given["block_device_info"]))
            if why := evacuation.lasting_obstacle():
                raise exception.InstanceFaultRollback(
                    exception.BuildAbortException(instance_uuid=instance.uuid, reason=why))
        return super().rebuild(*arguments, **options)

    def _own_disks(self, instance: Any, image: Any, devices: Json) -> list[str]:
        """Returns the names of the server's ephemeral disks in Ceph."""
        if CONF.libvirt.images_type != "rbd":
            return []
        disks = blockinfo.get_disk_info(CONF.libvirt.virt_type, instance, image, devices)["mapping"]
        return [f"{instance.uuid}_{name}" for name in disks if name.startswith("disk")]

    def _cleanup_rbd(self, instance: Any) -> None:
        super()._cleanup_rbd(instance)
        nova_disks.remove_from_other_pools(instance)
