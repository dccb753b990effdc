"""The lab's OpenStack, through its APIs."""
import json
import re
import tempfile
import time
import urllib.error
import urllib.request
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator, Optional

from .ceph import Ceph
from .guest import KERNEL_ARGUMENTS
from .lab import ROOT, Lab, request, until

POOLS = {"fast": "volumes", "slow": "volumes.hdd", "other": "retiring", "newfast": "volumes",
         "newslow": "volumes.hdd"}
COMPUTES = ["nova-compute-a", "nova-compute-b"]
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
        made = urllib.request.Request(
            self.urls[service] + route, body if body is None or isinstance(body, bytes) else json.dumps(body).encode(),
            {"Content-Type": "application/json", "X-Auth-Token": self.token, **VERSIONS, **named}, method=method)
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(made, timeout=120)
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{route}: {error.code} {error.read()!r}") from None

    def call(self, service: str, route: str, body: Any = None, method: Optional[str] = None, **headers: str) -> Any:
        return json.loads(self.send(service, route, body, method, **headers).read() or "null")

    def log_in(self) -> str:
        admin = {"name": "admin", "domain": {"id": "default"}}
        identity = {"methods": ["password"], "password": {"user": {**admin, "password": self.variables["OS_PASSWORD"]}}}
        response = self.send("identity", "/auth/tokens", {"auth": {"identity": identity, "scope": {"project": admin}}})
        token = json.load(response)["token"]
        self.project = token["project"]["id"]
        for service in token["catalog"]:
            self.urls[service["type"]] = service["endpoints"][0]["url"]
        return str(response.headers["X-Subject-Token"])

    def as_admin(self) -> list[str]:
        """A command that runs the next one with an admin's OS_* variables."""
        return ["env", *(f"{name}={value}" for name, value in self.variables.items())]

    def command(self, *words: Any) -> Any:
        return self.lab.attempt(*self.as_admin(), *words)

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
        """Cinder removes its record first, and then gives back the quota."""
        def in_use() -> int:
            return int(self.usage()[f"{kind}s"]["in_use"])
        used = in_use()
        self.call("volumev3", f"/{kind}s/{name}", method="DELETE")
        until(lambda: name not in str(self.call("volumev3", f"/{kind}s")), f"the {kind} to go")
        until(lambda: in_use() < used, f"the {kind}'s quota to be given back")

    def usage(self) -> Any:
        return self.call("volumev3", f"/os-quota-sets/{self.project}?usage=true")["quota_set"]

    def image(self, volume: str) -> str:
        """Where Cinder says that it is."""
        now = self.volume(volume)
        pool = POOLS[re.findall(r"@(\w+)", now["os-vol-host-attr:host"])[0]]
        return f"{pool}/volume-{now['os-vol-mig-status-attr:name_id'] or volume}"

    def other_type(self, volume: str) -> str:
        return "slow" if self.volume(volume)["volume_type"].startswith("fast") else "fast"

    def retype(self, volume: str, kind: str = "", **headers: str) -> str:
        kind = kind or self.other_type(volume)
        self.call("volumev3", f"/volumes/{volume}/action",
                  {"os-retype": {"new_type": kind, "migration_policy": "on-demand"}}, None, **headers)
        return kind

    def settled(self, volume: str) -> Any:
        def at_rest() -> Any:
            now = self.await_state("volumev3", "volume", volume, "available", "in-use")
            return now["migration_status"] in (None, "success", "error") and now
        return until(at_rest, "the migration to end", 120)

    def boot_disk(self) -> bytes:
        """A FAT file system with syslinux and the lab's guest."""
        with tempfile.TemporaryDirectory() as folder:
            disk, menu = Path(folder, "disk"), Path(folder, "syslinux.cfg")
            menu.write_text(f"default vmlinuz initrd=initrd {KERNEL_ARGUMENTS} skip=64 disks=2 rest=100\n")
            self.lab.run("mkfs.vfat", "-C", disk, 32 * 1024)
            self.lab.run("mcopy", "-i", disk, menu, ROOT / "build/guest/vmlinuz", ROOT / "build/guest/initrd", "::")
            self.lab.run("syslinux", disk)
            return disk.read_bytes()

    def boot_volume(self) -> str:
        volume = self.create(size=1, volume_type="slow")
        with self.ceph.open(self.image(volume)) as image:
            image.write(self.boot_disk(), 0)
        self.call("volumev3", f"/volumes/{volume}/action", {"os-set_bootable": {"bootable": True}})
        return volume

    def boot_image(self) -> str:
        """In Glance."""
        image = str(self.call("image", "/v2/images", {"disk_format": "raw", "container_format": "bare"})["id"])
        self.send("image", f"/v2/images/{image}/file", self.boot_disk(), "PUT", Content_Type="application/octet-stream")
        return image

    def make_type(self, backend: str, **specs: str) -> Any:
        return self.call("volumev3", "/types", {"volume_type": {"name": f"{backend}-{time.time_ns()}", "extra_specs": {
            "volume_backend_name": backend, **specs}}})["volume_type"]

    def readable(self, image: str) -> Ceph:
        """Ceph, with the key that Barbican has for this image, if any."""
        found = [one for one in self.volumes() if one["id"] in image and one["encrypted"]]
        if not found:
            return self.ceph
        key = self.call("volumev3", f"/volumes/{found[0]['id']}/encryption")["encryption_key_id"]
        secret = self.send("key-manager", f"/v1/secrets/{key}/payload", Accept="application/octet-stream").read()
        return Decrypting(self.lab, self.ceph, secret.hex())

    def messages(self, volume: str) -> list[str]:
        """Newest first."""
        return [one["event_id"] for one in self.call("volumev3", f"/messages?resource_uuid={volume}")["messages"]]

    def hand_overs(self) -> list[Any]:
        url = self.lab.url(self.lab.leader())
        return list(request(self.lab.identity(), "GET", url + "/v1/hand-overs")[2]["moves"])

    def miscounted(self) -> dict[str, Any]:
        """The quotas of types that do not count what is there."""
        volumes = self.volumes()
        kinds = {one["id"]: one["volume_type"] for one in volumes}
        counts = Counter(f"{what}_{kind}" for kind in kinds.values() for what in ("volumes", "gigabytes"))
        snapshots = self.call("volumev3", "/snapshots")["snapshots"]
        counts.update(f"{what}_{kinds[one['volume_id']]}" for one in snapshots for what in ("snapshots", "gigabytes"))
        return {name: (one, counts[name]) for name, one in self.usage().items()
                if re.match("(volumes|gigabytes|snapshots)_", name) and one["in_use"] != counts[name]}

    @contextmanager
    def dying(self, program: str, step: str, after: int = 0) -> Iterator[Callable[[], bool]]:
        """Has it killed before that step of harness/openstack_faults.py, once it has passed it so often."""
        file = self.lab.dir / "openstack/faults" / program
        file.write_text(f"{step} {after}")
        try:
            yield lambda: not file.exists()
        finally:
            file.unlink(missing_ok=True)

    def restart(self, *names: str) -> None:
        """Waits until they serve."""
        for name in names:
            line, times = ("Looking for unclaimed", 1) if "nova" in name else ("Driver post RPC initialization", 2)
            before = 0
            if (self.lab.dir / f"log/{name}.log").exists():
                self.lab.control("kill", name)
                before = self.lab.log(name).count(line)
            self.lab.control("start", name)
            until(lambda: self.lab.log(name).count(line) >= before + times, f"{name} to start", 120)

    @contextmanager
    def cinder_with(self, settings: str) -> Iterator[None]:
        extra = self.lab.dir / "openstack/etc/cinder-volume.extra"
        extra.write_text(settings)
        try:
            self.restart("cinder-volume")
            yield
        finally:
            extra.write_text("")
            self.restart("cinder-volume")

    def configure(self, services: list[str], settings: str) -> None:
        """Restarts nova-compute or glance-api with more lines at the end of its configuration."""
        for name in services:
            (self.lab.dir / f"openstack/etc/{name}.extra").write_text(settings)
        self.use("poolshift")

    @contextmanager
    def nova_with(self, settings: str) -> Iterator[None]:
        try:
            self.configure(COMPUTES, settings)
            yield
        finally:
            self.configure(COMPUTES, "")


class Decrypting(Ceph):
    def __init__(self, lab: Lab, ceph: Ceph, passphrase: str) -> None:
        self.lab, self.cluster, self.passphrase = lab, ceph.cluster, passphrase

    def read(self, spec: str, offset: int, length: int) -> bytes:
        pool, name = spec.split("/")
        stored = {"driver": "rbd", "pool": pool, "image": name, "conf": self.lab.env["CEPH_CONF"]}
        part = {"driver": "raw", "offset": offset, "size": length,
                "file": {"driver": "luks", "key-secret": "key", "file": stored}}
        with tempfile.NamedTemporaryFile() as plain:
            self.lab.run("qemu-img", "convert", "--object", f"secret,id=key,data={self.passphrase}",
                         "json:" + json.dumps(part), plain.name)
            return Path(plain.name).read_bytes()
