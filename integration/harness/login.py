"""A Ceph user, and a secret with its key on both hosts."""
import base64
import uuid
from typing import Any, Union

import libvirt

from .guest import auth_xml, disk_xml
from .lab import Lab


class Login:
    def __init__(self, lab: Lab, name: str, private: bool = False) -> None:
        self.lab, self.name, self.uuid = lab, name, str(uuid.uuid4())
        self.secrets = [libvirt.open(lab.env[f"LAB_HOST_{host}"]).secretDefineXML(
            f"<secret private='{'yes' if private else 'no'}'><uuid>{self.uuid}</uuid>"
            f"<usage type='ceph'><name>{name}</name></usage></secret>") for host in "AB"]
        self.renew()

    def __enter__(self) -> "Login":
        return self

    def __exit__(self, *_: Any) -> None:
        self.remove()

    def remove(self) -> None:
        self.revoke()
        for secret in self.secrets:
            secret.undefine()

    def revoke(self) -> None:
        self.lab.run("ceph", "auth", "rm", f"client.{self.name}")

    def renew(self) -> None:
        self.revoke()
        self.set_key(self.lab.run("ceph", "auth", "get-or-create-key", f"client.{self.name}",
                                  *capabilities("volumes", "volumes.hdd")))

    def allow(self, *pools: str) -> None:
        self.lab.run("ceph", "auth", "caps", f"client.{self.name}", *capabilities(*pools))

    def set_key(self, key: Union[str, bytes]) -> None:
        for secret in self.secrets:
            secret.setValue(base64.b64decode(key))

    def disk(self, image: str, target: str = "vda", **options: Any) -> str:
        return disk_xml(self.lab, image, target, beside=auth_xml(self.name, f"uuid='{self.uuid}'"), **options)

    def options(self) -> tuple[str, ...]:
        return "--user", self.name, "--secret-uuid", self.uuid


def capabilities(*pools: str) -> list[str]:
    return ["mon", "profile rbd", "osd", ", ".join(f"profile rbd pool={pool}" for pool in pools)]
