"""Mixed versions.

The old version is today's, and the builds of tests/levels/release.cpp are those to come. Under
`tests/run mixed`, the old version is the last release, and the next one is today's.
"""
import json
import os
import time
from pathlib import Path

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import disk_xml
from harness.lab import AGENTS, COORDINATORS, ROOT, until
from scene import assert_proved, fast

TODAY = ROOT / "build/failpoints"
RELEASED = os.environ.get("LAB_OLD_PROGRAMS")
OLD, NEXT, LOW = (Path(RELEASED), TODAY, 2) if RELEASED else (TODAY, ROOT / "build/level-4", 3)
AFTER_NEXT = ROOT / f"build/level-{LOW + 2}"
MEMBERS = [*COORDINATORS, *AGENTS]


class Versions:
    def __init__(self, lab):
        self.lab = lab
        self.old, self.next = (lab.run(folder / "poolshift-agent", "--version").split()[1] for folder in (OLD, NEXT))
        (lab.dir / "programs").mkdir(exist_ok=True)
        for version, folder in ((self.old, OLD), (self.next, NEXT)):
            self.link(version, folder)

    def link(self, name, folder):
        (self.lab.dir / "programs" / name).unlink(missing_ok=True)
        (self.lab.dir / "programs" / name).symlink_to(folder)

    def install(self, folder, *names):
        for name in names:
            self.link(name, folder)
            self.lab.restart(name)
        self.lab.await_fleet()

    def command(self):
        """What an operator's apt over ssh would do."""
        script = 'ln -sfn "$LAB_DIR/programs/$2" "$LAB_DIR/programs/$1"; "$0" kill "$1"; "$0" start "$1"'
        words = ["env", f"LAB_DIR={self.lab.dir}", "sh", "-ec", script, str(ROOT / "integration/lab"), "{name}",
                 "{version}"]
        return f"upgrade_command = {json.dumps(words)}\n"

    def roll(self, version):
        self.lab.poolshift("upgrade", "start", "--to", version)
        until(lambda: self.lab.poolshift("upgrade", "status")["state"] not in ("running", "blocked"), "the rollout",
              120)
        assert self.lab.poolshift("upgrade", "status")["state"] == "done"
        assert {(one["version"], one["deployed_by"]) for one in self.lab.members().values()} == {(version, version)}

    def settled_at(self, level):
        self.lab.await_level(level)
        assert self.stored_levels() == {level}

    def stored_levels(self):
        backup = [json.loads(line) for line in self.lab.run("poolshift", "state", "backup", "-").splitlines()[1:-1]]
        files = [path for agent in AGENTS for path in (self.lab.dir / agent).iterdir() if not path.suffix]
        stored = self.lab.run("rados", "-p", "poolshift", "getomapval", "poolshift.journal", "authority", "/dev/stdout")
        assert ("PRIVATE KEY" in stored) == ('"level":2' in stored)
        texts = [line["text"] for line in backup] + [line for path in files for line in path.read_text().splitlines()]
        return {json.loads(text)["level"] for text in texts}


@pytest.fixture
def versions(lab):
    made, path = Versions(lab), lab.env["PATH"]
    if RELEASED:
        lab.set_level(LOW)
        for name in MEMBERS:
            # This writes its settings again, without the keys that the release does not know.
            made.link(name, OLD)
            lab.control("start", name)
            lab.run(OLD / f"poolshift-{name.rpartition('-')[0]}", "--config", lab.dir / f"etc/{name}.toml", "--deploy")
        made.install(OLD, *MEMBERS)
    lab.env["PATH"] = f"{NEXT}:{path}"
    yield made
    lab.env["PATH"] = path
    changed = [name for name in MEMBERS if (lab.dir / "programs" / name).exists()]
    for name in changed:
        (lab.dir / "programs" / name).unlink()
    lab.restart(*changed)
    for name in changed:
        lab.run(f"poolshift-{name.rpartition('-')[0]}", "--config", lab.dir / f"etc/{name}.toml", "--deploy")
    lab.await_fleet()
    if RELEASED:
        lab.set_level(3)


def exits_78_unchanged(lab, folder, member, remedy):
    def state():
        return {path: path.read_bytes() for path in (lab.dir / member).iterdir()
                if path.is_file()}, lab.members()[member]["version"]
    with lab.killed(member):
        before = state()
        result = lab.attempt(folder / f"poolshift-{member.rpartition('-')[0]}", "--config",
                             lab.dir / f"etc/{member}.toml")
        assert result.returncode == 78 and remedy in result.stderr, result.stderr
        assert state() == before


def test_cinder_an_old_agent_restarts_and_moves_after_the_coordinators_were_upgraded_and_their_entries_removed(
        lab, versions, scene):
    for name in COORDINATORS:
        versions.link(name, NEXT)
        lab.restart(name)
        until(lambda: lab.leader() != name or lab.restart(name), "another to lead")
        lab.poolshift("fleet", "remove", name, "--force")
        lab.rejoin(name)
    lab.restart("agent-a")
    lab.await_fleet()
    with lab.killed("agent-b"):
        refusal = lab.poolshift("upgrade", "finalize", status=1)["error"]["message"]
    assert "agent-a" in refusal and "agent-b" in refusal and "coordinator" not in refusal
    scene.start()
    scene.finish()
    assert lab.poolshift("fleet", "status")["level"] == LOW and versions.stored_levels() == {LOW}
    assert (lab.members()["agent-a"]["behind"], lab.members()["coordinator-1"]["behind"]) == (["version"],
                                                                                              ["deployed_by"])


def test_etcd_a_program_that_skips_a_level_changes_nothing_and_exits_78(lab, versions):
    for member in ("agent-b", next(name for name in COORDINATORS if name != lab.leader())):
        exits_78_unchanged(lab, AFTER_NEXT, member, "No level can be skipped")
    assert lab.attempt(AFTER_NEXT / "poolshift", "list").returncode == 78


def test_an_upgrade_and_a_downgrade_of_all_five_under_a_writing_guest_and_a_running_batch(
        lab, ceph, versions, scene, image, tmp_path):
    ceph.fill(image, 0, 32 * MIB)
    digest = ceph.digest(image)
    batch = lab.poolshift("move", "--from-file", "/dev/null", image, "--to", "volumes", "--bandwidth", "256K",
                          "--detach")["id"]
    lab.poolshift("state", "backup", tmp_path / "old")

    def move():
        scene.start()
        scene.finish()
        assert lab.poolshift("show", batch)["state"] == "running"
    with lab.reloaded(versions.command()):
        with armed(lab, "agent", "after-suspend") as point:
            scene.start()
            point.reached()
            lab.poolshift("upgrade", "start", "--to", versions.next)
            until(lambda: lab.poolshift("upgrade", "status")["step"] == "waiting for the cutover on agent-a",
                  "its turn", 120)
            assert lab.poolshift("upgrade", "status")["remaining"] == ["agent-a"]
        scene.finish()
        versions.roll(versions.next)
        assert versions.stored_levels() == {LOW}
        assert lab.poolshift("upgrade", "finalize")["level"] == LOW + 1
        versions.settled_at(LOW + 1)
        move()
        [record] = (lab.dir / "agent-a").glob(f"guest-{scene.move}-*")
        assert json.loads(record.read_text())["level"] == LOW + 1
        exits_78_unchanged(lab, OLD, "agent-b", f"downgrade enable --to {LOW}")
        lab.poolshift("state", "backup", tmp_path / "new")
        assert lab.attempt(OLD / "poolshift", "state", "restore", tmp_path / "new").returncode == 78

        assert lab.poolshift("downgrade", "validate", "--to", LOW)["writing"] == LOW + 1
        with lab.killed("agent-a"):
            lab.poolshift("downgrade", "enable", "--to", LOW)
            until(lambda: lab.poolshift("downgrade", "status")["waiting_for"] == ["agent-a"], "the others")
            time.sleep(1)
            assert lab.poolshift("fleet", "status")["level"] == LOW + 1, "agent-a's own records are still there"
            lab.poolshift("downgrade", "cancel")
        versions.settled_at(LOW + 1)
        lab.poolshift("downgrade", "enable", "--to", LOW)
        versions.settled_at(LOW)
        versions.roll(versions.old)
        move()
    lab.poolshift("limit", batch, "--bandwidth", "0")
    assert lab.poolshift("wait", batch)["state"] == "complete" and ceph.digest(fast(image)) == digest


@pytest.mark.soak
@pytest.mark.parametrize("before, after", [(OLD, NEXT), (NEXT, OLD)], ids=["upgrade", "rollback"])
@pytest.mark.parametrize("role, point", [
    *[("coordinator", f"after-{effect}") for effect in ("copy-head", "create-claim", "retire-source")],
    *[("agent", f"after-{effect}") for effect in ("fence", "copy-rest", "start-copy", "commit", "pivot")]])
def test_one_version_finishes_a_move_in_which_the_other_died(lab, versions, scene, role, point, before, after):
    names = [name for name in MEMBERS if name.startswith(role)]
    if before != OLD:
        versions.install(before, *names)
    with armed(lab, role, point, "kill") as killed:
        scene.start()
        killed.reached()
    with lab.killed(*names):
        for name in names:
            versions.link(name, after)
    scene.finish()


def test_level_2_has_no_tombstone_so_a_move_in_place_needs_level_3_and_a_downgrade_waits(lab, ceph, scene, image):
    with armed(lab, "agent", "before-copy-rest") as point:
        scene.start()
        point.reached()
        lab.poolshift("downgrade", "enable", "--to", 2)
        assert f"the cutover of move {scene.move}" in lab.poolshift("downgrade", "status")["waiting_for"]
    try:
        scene.finish()
        lab.await_level(2)
        refusal = lab.poolshift("move", image, "--to", "volumes.hdd", "--data-pool", "volumes", status=1)
        assert refusal["error"]["code"] == "needs-level-3"
        with armed(lab, "agent", "before-copy-rest") as point:
            scene.start()
            point.reached()
            assert ceph.exists(f"{scene.image}.poolshift-{scene.move}-source") and not ceph.has_tombstone(scene.image)
            lab.set_level(3)
        scene.finish()
    finally:
        lab.poolshift("upgrade", "finalize", status=None)


def test_a_downgrade_waits_for_a_job_that_level_2_cannot_hold(lab, guests, image):
    guest = guests(disk_xml(lab, image)).define()
    batch = lab.poolshift("reconnect", "--domain", guest.name, "--window", "2099-01-01 01:00-02:00", "--detach")["id"]
    [entry] = lab.poolshift("show", batch)["entries"]
    try:
        lab.poolshift("downgrade", "enable", "--to", 2)
        until(lambda: lab.poolshift("downgrade", "status").get("waiting_for") == [f"the job {entry['move']}"],
              "the others", 20)
        lab.poolshift("cancel", batch)
        lab.await_level(2)
    finally:
        lab.poolshift("cancel", batch, status=None)
        lab.await_level(2)
        lab.set_level(3)


def test_a_rollout_stops_at_the_first_member_that_does_not_come_back(lab):
    before = {name: member["version"] for name, member in lab.members().items()}
    with lab.reloaded('upgrade_command = ["true"]\nupgrade_timeout = "1s"\n'):
        assert lab.poolshift("upgrade", "start", "--to", "1; reboot", status=2)["error"]["code"] == "bad-request"
        lab.poolshift("upgrade", "start", "--to", "7.0")
        status = until(lambda: (now := lab.poolshift("upgrade", "status"))["state"] == "stopped" and now, "it to stop")
        assert "did not come back" in status["error"]["message"] and len(status["remaining"]) == 5
    with lab.reloaded('upgrade_command = ["false"]\n'):
        lab.poolshift("upgrade", "resume")
        until(lambda: "exited with 1" in lab.poolshift("upgrade", "status").get("error", {}).get("message", ""),
              "its failure")
        assert lab.poolshift("upgrade", "pause")["state"] == "stopped"
    lab.poolshift("upgrade", "start", "--to", before["agent-a"])
    until(lambda: lab.poolshift("upgrade", "status")["state"] == "done", "nothing to be left")


def test_a_restore_never_undoes_a_move_that_finished_since_the_backup(lab, ceph, versions, scene, image, tmp_path):
    backup, digest = tmp_path / "backup", ceph.digest(image)
    unfinished = lab.start_move(image, "volumes", "--bandwidth", "64K")
    with armed(lab, "agent", "before-fence") as point:
        scene.start()
        point.reached()
        lab.run(OLD / "poolshift", "state", "backup", backup)
    scene.finish()
    assert backup.stat().st_mode & 0o777 == 0o600
    with lab.killed(*COORDINATORS):
        lab.lose_journal()
        # By a later version than made it.
        lab.run(NEXT / "poolshift", "state", "restore", backup)
    job = lab.wait(scene.move)
    assert job["state"] == "complete" and job["checks"][-1]["name"] == "restored"
    scene.guest.check_on(ceph, scene.image)
    assert lab.wait(unfinished)["error"]["code"] == "restored" and ceph.leftovers(unfinished) == []
    assert ceph.digest(image) == digest
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    assert scene.move in [source["move"] for source in lab.poolshift("purge", "--dry-run")["sources"]]
    assert "a coordinator leads" in lab.poolshift("state", "restore", backup, status=1)["error"]["message"]
