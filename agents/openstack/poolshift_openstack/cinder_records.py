"""Brings Cinder's records into line with a move's result. Every step can be repeated."""
import contextlib
import datetime
from typing import Any, Iterator, Optional

from cinder import context as contexts
from cinder import coordination, objects, quota
from cinder.db import api as db
from cinder.message import message_field
from cinder.volume import volume_utils
from oslo_config import cfg
from oslo_log import log
from oslo_utils import timeutils, uuidutils

from .client import Refused, Unavailable

LOG = log.getLogger(__name__)
CONF = cfg.CONF
UUID_LENGTH = 36


def backend(place: Any) -> str:
    """Returns the back end of a volume, or of a host that the scheduler has chosen."""
    return str(place.get("cluster_name") or place["host"])


def serves(driver: Any, name: str) -> bool:
    return any(own and volume_utils.hosts_are_equivalent(own, name) for own in (driver.host, driver.cluster_name))


def lock(volume: str) -> Any:
    return coordination.COORDINATOR.get_lock(f"{volume}-poolshift")


@contextlib.contextmanager
def lock_if_free(volume: str) -> Iterator[bool]:
    held = lock(volume)
    taken = held.acquire(blocking=False)
    try:
        yield taken
    finally:
        if taken:
            held.release()


def volumes(**filters: Any) -> list[Any]:
    return list(objects.VolumeList.get_all(contexts.get_admin_context(), filters=filters))


def volume_of(image: str) -> Optional[Any]:
    """Returns the image's volume. After a migration by Cinder, the image's name has another volume's id in it."""
    name_id = image[-UUID_LENGTH:]
    found = volumes(_name_id=name_id) + volumes(id=name_id) if uuidutils.is_uuid_like(name_id) else []
    return next((one for one in found if one.name == image and one.use_quota), None)


def servers(volume: Any) -> set[str]:
    """Returns the servers whose record in Nova says where the volume's image is."""
    return {one.instance_uuid for one in volume.volume_attachment
            if one.instance_uuid and one.attach_status != "reserved"}


def status_at_rest(volume: Any) -> str:
    if volume.status not in ("retyping", "maintenance"):
        return str(volume.status)
    attached = {one.attach_status for one in volume.volume_attachment}
    return "in-use" if "attached" in attached else "reserved" if attached else "available"


def moved(driver: Any, volume: Any, details: dict[str, str]) -> None:
    """Records that the volume's image is now in this driver's pool."""
    context = contexts.get_admin_context()
    if volume.status == "retyping" or backend(volume) != details["to"]:
        update_attachments(driver, volume)
        driver.drop_unused_clone_snapshots(volume)
        kind = objects.VolumeType.get_by_id(context, details["type"] or volume.volume_type_id)
        try:
            changes = set_up(driver, volume, kind)
        except Exception:
            LOG.exception("Volume %s is on its new back end, and keeps its old type", volume.id)
            tell_user(context, volume, "type-not-applied")
            kind, changes = volume.volume_type, {}
        set_type_of_snapshots(volume, kind.id)
        volume.update({**changes, **fields_of(details["to"]), "volume_type_id": kind.id, "migration_status": "success",
                       "multiattach": volume_utils.is_multiattach_spec(kind.extra_specs),
                       "status": status_at_rest(volume), "previous_status": volume.status})
        volume.save()
        volume.refresh()
        if details["type"]:
            volume_utils.notify_about_volume_usage(context, volume, "retype", {"volume_type": kind.id}, driver.host)
    settle_quota(volume, details)


def update_attachments(driver: Any, volume: Any) -> None:
    for attachment in volume.volume_attachment:
        if attachment.connection_info:
            told = driver.initialize_connection(volume, attachment.connector or {})["data"]
            attachment.connection_info = {**attachment.connection_info, **place_in(told)}
            attachment.save()


def place_in(connection: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in connection.items() if key not in ("volume_id", "discard")}


def set_up(driver: Any, volume: Any, kind: Any) -> dict[str, Any]:
    """Gives the image the type's limits, multi-attach and replication. Returns what that changes in the record."""
    driver.drop_limits(volume)
    return dict(driver.retype(contexts.get_admin_context(), volume, kind, None, None)[1])


def fields_of(name: str) -> dict[str, Any]:
    """Returns the fields that a volume on the back end `name` must have."""
    filters = {"binary": "cinder-volume", "host_or_cluster": volume_utils.extract_host(name)}
    service = max(objects.ServiceList.get_all(contexts.get_admin_context(), filters), key=lambda one: bool(one.is_up))
    pool = volume_utils.extract_host(name, "pool")
    return {"host": volume_utils.append_host(service.host, pool), "service_uuid": service.uuid,
            "cluster_name": volume_utils.append_host(service.cluster_name, pool),
            "availability_zone": service.availability_zone}


def set_type_of_snapshots(volume: Any, kind: str) -> None:
    for snapshot in objects.SnapshotList.get_all_for_volume(contexts.get_admin_context(), volume.id):
        snapshot.volume_type_id = kind
        snapshot.save()


def stayed(context: Any, volume: Any, details: dict[str, str], code: str) -> None:
    """Frees a volume that has not moved and will not, and tells its user why."""
    with volume.obj_as_admin():
        volume.refresh()
        if volume.status in ("retyping", "maintenance") or volume.migration_status in ("starting", "migrating"):
            tell_user(context, volume, code)
            # Cinder's API has already set multiattach from the new type.
            volume.multiattach = volume_utils.is_multiattach_spec(volume.volume_type.extra_specs)
            volume.update({"status": status_at_rest(volume), "migration_status": "error"})
            volume.save()
    settle_quota(volume, details)


@contextlib.contextmanager
def refusing(context: Any, volume: Any, details: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except (Refused, Unavailable) as why:
        LOG.error("poolshift does not move volume %s: %s", volume.id, why)
        stayed(context, volume, details, why.code)
        raise


def settle_quota(volume: Any, details: dict[str, str]) -> None:
    """Has the quota counted again. The retype's reservations may have expired by now, so they are not committed."""
    if details.get("type"):
        quota.QUOTAS.rollback(contexts.get_admin_context(), details["reservations"].split(","),
                              project_id=volume.project_id)
        count_again(volume.project_id, [details["old_type"], details["type"]])


def count_again(project: str, kinds: list[str]) -> None:
    context = contexts.get_admin_context()
    counted = {"volumes": 0, "gigabytes": 0, "snapshots": 0}
    for kind in kinds:
        quota.QUOTAS.add_volume_type_opts(context, counted, kind)
    resources = quota.QUOTAS.resources
    deltas = {name: 0 for name in counted if "_" in name and name in resources}
    # The first reservation sets each count's until_refresh to one. The second runs it out, so Cinder counts again.
    for countdown in (1, CONF.until_refresh):
        made = db.quota_reserve(context, resources, dict.fromkeys(deltas, -1), deltas, timeutils.utcnow(), countdown,
                                0, project)
        quota.QUOTAS.rollback(context, made, project_id=project)


def tell_user(context: Any, volume: Any, code: str) -> None:
    """Cinder's API has a fixed list of sentences, so the cause is in the event's id."""
    db.message_create(context.elevated(), {
        "project_id": volume.project_id, "request_id": context.request_id, "message_level": "ERROR",
        "resource_type": message_field.Resource.VOLUME, "resource_uuid": volume.id,
        "event_id": "POOLSHIFT_" + code.upper().replace("-", "_"),
        "action_id": message_field.Action.SCHEDULE_ALLOCATE_VOLUME[0],
        "detail_id": message_field.Detail.NO_BACKEND_AVAILABLE[0],
        "expires_at": timeutils.utcnow() + datetime.timedelta(seconds=CONF.message_ttl)})
