"""What the first release stored, opened by today's programs. `tests/run mixed` runs this."""
import os
from pathlib import Path

from harness.ceph import MIB
from harness.failpoints import armed
from harness.lab import COORDINATORS, until
from scene import assert_proved, fast
from test_upgrades import MEMBERS, OLD, TODAY, exits_78_unchanged, versions  # noqa: F401

FIRST = Path(os.environ["LAB_FIRST_PROGRAMS"])


def test_a_fleet_of_level_1_is_migrated_unless_it_is_in_a_cutover(
        lab, ceph, versions, scene, image, tmp_path):  # noqa: F811
    def use(folder):
        lab.env["PATH"] = f"{folder}:{lab.env['PATH']}"

    def exchange(folder):
        with lab.killed(*MEMBERS):
            for name in MEMBERS:
                versions.link(name, folder)
        use(folder)
        lab.await_fleet()
    use(OLD)
    lab.set_level(1)
    exchange(FIRST)
    standby = next(name for name in COORDINATORS if name != lab.leader())
    exits_78_unchanged(lab, TODAY, standby, "Stop every coordinator")

    with armed(lab, "agent", "after-add-overlay") as point:
        scene.start()
        point.reached()
        with lab.killed(*COORDINATORS, "agent-a"):
            point.release()
            for member in ("coordinator-1", "agent-a"):
                refusal = lab.attempt(TODAY / f"poolshift-{member.rpartition('-')[0]}", "--config",
                                      lab.dir / f"etc/{member}.toml")
                assert refusal.returncode == 78 and f"poolshift wait {scene.move}" in refusal.stderr, refusal.stderr
    assert_proved(lab.wait(scene.move))
    moved, old_name = scene.move, scene.image
    scene.pool, scene.other = scene.other, scene.pool

    ceph.fill(image, 0, 16 * MIB)
    digest = ceph.digest(image)
    unfinished = lab.start_move(image, "volumes", "--bandwidth", "256K")
    until(lambda: ceph.snapshots(image) and lab.poolshift("show", unfinished)["bytes_copied"], "its first round")
    lab.poolshift("state", "backup", tmp_path / "backup")

    exchange(TODAY)
    until(lambda: versions.stored_levels() == {2}, "every record to be at level 2")
    assert_proved(lab.poolshift("show", moved))
    assert old_name in (lab.dir / "agent-b/guard").read_text()
    lab.poolshift("limit", unfinished, "--bandwidth", "0")
    assert_proved(lab.wait(unfinished))
    assert ceph.digest(fast(image)) == digest and ceph.snapshots(fast(image)) == []
    scene.start()
    scene.finish()

    with lab.killed(*COORDINATORS):
        lab.lose_journal()
        lab.poolshift("state", "restore", tmp_path / "backup")
    assert lab.wait(unfinished)["state"] == "complete"
    assert_proved(lab.poolshift("show", moved))
    assert moved in [source["move"] for source in lab.poolshift("purge", "--dry-run")["sources"]]
