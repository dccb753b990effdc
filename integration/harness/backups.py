"""What a backup does to a guest's first disk through libvirt. Each returns the function that ends it."""
import contextlib
import re
import secrets
from pathlib import Path
from typing import Callable

import libvirt

from .guest import Guest
from .lab import until


def succeeds(call: Callable[[], object]) -> bool:
    with contextlib.suppress(libvirt.libvirtError):
        call()
        return True
    return False


def pivot(guest: Guest, seconds: float = 60) -> None:
    domain = guest.domain()
    until(lambda: succeeds(lambda: domain.blockJobAbort("vda", libvirt.VIR_DOMAIN_BLOCK_JOB_ABORT_PIVOT)),
          "the pivot", seconds)


def snapshot_file(guest: Guest) -> Path:
    return guest.log.with_suffix(".qcow2")


def take_snapshot(guest: Guest, seconds: float = 60, image: str = "") -> Callable[[], None]:
    """An external one, in a file or in that qcow2 image. It is committed again once the overlay has gone."""
    name = secrets.token_hex(3)
    others = "".join(f"<disk name='{target}' snapshot='no'/>" for target in re.findall("dev='(vd[b-z])'", guest.xml()))
    snapshot_file(guest).unlink(missing_ok=True)
    kind, source, flags = "file", f"<source file='{snapshot_file(guest)}'/>", 0
    if image:
        disk = re.findall("(?s)<source protocol.*?</source>", guest.xml(persistent=True))[0]
        auth = "" if "<auth" in disk else re.findall("(?s)<auth.*?</auth>", guest.xml())[0]
        source = re.sub("name='[^']*'", f"name='{image}'", disk, count=1).replace("</source>", auth + "</source>")
        kind, flags = "network", libvirt.VIR_DOMAIN_SNAPSHOT_CREATE_REUSE_EXT
    guest.domain().snapshotCreateXML(f"""<domainsnapshot><name>{name}</name><disks>{others}
        <disk name='vda' snapshot='external' type='{kind}'>{source}</disk>
        </disks></domainsnapshot>""", libvirt.VIR_DOMAIN_SNAPSHOT_CREATE_DISK_ONLY | flags)

    def commit() -> None:
        until(lambda: "-overlay-" not in guest.xml() + guest.xml(persistent=True), "the overlay to go", seconds)
        domain = guest.domain()
        active = libvirt.VIR_DOMAIN_BLOCK_COMMIT_ACTIVE
        until(lambda: succeeds(lambda: domain.blockCommit("vda", None, None, 0, active)),
              "the snapshot's commit", seconds)
        pivot(guest, seconds)
        domain.snapshotLookupByName(name).delete(libvirt.VIR_DOMAIN_SNAPSHOT_DELETE_METADATA_ONLY)
    return commit


def begin_backup(guest: Guest) -> Callable[[], None]:
    """In pull mode."""
    guest.domain().backupBegin(f"""<domainbackup mode='pull'>
        <server transport='unix' socket='{guest.log.with_suffix(".socket")}'/>
        <disks><disk name='vda' backup='yes' type='file'><scratch file='{guest.log.with_suffix(".scratch")}'/></disk>
        </disks></domainbackup>""", None)

    def end() -> None:
        assert guest.domain().blockJobInfo("vda"), "the backup's job has been cancelled"
        guest.domain().abortJob()
    return end
