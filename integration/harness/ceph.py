"""Images, through Ceph's own bindings: nothing here trusts poolshift."""
import hashlib
import json
import random
from contextlib import contextmanager, suppress
from typing import Any, Iterator, Optional

import rados
import rbd

from .lab import until

MIB = 1 << 20
GIB = 1 << 30
ZEROS = bytes(16 * MIB)


class Ceph:
    def __init__(self, conf: str) -> None:
        self.cluster = rados.Rados(conffile=conf, conf={"rbd_cache": "false"})
        self.cluster.connect()

    def command(self, prefix: str, **arguments: Any) -> Any:
        request = json.dumps({"prefix": prefix, "format": "json", **arguments})
        status, output, error = self.cluster.mon_command(request, b"")
        assert status == 0, error
        return json.loads(output) if output.strip() else None

    def counters(self, logger: str) -> Any:
        """Of the first OSD."""
        status, output, error = self.cluster.osd_command(0, json.dumps({"prefix": "perf dump", "logger": logger}), b"")
        assert status == 0, error
        return json.loads(output)[logger]

    def reads_on_osd(self) -> int:
        return int(self.counters("osd")["op_r"])

    def allocated_on_osd(self) -> int:
        return int({name.removeprefix("bluestore_"): value
                    for name, value in self.counters("bluestore").items()}["allocated"])

    @contextmanager
    def pool(self, spec: str) -> Iterator[Any]:
        name, _, namespace = spec.partition("/")
        with self.cluster.open_ioctx(name) as pool:
            pool.set_namespace(namespace)
            yield pool

    @contextmanager
    def open(self, spec: str, **options: Any) -> Iterator[Any]:
        pool_spec, _, name = spec.rpartition("/")
        with self.pool(pool_spec) as pool, rbd.Image(pool, name, **options) as image:
            yield image

    def toward_quota(self, pool: str, of: str = "bytes") -> int:
        return int(self.command("osd pool get-quota", pool=pool)[f"current_num_{of}"])

    @contextmanager
    def quota(self, pool: str, size: int, of: str = "bytes") -> Iterator[None]:
        self.command("osd pool set-quota", pool=pool, field=f"max_{of}", val=str(size))
        try:
            yield
        finally:
            self.command("osd pool set-quota", pool=pool, field=f"max_{of}", val="0")
            until(lambda: not self.is_full(pool), f"{pool} to take writes")

    @contextmanager
    def overridden(self, pool: str, **settings: str) -> Iterator[None]:
        """As `rbd config pool set` does."""
        with self.pool(pool) as opened:
            for key, value in settings.items():
                rbd.RBD().pool_metadata_set(opened, "conf_" + key, value)
            try:
                yield
            finally:
                for key in settings:
                    rbd.RBD().pool_metadata_remove(opened, "conf_" + key)

    def is_full(self, pool: str) -> bool:
        pools = self.command("osd pool ls", detail="detail")
        return any(one["pool_name"] == pool and "full" in one["flags_names"] for one in pools)

    def create(self, spec: str, size: int = 256 * MIB, **options: Any) -> str:
        pool_spec, _, name = spec.rpartition("/")
        with self.pool(pool_spec) as pool:
            rbd.RBD().create(pool, name, size, **options)
        return spec

    def fill(self, spec: str, offset: int, length: int) -> None:
        with self.open(spec) as image:
            for start in range(offset, offset + length, 16 * MIB):
                image.write(random.randbytes(min(16 * MIB, offset + length - start)), start)

    def corrupt(self, spec: str, offset: int, data: bytes = b"rot") -> None:
        """Behind librbd's back, as a faulty client would."""
        with self.open(spec, read_only=True) as image, self.pool(spec.split("/")[0]) as pool:
            pool.write(f"{image.block_name_prefix()}.{offset // (4 * MIB):016x}", data, offset % (4 * MIB))

    def snapshot(self, spec: str, name: str, protect: bool = False) -> None:
        with self.open(spec) as image:
            image.create_snap(name)
            if protect:
                image.protect_snap(name)

    def read(self, spec: str, offset: int, length: int) -> bytes:
        with self.open(spec, read_only=True) as image:
            return bytes(image.read(offset, length))

    def digest(self, spec: str, snapshot: Optional[str] = None, start: int = 0) -> str:
        digest = hashlib.sha1()
        with self.open(spec, read_only=True, snapshot=snapshot) as image:
            for offset in range(start, image.size(), 16 * MIB):
                data = image.read(offset, min(16 * MIB, image.size() - offset))
                digest.update(b"zeros" if data == ZEROS else data)
        return digest.hexdigest()

    def snapshots(self, spec: str) -> list[tuple[str, int, bool]]:
        with self.open(spec, read_only=True) as image:
            return [(one["name"], one["size"], image.is_protected_snap(one["name"]))
                    for one in image.list_snaps() if one["namespace"] == 0]

    def describe(self, spec: str, start: int = 0) -> dict[str, Any]:
        """All that a move must keep. `start` leaves out the part of the head that a guest writes."""
        with self.open(spec, read_only=True) as image:
            facts = {"size": image.size(), "meta": dict(image.metadata_list()),
                     "features": image.features() & 0b111101,
                     "layout": (image.stat()["obj_size"], image.stripe_unit(), image.stripe_count())}
        snapshots = [(*one, self.digest(spec, one[0])) for one in self.snapshots(spec)]
        return {**facts, "snapshots": snapshots, "head": self.digest(spec, start=start)}

    def size(self, spec: str) -> int:
        with self.open(spec, read_only=True) as image:
            return int(image.size())

    def identity(self, spec: str) -> str:
        with self.open(spec, read_only=True) as image:
            return str(image.id())

    def data_pool(self, spec: str) -> str:
        with self.open(spec, read_only=True) as image:
            return str(self.cluster.pool_reverse_lookup(image.data_pool_id()))

    def parent(self, spec: str) -> Optional[str]:
        with self.open(spec, read_only=True) as image:
            if not image.overlap():
                return None
            found = image.get_parent_image_spec()
            return "/".join(filter(None, (found["pool_name"], found["pool_namespace"], found["image_name"])))

    def allocated(self, spec: str) -> int:
        """Bytes that the head holds itself, apart from any parent."""
        lengths: list[int] = []
        with self.open(spec, read_only=True) as image:
            image.diff_iterate(0, image.size(), None, lambda _, length, __: lengths.append(length),
                               include_parent=False)
        return sum(lengths)

    def watchers(self, spec: str) -> list[str]:
        with self.open(spec, read_only=True) as image:
            return [watcher["addr"] for watcher in image.watchers_list()]

    def lock_owners(self, spec: str) -> list[str]:
        with self.open(spec, read_only=True) as image:
            return [address for _, _, address in (image.list_lockers() or {}).get("lockers", [])]

    def blocklisted(self, address: str) -> bool:
        return address in self.command("osd dump")["blocklist"]

    def names(self, pool_spec: str) -> list[str]:
        with self.pool(pool_spec) as pool:
            return list(rbd.RBD().list(pool))

    def exists(self, spec: str) -> bool:
        pool, _, name = spec.rpartition("/")
        return name in self.names(pool)

    def has_tombstone(self, spec: str) -> bool:
        """A name that is not listed, and cannot be created either."""
        pool_spec, _, name = spec.rpartition("/")
        with self.pool(pool_spec) as pool, suppress(rados.ObjectNotFound):
            return bool(pool.read("rbd_id." + name) == b"\xff" * 4)
        return False

    def trash(self, pool_spec: str, prefix: str = "") -> list[Any]:
        with self.pool(pool_spec) as pool:
            return [one for one in rbd.RBD().trash_list(pool) if one["name"].startswith(prefix)]

    def leftovers(self, move: str) -> list[str]:
        """The images of this move in the lab's two pools."""
        return [name for pool in ("volumes", "volumes.hdd") for name in self.names(pool)
                if move in name]

    def stored(self, spec: str) -> int:
        """Bytes that the head and the snapshots hold, with what they share counted once."""
        lengths: list[int] = []
        earlier = None
        for snapshot in [*(one[0] for one in self.snapshots(spec)), None]:
            with self.open(spec, read_only=True, snapshot=snapshot) as image:
                image.diff_iterate(0, image.size(), earlier, lambda _, length, __: lengths.append(length),
                                   whole_object=True)
            earlier = snapshot
        return sum(lengths)

    def unlist(self, spec: str) -> None:
        """Takes an image that cannot be opened, and so cannot be removed, out of its pool's directory."""
        pool_spec, _, name = spec.rpartition("/")
        with self.pool(pool_spec) as pool, rados.WriteOpCtx() as operation:
            identifier = pool.read("rbd_id." + name)[4:].decode()
            pool.remove_omap_keys(operation, ("name_" + name, "id_" + identifier))
            pool.operate_write_op(operation, "rbd_directory")
            pool.remove_object("rbd_id." + name)

    def erase(self, prefix: str, *pools: str) -> None:
        """Removes the images whose names begin so, from these pools or the lab's two, and from their trash."""
        for name in pools or ("volumes", "volumes.hdd"):
            with self.pool(name) as pool:
                for named in self.names(name):
                    if named.startswith(prefix):
                        rbd.RBD().trash_move(pool, named)
                for trashed in self.trash(name, prefix):
                    with rbd.Image(pool, image_id=trashed["id"]) as image:
                        for snapshot in list(image.list_snaps()):
                            if image.is_protected_snap(snapshot["name"]):
                                image.unprotect_snap(snapshot["name"])
                            image.remove_snap(snapshot["name"])
                    rbd.RBD().trash_remove(pool, trashed["id"], force=True)
