"""Lists what the drivers need of Cinder and Nova, and checks that a release has it.

NEEDS has every method that the drivers override or call outside the projects' objects and public APIs, with the
parameters that the method must begin with.
"""
import importlib
import inspect
from functools import cache, reduce
from typing import Any

NEEDS = {
    "cinder": {
        "cinder.volume.manager:VolumeManager.retype":
            "context volume new_type_id host migration_policy reservations old_reservations",
        "cinder.volume.manager:VolumeManager.migrate_volume": "ctxt volume host force_host_copy new_type_id",
        "cinder.volume.manager:VolumeManager.init_host_with_rpc": "",
        "cinder.volume.api:API.retype": "context volume new_type migration_policy",
        "cinder.volume.drivers.rbd:RBDDriver.retype": "context volume new_type diff host",
        "cinder.volume.drivers.rbd:RBDDriver.migrate_volume": "context volume host",
        "cinder.volume.drivers.rbd:RBDDriver.initialize_connection": "volume connector",
        "cinder.volume.drivers.rbd:RBDDriver.delete_rbd_image_qos_keys": "volume qos_keys",
        "cinder.volume.drivers.rbd:RBDDriver._get_clone_info": "volume volume_name snap",
        "cinder.volume.drivers.rbd:RBDDriver._trash_purge": "",
        "cinder.volume.drivers.rbd:RBDDriver._enable_multiattach": "volume",
        "cinder.volume.drivers.rbd:RBDDriver._disable_multiattach": "volume",
        "cinder.volume.volume_types:volume_types_encryption_changed": "context vol_type_id1 vol_type_id2",
        "cinder.scheduler.rpcapi:SchedulerAPI.validate_host_capacity": "ctxt backend request_spec filter_properties",
        "cinder.compute.nova:API.get_server": "context server_id privileged_user",
        "cinder.db.api:quota_reserve": "context resources quotas deltas expire until_refresh max_age project_id",
        "cinder.db.api:image_volume_cache_get_by_volume_id": "context volume_id",
        "cinder.db.api:message_create": "context values",
    },
    "nova": {
        "nova.virt.libvirt.driver:LibvirtDriver.power_on": "context instance network_info block_device_info",
        "nova.virt.libvirt.driver:LibvirtDriver.resume": "context instance network_info block_device_info",
        "nova.virt.libvirt.driver:LibvirtDriver.resume_state_on_host_boot": "context instance network_info",
        "nova.virt.libvirt.driver:LibvirtDriver.suspend": "context instance",
        "nova.virt.libvirt.driver:LibvirtDriver.migrate_disk_and_power_off": "context instance",
        "nova.virt.libvirt.driver:LibvirtDriver.rebuild": "context instance image_meta",
        "nova.virt.libvirt.driver:LibvirtDriver._cleanup_rbd": "instance",
        "nova.virt.libvirt.blockinfo:get_disk_info": "virt_type instance image_meta block_device_info",
        "nova.virt.libvirt.host:Host.get_connection": "",
        "nova.virt.libvirt.host:Host.get_guest": "instance",
        "nova.virt.libvirt.guest:Guest.get_xml_desc": "",
        "nova.virt.libvirt.guest:Guest.is_active": "",
        "nova.block_device:generate_device_name": "prefix index",
        "nova.virt.libvirt.imagebackend:Rbd.__init__": "instance disk_name path",
        "nova.virt.libvirt.imagebackend:Rbd.libvirt_info": "",
        "nova.virt.libvirt.imagebackend:Rbd.get_model": "connection",
        "nova.storage.rbd_utils:RBDDriver.__init__": "pool user ceph_conf",
        "nova.storage.rbd_utils:RBDDriver.cleanup_volumes": "filter_fn",
        "nova.storage.rbd_utils:RBDDriver.get_mon_addrs": "",
        "nova.volume.cinder:API.get": "",
        "nova.volume.cinder:API.initialize_connection": "",
    },
}
# These are the major versions of Zed, and of the newest release whose source has been read against the drivers.
KNOWN = {"cinder": (21, 29), "nova": (26, 34)}
# Each of these modules imports all the others of its driver.
WHOLE_DRIVER = {"cinder": "cinder_retypes", "nova": "nova_driver"}


def parameters_of(name: str) -> list[str]:
    module, _, path = name.partition(":")
    function = reduce(getattr, path.split("."), importlib.import_module(module))
    assert callable(function)
    return [one for one in inspect.signature(function).parameters if one != "self"]


def reasons(project: str, version: str) -> list[str]:
    oldest, newest = KNOWN[project]
    if not oldest <= int(version.partition(".")[0]) <= newest:
        return [f"they know the versions {oldest} to {newest}"]
    found = []
    for name, wanted in NEEDS[project].items():
        try:
            if parameters_of(name)[:len(wanted.split())] != wanted.split():
                found.append(f"{name} does not take ({wanted})")
        except (ImportError, AttributeError):
            found.append(f"there is no {name}")
    if not found:
        importlib.import_module(f"{__package__}.{WHOLE_DRIVER[project]}")
    return found


@cache
def misfit(project: str) -> str:
    """Returns why the drivers must not run on this installation, or nothing if they fit."""
    version = "of an unknown version"
    try:
        version = importlib.import_module(f"{project}.version").version_info.version_string()
        found = reasons(project, version)
    except Exception as error:
        found = [repr(error)]
    return f"poolshift's drivers do not fit {project} {version}: {'; '.join(found)}" if found else ""


def choose(project: str, fitting: str, otherwise: str) -> Any:
    """Returns one of two classes, and imports only that one. A cloud's upgrade must not stop at these drivers."""
    module, _, name = (otherwise if misfit(project) else fitting).partition(":")
    return getattr(importlib.import_module(f"{__package__}.{module}"), name)
