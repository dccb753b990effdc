"""A guest of the lab's Nova."""
import json
from typing import Any, Optional

from .ceph import MIB
from .guest import Guest
from .lab import until
from .openstack import Cloud


class Server(Guest):
    """Writes to its first two disks: the volumes, or else the image's clone and an ephemeral disk."""
    skipped = 64 * MIB
    # The emulated BIOS reads the kernel from Ceph in small pieces, which takes over a minute on a busy machine.
    patience = 180

    def __init__(self, cloud: Cloud, volumes: Optional[list[str]] = None, image: str = "", host: str = "a") -> None:
        self.cloud, self.lab, self.earlier = cloud, cloud.lab, ""
        self.volumes = volumes or [cloud.boot_volume(), cloud.create(size=1, volume_type="slow")]
        mappings = [{"uuid": volume, "source_type": "volume", "destination_type": "volume",
                     "boot_index": -1 if index or image else 0} for index, volume in enumerate(self.volumes)]
        if image:
            mappings.append({"uuid": image, "source_type": "image", "destination_type": "local", "boot_index": 0})
        self.id = cloud.call("compute", "/servers", {"server": {
            "name": "writer", "flavorRef": f"ephemeral-{int(bool(image))}", "imageRef": image, "networks": "none",
            "availability_zone": f"nova:host-{host}", "block_device_mapping_v2": mappings}})["server"]["id"]
        self.log = cloud.lab.dir / f"openstack/nova/instances/{self.id}/console.log"
        self.await_state("ACTIVE")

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
        until(lambda: "BOOT" in super(Server, self).console(), "the boot", self.patience)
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

    def connections(self) -> list[Any]:
        """What Nova would rebuild the XML from."""
        rows = self.lab.run("mariadb", "--no-defaults", "-S", self.lab.dir / "openstack/mariadb.sock", "-NBr", "nova",
                            "-e", "select connection_info from block_device_mapping where deleted = 0 and "
                            f"volume_id is not null and instance_uuid = '{self.id}' order by device_name")
        return [json.loads(row) for row in rows.splitlines()]

    def mappings(self) -> list[str]:
        return [one["data"]["name"] for one in self.connections()]

    def attach(self, volume: str) -> None:
        self.cloud.call("compute", f"/servers/{self.id}/os-volume_attachments",
                        {"volumeAttachment": {"volumeId": volume}})
        until(lambda: self.id in str(self.cloud.await_state("volumev3", "volume", volume, "in-use")), "the attachment")
        self.volumes.append(volume)

    def detach(self, volume: str) -> None:
        self.cloud.call("compute", f"/servers/{self.id}/os-volume_attachments/{volume}", method="DELETE")
        self.volumes.remove(volume)
        until(lambda: len(self.connections()) == len(self.volumes), "the detach", 120, 1)

    def check(self) -> None:
        """The guest, both XMLs, the watchers, Cinder and Nova agree, and nothing is lost."""
        cloud = self.cloud
        images = [cloud.image(volume) for volume in self.volumes]
        until(lambda: self.mappings() == images, "Nova's mapping")
        assert self.images() == self.images(persistent=True)
        assert [one for one in self.images() if self.id not in one] == images
        for volume, image in zip(self.volumes, images):
            [attachment] = [one for one in cloud.volume(volume)["attachments"] if one["server_id"] == self.id]
            told = cloud.call("volumev3", f"/attachments/{attachment['attachment_id']}")["attachment"]
            assert told["connection_info"]["name"] == image
            # Ceph lists a QEMU that has died with its host for another 30 s.
            until(lambda: len(cloud.ceph.watchers(image)) == 1, f"{image} to have one watcher", 40, 1)
        self.alive()
        for image in self.images()[:2]:
            assert self.lost_writes(cloud.readable(image), image) == 0
