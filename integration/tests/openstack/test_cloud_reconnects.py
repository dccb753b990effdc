"""A key is rotated under OpenStack, whose records follow."""
import re
import time

import pytest

from harness.failpoints import armed
from harness.guest import Guest
from harness.lab import until
from harness.login import Login
from harness.server import Server

pytestmark = pytest.mark.soak


def users_of(server):
    return set(re.findall(r"username='(.*?)'", server.xml() + server.xml(persistent=True)))


def test_cinder_and_nova_follow_so_that_a_reboot_and_a_migration_use_the_new_user(lab, ceph, cloud, name):
    volume = cloud.create(size=1, volume_type="slow")
    server = Server(cloud, [volume], cloud.boot_image()).alive()
    reconnect = "reconnect", "--domain", server.id, "--max-pause", "60s"
    with Login(lab, name) as new:
        new.allow("volumes", "volumes.hdd", "images")
        keyring = lab.dir / "ceph/cinder.keyring"
        keyring.write_text(keyring.read_text() + lab.run("ceph", "auth", "get", f"client.{name}"))
        plan = lab.poolshift(*reconnect, *new.options(), "--dry-run", status=1)
        assert [one["reason"]["code"] for one in plan["entries"]] == ["cloud-config"] * 3
        login = f"rbd_user = {name}\nrbd_secret_uuid = {new.uuid}\n"
        with cloud.cinder_with(f"[fast]\n{login}[slow]\n{login}"), cloud.nova_with(f"[libvirt]\n{login}"):
            pid, cutovers = Guest.pid(server), lab.log("agent-a").count("cutover: ending")
            assert lab.poolshift(*reconnect, *new.options())["counts"]["complete"] == 3
            assert (Guest.pid(server), lab.log("agent-a").count("cutover: ending")) == (pid, cutovers + 1)
            [attachment] = cloud.volume(volume)["attachments"]
            told = cloud.call("volumev3", f"/attachments/{attachment['attachment_id']}")["attachment"]
            for record in (told["connection_info"], server.connections()[0]["data"]):
                assert (record["auth_username"], record["secret_uuid"]) == (name, new.uuid)
            assert users_of(server) == {name} and cloud.volume(volume)["status"] == "in-use"
            server.reboot_hard().check()
            assert users_of(server) == {name}
            server.migrate()
            server.check()
            assert users_of(server) == {name} and not lab.findings("--without-user", "cinder", "--domain", server.name)
            server.remove()
            cloud.await_state("volumev3", "volume", volume, "available")
            cloud.delete("volume", volume)


def test_novas_record_waits_for_a_live_migration_which_might_put_the_old_one_back(lab, cloud, server):
    server.act("pause", state="PAUSED")
    with lab.stalled("nova-compute-" + "ab"[server.host == "a"]):
        with armed(lab, "agent", "before-add-overlays") as point:
            batch = lab.poolshift("reconnect", "--domain", server.id, "--max-pause", "60s", "--detach")["id"]
            point.reached()
            cloud.call("compute", f"/servers/{server.id}/action",
                       {"os-migrateLive": {"host": None, "block_migration": "auto"}})
        until(lambda: {job["state"] for job in cloud.hand_overs()} == {"complete"}, "the reconnect")
        time.sleep(10)
        assert cloud.hand_overs()
    assert lab.poolshift("wait", batch)["state"] == "complete" and not cloud.hand_overs()
    server.await_state("PAUSED").act("unpause").check()
