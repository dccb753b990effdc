"""The lab's OpenStack, through its APIs."""
import json
import re
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, Optional

from .ceph import MIB, Ceph
from .guest import KERNEL_ARGUMENTS, Guest
from .lab import ROOT, Lab, until

VERSIONS = {"OpenStack-API-Version": "volume 3.44", "X-OpenStack-Nova-API-Version": "2.60"}


class Cloud:
    def __init__(self, lab: Lab, ceph: Ceph, drivers: str) -> None:
        self.lab, self.ceph = lab, ceph
        self.use(drivers)
        self.token, self.urls = "", {"identity": self.variables["OS_AUTH_URL"]}
        self.token = self.log_in()

    def use(self, drivers: str) -> None:
        self.variables = dict(re.findall(r"(\w+)=(\S+)", Path(self.lab.control("openstack", drivers)).read_text()))

    def send(self, service: str, route: str, body: Any = None, method: Optional[str] = None, **headers: str) -> Any:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        request = urllib.request.Request(
            self.urls[service] + route, None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json", "X-Auth-Token": self.token, **VERSIONS, **named}, method=method)
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120)
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{route}: {error.code} {error.read()!r}") from None

    def call(self, service: str, route: str, body: Any = None, method: Optional[str] = None, **headers: str) -> Any:
        return json.loads(self.send(service, route, body, method, **headers).read() or "null")

    def log_in(self) -> str:
        admin = {"name": "admin", "domain": {"id": "default"}}
        identity = {"methods": ["password"], "password": {"user": {**admin, "password": self.variables["OS_PASSWORD"]}}}
        response = self.send("identity", "/auth/tokens", {"auth": {"identity": identity, "scope": {"project": admin}}})
        for service in json.load(response)["token"]["catalog"]:
            self.urls[service["type"]] = service["endpoints"][0]["url"]
        return str(response.headers["X-Subject-Token"])

    def command(self, *words: Any) -> Any:
        """Runs it with an admin's OS_* variables."""
        return self.lab.attempt("env", *(f"{name}={value}" for name, value in self.variables.items()), *words)

    def poolshift(self, *words: Any, status: Optional[int] = 0) -> Any:
        result = self.command("poolshift", *words, "--format", "json")
        assert status in (None, result.returncode), result.stdout + result.stderr
        return json.loads(result.stdout)

    def volume(self, volume: str) -> Any:
        return self.call("volumev3", f"/volumes/{volume}")["volume"]

    def volumes(self) -> list[Any]:
        return list(self.call("volumev3", "/volumes/detail?all_tenants=1")["volumes"])

    def await_state(self, service: str, kind: str, name: str, *states: str) -> Any:
        def reached() -> Any:
            time.sleep(0.3)
            now = self.call(service, f"/{kind}s/{name}")[kind]
            return now["status"] in states and not now.get("OS-EXT-STS:task_state") and now
        return until(reached, f"the {kind} to be {states}", 120)

    def create(self, kind: str = "volume", **fields: Any) -> str:
        made = str(self.call("volumev3", f"/{kind}s", {kind: fields})[kind]["id"])
        self.await_state("volumev3", kind, made, "available")
        return made

    def delete(self, kind: str, name: str) -> None:
        self.call("volumev3", f"/{kind}s/{name}", method="DELETE")
        until(lambda: name not in str(self.call("volumev3", f"/{kind}s")), f"the {kind} to go")

    def image(self, volume: str) -> str:
        """Where Cinder says that it is."""
        now = self.volume(volume)
        pool = "volumes" if "@fast" in now["os-vol-host-attr:host"] else "volumes.hdd"
        return f"{pool}/volume-{now['os-vol-mig-status-attr:name_id'] or volume}"

    def other_type(self, volume: str) -> str:
        return "slow" if self.volume(volume)["volume_type"] == "fast" else "fast"

    def retype(self, volume: str, **headers: str) -> str:
        kind = self.other_type(volume)
        self.call("volumev3", f"/volumes/{volume}/action",
                  {"os-retype": {"new_type": kind, "migration_policy": "on-demand"}}, None, **headers)
        return kind

    def settled(self, volume: str) -> Any:
        def at_rest() -> Any:
            now = self.await_state("volumev3", "volume", volume, "available", "in-use")
            return now["migration_status"] in (None, "success", "error") and now
        return until(at_rest, "the migration to end", 120)

    def boot_volume(self) -> str:
        """A FAT file system with syslinux and the lab's guest. There is no Glance."""
        volume = self.create(size=1, volume_type="slow")
        with tempfile.TemporaryDirectory() as folder:
            disk, menu = Path(folder, "disk"), Path(folder, "syslinux.cfg")
            menu.write_text(f"default vmlinuz initrd=initrd {KERNEL_ARGUMENTS} skip=64 disks=2\n")
            self.lab.run("mkfs.vfat", "-C", disk, 32 * 1024)
            self.lab.run("mcopy", "-i", disk, menu, ROOT / "build/guest/vmlinuz", ROOT / "build/guest/initrd", "::")
            self.lab.run("syslinux", disk)
            with self.ceph.open(self.image(volume)) as image:
                image.write(disk.read_bytes(), 0)
        self.call("volumev3", f"/volumes/{volume}/action", {"os-set_bootable": {"bootable": True}})
        return volume


class Server(Guest):
    """Writes to its boot volume, and to a data volume or else an ephemeral disk."""
    skipped = 64 * MIB

    def __init__(self, cloud: Cloud, ephemeral: bool = False) -> None:
        self.cloud, self.lab, self.earlier = cloud, cloud.lab, ""
        self.volumes = [cloud.boot_volume()] + ([] if ephemeral else [cloud.create(size=1, volume_type="slow")])
        mappings = [{"uuid": volume, "source_type": "volume", "destination_type": "volume", "boot_index": -index}
                    for index, volume in enumerate(self.volumes)]
        self.id = cloud.call("compute", "/servers", {"server": {
            "name": "writer", "flavorRef": f"ephemeral-{int(ephemeral)}", "networks": "none",
            "availability_zone": "nova:host-a", "block_device_mapping_v2": mappings}})["server"]["id"]
        self.log = cloud.lab.dir / f"openstack/nova/instances/{self.id}/console.log"
        self.await_state("ACTIVE").alive()

    def await_state(self, state: str) -> "Server":
        now = self.cloud.await_state("compute", "server", self.id, state, "ERROR")
        assert now["status"] == state, now.get("fault")
        self.name, self.host = now["OS-EXT-SRV-ATTR:instance_name"], now["OS-EXT-SRV-ATTR:host"][-1]
        return self

    def console(self) -> str:
        return self.earlier + super().console()

    def act(self, action: str, arguments: Any = None, state: str = "ACTIVE") -> "Server":
        """Nova may empty the console's log, so what it has said is kept here."""
        self.earlier = self.console().rpartition("\n")[0] + "\n"
        self.log.write_text("")
        self.cloud.call("compute", f"/servers/{self.id}/action", {action: arguments})
        return self.await_state(state)

    def reboot_hard(self) -> "Server":
        self.act("reboot", {"type": "HARD"})
        until(lambda: "BOOT" in super(Server, self).console(), "the boot")
        return self

    def migrate(self) -> None:
        source = self.host
        self.act("pause", state="PAUSED")
        self.act("os-migrateLive", {"host": None, "block_migration": "auto"}, state="PAUSED")
        self.act("unpause")
        assert self.host != source

    def remove(self) -> None:
        self.cloud.call("compute", f"/servers/{self.id}", method="DELETE")
        until(lambda: self.id not in str(self.cloud.call("compute", "/servers")), "the server to go")

    def mappings(self) -> list[str]:
        """The images that Nova would rebuild the XML from."""
        settings = (self.lab.dir / "openstack/etc/nova.conf").read_text()
        rows = self.lab.run("psql", "-At",
                            re.findall(r"postgresql\S*/nova$", settings, re.M)[0].replace("+psycopg2", ""),
                            "-c", "select connection_info from block_device_mapping where deleted = 0 and "
                            f"volume_id is not null and instance_uuid = '{self.id}' order by device_name")
        return [json.loads(row)["data"]["name"] for row in rows.splitlines()]

    def check(self) -> None:
        """The guest, both XMLs, the watchers, Cinder and Nova agree, and nothing is lost."""
        cloud = self.cloud
        images = [cloud.image(volume) for volume in self.volumes]
        until(lambda: self.mappings() == images, "Nova's mapping")
        assert self.images() == self.images(persistent=True) == images
        for volume, image in zip(self.volumes, images):
            [attachment] = cloud.volume(volume)["attachments"]
            told = cloud.call("volumev3", f"/attachments/{attachment['attachment_id']}")["attachment"]
            assert told["connection_info"]["name"] == image and len(cloud.ceph.watchers(image)) == 1
            assert self.alive().lost_writes(cloud.ceph, image) == 0
