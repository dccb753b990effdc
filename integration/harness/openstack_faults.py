"""Runs inside the lab's cinder-volume and nova-compute, and does to them what the files in faults/ ask for.

A file with the program's name holds a step and a number. The service is killed before that step, once it has passed
it so many times. The step `*` is any. While the file `unfixed` is there, Cinder has the bug that poolshift began with.
A service that starts while `PROJECT-release` is there first runs that file, which makes it look like another release.
"""
import functools
import importlib
import os
import signal
from pathlib import Path
from typing import Any, Callable

FAULTS = Path("faults")
# Whatever changes a record of Cinder's, Nova's or poolshift's in a retype.
STEPS = {
    "cinder-volume": [
        "poolshift_openstack.cinder_requests:Request.start", "poolshift_openstack.hand_over:HandOvers.answer",
        "cinder.volume.api:API.retype", "cinder.objects.volume:Volume.save",
        "poolshift_openstack.cinder_records:settle_quota", "cinder.objects.volume_attachment:VolumeAttachment.save"],
    "nova-compute": [
        "poolshift_openstack.hand_over:HandOvers.answer", "poolshift_openstack.nova_turns:follow_cinder"],
}


def before(target: str, action: Callable[..., None]) -> None:
    module, _, path = target.partition(":")
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, importlib.import_module(module))
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        action(*arguments)
        return original(*arguments, **options)
    setattr(owner, name, wrapped)


def count_down(program: str, step: str, *_: Any) -> None:
    file = FAULTS / program
    wanted, left = file.read_text().split() if file.exists() else ("", "0")
    if wanted not in ("*", step):
        return
    if int(left) > 0:
        file.write_text(f"{wanted} {int(left) - 1}")
        return
    file.unlink()
    print(f"killed before {step}", flush=True)
    os.killpg(0, signal.SIGKILL)


def hide_attachments(manager: Any, _context: Any, volume: Any = None, *_: Any) -> None:
    if volume and (FAULTS / "unfixed").exists():
        volume.volume_attachment = importlib.import_module("cinder.objects").VolumeAttachmentList(objects=[])
        volume.volume_attachment.obj_reset_changes()
        volume.obj_reset_changes(["volume_attachment"])
        # So that a multi-attach volume can be damaged too.
        manager._can_use_driver_migration = lambda _diff: True
        # The releases with the bug put an image that is open into the trash.
        manager.driver._try_remove_volume = lambda *_: False


def install(program: str) -> None:
    project = program.partition("-")[0]
    importlib.import_module(f"{project}.objects").register_all()
    if (release := FAULTS / f"{project}-release").exists():
        exec(release.read_text(), {})
    for target in STEPS[program]:
        before(target, functools.partial(count_down, program, target.partition(":")[2]))
    if project == "cinder":
        before("cinder.volume.manager:VolumeManager.migrate_volume", hide_attachments)
