"""Emptying a pool until it can be deleted: the plan, the history, `purge --now` and `safe-to-delete`."""
import csv
import io
import json
import re
import socket
import subprocess
import urllib.parse
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import libvirt
import pytest
import rbd

from harness.ceph import MIB
from harness.guest import WRITTEN, disk_xml
from harness.lab import COORDINATORS, ROOT, until
from harness.manual import Page
from scene import fast

POOL = "retiring"


def drained(image):
    return re.sub(f"^{POOL}/", "volumes/", image)


def reasons(lab, pool, status=1):
    report = lab.poolshift("safe-to-delete", pool, status=status)
    assert report["verdict"] == {0: "safe", 1: "needed", 3: "unknown"}[status]
    return {(one["code"], one["subject"]): one for one in report["reasons"]}


def follow(lab, reason, **words):
    """Runs the first command of its remedy."""
    command = re.search("`(.*?)`", reason["remedy"])[1]
    lab.run("bash", "-ec", re.sub(r"\b[A-Z]{4,}\b", lambda word: words[word[0]], command))


def test_each_reason_has_a_remedy_and_after_the_last_the_pool_can_be_deleted(lab, ceph, guests, pool, name):
    golden, disk, idle, trashed = (ceph.create(f"{pool}/{name}-{part}") for part in ("golden", "disk", "idle", "old"))
    split, clone = ceph.create(f"volumes.hdd/{name}-split", data_pool=pool), f"volumes.hdd/{name}-clone"
    for image in (golden, disk, idle, split):
        ceph.fill(image, WRITTEN, 5 * MIB)
    ceph.snapshot(golden, "base", protect=True)
    lab.run("rbd", "clone", golden + "@base", clone)
    lab.run("rbd", "trash", "mv", trashed)
    lab.run("rbd", "config", "pool", "set", "volumes.hdd", "rbd_default_data_pool", pool)
    lab.run("rados", "-p", pool, "-N", "notes", "put", "shopping list", "/etc/passwd")
    lab.run("rados", "-p", pool, "put", "rbd_data.7.abc.0000000000000000", "/etc/passwd")
    running, stopped = guests(disk_xml(lab, disk)).define().start_paused(), guests(disk_xml(lab, idle)).define()
    forgotten = guests(disk_xml(lab, f"{pool}/absent")).define()
    host, port = lab.env["LAB_MON"].split(":")
    libvirt.open(lab.env["LAB_HOST_B"]).storagePoolDefineXML(
        f"<pool type='rbd'><name>{name}</name><source><name>{pool}</name><host name='{host}' port='{port}'/>"
        "</source></pool>")
    digests = {image: ceph.digest(image, start=WRITTEN) for image in (golden, disk, idle, split, clone)}

    found = reasons(lab, pool)
    assert set(found) == {
        *(("image", image) for image in (golden, disk, idle)), ("trash", trashed), ("clone", clone),
        ("data-pool", split), ("default-data-pool", "volumes.hdd"), ("other-objects", f"{pool}/notes"),
        ("unlisted-image", pool), ("storage-pool", name),
        *(("definition", guest.name) for guest in (running, stopped, forgotten))}
    assert "shopping list" in found["other-objects", f"{pool}/notes"]["message"]
    text = lab.attempt("poolshift", "safe-to-delete", pool).stdout
    assert text.endswith(f"Do not delete {pool}.\n") and text.count("--dependents`") == 1
    follow(lab, found["default-data-pool", "volumes.hdd"])

    plan = lab.poolshift("drain", pool, "--to", "volumes", "--dry-run")
    assert {(one["domain"], one["running"]) for one in plan["guests"]} == {(running.name, True), (stopped.name, False)}
    space = {one["pool"]: one for one in plan["space"]}
    assert space["volumes"]["copies"] == space[pool]["retired"] == plan["bytes_to_copy"] >= 24 * MIB
    assert space[pool]["overlays"] == 256 * MIB and plan["estimate"]["time_ms"] > 0
    lab.poolshift("drain", pool, "--to", "volumes")
    assert len(lab.poolshift("list", "--domain", stopped.name, "--host", "agent-a")["moves"]) == 1
    for key in (("trash", trashed), ("clone", clone)):
        follow(lab, found[key], POOL="volumes")
    lab.run("rados", "-p", pool, "-N", "notes", "rm", "shopping list")
    lab.run("rados", "-p", pool, "rm", "rbd_data.7.abc.0000000000000000")
    lab.run("virsh", "-c", lab.env["LAB_HOST_B"], "pool-undefine", name)
    forgotten.remove()

    found = reasons(lab, pool)
    assert set(found) == {("retired-source", image) for image in digests if image != clone}
    purge, consent = re.findall("`(.*?)`", found["retired-source", golden]["remedy"])
    assert lab.attempt("bash", "-c", purge).returncode == 1 and set(reasons(lab, pool)) == set(found)
    lab.run("bash", "-c", f"{purge} {consent}")
    until(lambda: lab.attempt("poolshift", "safe-to-delete", pool).returncode != 3, "the snapshots to be trimmed")
    assert reasons(lab, pool, status=0) == {}
    with lab.killed("agent-b"):
        assert set(reasons(lab, pool, status=3)) == {("unknown", "agent-b")}

    ceph.command("osd pool delete", pool=pool, pool2=pool, yes_i_really_really_mean_it=True)
    assert lab.poolshift("safe-to-delete", pool, status=3)["error"]["code"] == "no-such-pool"
    assert {image: ceph.digest(drained(image), start=WRITTEN) for image in digests} == digests
    assert lab.findings(*map(drained, digests)) == {}


@pytest.mark.soak
def test_the_manuals_story_from_a_full_pool_to_restarted_guests(lab, ceph, guests, pool):
    name = "shop"
    golden, disk, idle = (ceph.create(f"{pool}/{name}-{part}") for part in ("golden", "disk", "idle"))
    split = ceph.create(f"volumes.hdd/{name}-split", data_pool=pool)
    near, far = f"{pool}/{name}-near", f"volumes.hdd/{name}-far"
    for image in (golden, disk, idle, split):
        ceph.fill(image, WRITTEN, 8 * MIB)
    ceph.snapshot(golden, "base", protect=True)
    for clone in (near, far):
        lab.run("rbd", "clone", golden + "@base", clone)
    users = {image: guests(disk_xml(lab, image)) for image in (disk, far, split, idle, near)}
    users[idle].host = users[near].host = "b"
    for image in (disk, far, split, idle):
        users[image].define()
    for image in (disk, far, split):
        users[image].start()
    digests = {image: ceph.digest(image, start=WRITTEN) for image in (golden, *users)}
    page = Page(lab, "docs/retiring.md",
                {"volumes.hdd": pool, "volumes.ssd": "volumes.hdd", "shop-4": users[idle].name})
    [delete] = re.findall(r"```sh\n(.*?)```", page.text, re.S)

    page.follow(1)
    with lab.killed("agent-b"):
        users[near].define()
        page.follow(0, 0)
        batch = lab.poolshift("list", "--batches")["batches"][0]["id"]
        until(lambda: lab.poolshift("show", batch)["counts"]["complete"] == 5, "all but one", seconds=150)
        page.follow(0)
    assert lab.poolshift("wait", batch)["hosts_not_asked"] == ["agent-b"]
    page.finish(1, 0)
    until(lambda: lab.attempt("bash", "-c", delete).returncode == 0, "the pool to be deleted")

    assert pool not in ceph.command("osd pool ls")
    for image, guest in users.items():
        (guest.start() if guest.state() == "stopped" else guest.reboot_hard()).check_on(ceph, drained(image))
        guest.domain().destroy()
    assert {image: ceph.digest(drained(image), start=WRITTEN) for image in digests} == digests
    assert (ceph.parent(drained(near)), ceph.parent(far), ceph.data_pool(split)) == (*[drained(golden)] * 2, "volumes")
    assert ceph.allocated(far) <= WRITTEN and lab.findings(*map(drained, digests)) == {}


def test_dependents_are_found_in_namespaces_behind_removed_snapshots_and_through_other_clones(lab, ceph, pool, name):
    def clone(parent, child):
        ceph.snapshot(parent, child.rpartition("/")[2])
        lab.run("rbd", "clone", "--rbd-default-clone-format=2", f"{parent}@{child.rpartition('/')[2]}", child)
        ceph.fill(child, MIB * len(made), 4096)
        made.append(child)
        return child
    for home in (pool, "volumes.hdd"):
        lab.run("rbd", "namespace", "create", f"{home}/{name}")
    made = [ceph.create(f"{pool}/{name}-golden", 16 * MIB), ceph.create(f"{pool}/{name}/spaced", 16 * MIB)]
    golden, spaced, deleted = *made, ceph.create(f"{pool}/{name}-deleted", 16 * MIB)
    for image in (golden, spaced, deleted):
        ceph.fill(image, 0, 16 * MIB)
    child, orphan = clone(golden, f"volumes.hdd/{name}/child"), clone(golden, f"{pool}/{name}-orphan")
    grandchild, abandoned = clone(child, f"volumes/{name}-grandchild"), clone(deleted, f"volumes.hdd/{name}-abandoned")
    lab.run("rbd", "snap", "rm", f"{golden}@{name}-orphan")
    lab.run("rbd", "trash", "mv", deleted)
    digests = {image: ceph.digest(image) for image in made}

    drain = "drain", pool, "--to", "volumes", "--dependents"
    plan = lab.poolshift(*drain, "--match", "*golden", "--dry-run")
    assert {one["source"] for one in plan["entries"]} == {golden, child, grandchild}
    plan = lab.poolshift(*drain, "--exclude", "*golden", "--dry-run", status=None)
    assert "its parent does not move" in {one["source"]: one for one in plan["entries"]}[child]["reason"]["message"]
    for stays in (("--to", pool), ("--to", pool, "--dependents"), (*drain[2:], "--data-pool", pool)):
        assert lab.poolshift("drain", pool, *stays, status=1)["error"]["message"].endswith(f"the data in {pool}")
    batch = lab.poolshift(*drain)
    assert "still the parent" not in lab.run("poolshift", "show", batch["id"])
    assert len([one for one in batch["warnings"] if "is flattened" in one]) == 2
    assert {image: ceph.digest(drained(image)) for image in made} == digests
    assert [one["state"] for one in batch["entries"] if one["source"] == grandchild] == ["skipped"]
    assert [ceph.parent(drained(one)) for one in (child, grandchild, orphan, abandoned)] == [
        drained(golden), child, None, None]
    assert ceph.allocated(child) <= 4 * MIB and lab.poolshift(*drain)["counts"]["volumes"] == 0
    lab.poolshift("purge", "--pool", pool, "--now", "--yes")
    assert {key for key in reasons(lab, pool) if key[0] != "unknown"} == {("trash", deleted)}


def test_data_that_only_a_snapshot_holds_is_not_taken_for_gone(lab, ceph, pool):
    with ceph.pool(pool) as opened:
        opened.write_full("ledger", b"last year")
        opened.set_self_managed_snap_write([opened.create_self_managed_snap()])
        opened.remove_object("ledger")
    assert "ledger" in reasons(lab, pool, status=3)["unknown", pool]["message"]


def test_poolshifts_own_needs_are_reasons(lab, ceph, image):
    assert {("journal", "poolshift"), ("application", "poolshift")} <= set(reasons(lab, "poolshift"))
    move = lab.start_move(image, "volumes", "--bandwidth", "64K")
    try:
        assert {("volume-type", "fast"), ("unfinished-move", move)} <= set(reasons(lab, "volumes"))
    finally:
        lab.poolshift("cancel", move)
    assert lab.poolshift("safe-to-delete", "volumes/space", status=2)["error"]["code"] == "bad-request"


def test_an_early_purge_needs_a_selection_a_yes_and_the_destination(lab, ceph, name):
    images = [ceph.create(f"volumes.hdd/{name}-{part}") for part in ("deleted", "plain", "reused")]
    for image in images:
        ceph.fill(image, 0, 4 * MIB)
    batch = lab.poolshift("move", *images, "--to", "volumes")["id"]
    lab.run("rbd", "rm", fast(images[0]))
    with ceph.pool("volumes.hdd") as opened:
        rbd.RBD().trash_restore(opened, ceph.trash("volumes.hdd", f"{name}-reused")[0]["id"], f"{name}-mine")
        rbd.RBD().trash_move(opened, f"{name}-mine")

    assert lab.poolshift("purge", "--now", "--yes", status=2)["error"]["code"] == "bad-request"
    assert lab.poolshift("purge", "0123", "--now", "--yes", status=1)["error"]["code"] == "not-found"
    assert not any(one["removed"] for one in lab.poolshift("purge", batch)["sources"])
    assert "--yes" in lab.attempt("poolshift", "purge", batch, "--now").stderr
    assert len(ceph.trash("volumes.hdd", name)) == 3

    result = lab.attempt("poolshift", "purge", batch, "--now", "--yes", "--format", "json")
    deleted, plain, reused = sorted(json.loads(result.stdout)["sources"], key=lambda one: one["image"])
    assert result.returncode == 1 and "3 of 3" in result.stderr
    assert "last copy" in deleted["detail"] and "trashed it again" in reused["detail"]
    assert (plain["removed"], plain["bytes_freed"]) == (True, 4 * MIB) and len(ceph.trash("volumes.hdd", name)) == 2
    ceph.erase(name)


def test_a_source_is_purged_after_its_data_pool_has_been_deleted(lab, ceph, pool, name):
    image = ceph.create(f"volumes.hdd/{name}", data_pool=pool)
    ceph.fill(image, 0, 4 * MIB)
    ceph.snapshot(image, "old", protect=True)
    digest = ceph.digest(image)
    move = lab.poolshift("move", image, "--to", "volumes")["id"]
    ceph.command("osd pool delete", pool=pool, pool2=pool, yes_i_really_really_mean_it=True)
    until(lambda: lab.poolshift("safe-to-delete", pool, status=None).get("error"), "the coordinator to miss the pool")
    assert "deferment" in lab.poolshift("purge", move)["sources"][0]["detail"]
    assert lab.poolshift("purge", move, "--now", "--yes")["sources"][0]["removed"]
    assert ceph.trash("volumes.hdd", name) == [] and ceph.digest(fast(image)) == digest


def test_the_history_says_where_a_volume_went_and_who_moved_it(lab, ceph, image, name):
    first = lab.poolshift("move", image, "--to", "volumes", "--name", name + "-b")
    second = lab.poolshift("move", first["destination"], "--to", "volumes.hdd", "--name", name + "-c")

    def listed(*terms):
        return [job["id"] for job in lab.poolshift("list", *terms)["moves"]]
    asked = second["orders"][0]["at"]
    assert listed("--image", name + "-b") == [second["id"], first["id"]]
    assert listed("--image", name + "-b", "--until", asked) == listed("--image", image) == [first["id"]]
    assert listed("--since", asked, "--pool", "volumes", "--state", "complete") == [second["id"]]
    assert listed("--since", "1h", "--limit", "1") == [second["id"]]
    assert listed("--image", image, "--state", "failed") == listed("--image", image, "--domain", "other") == []
    assert re.search(rf"{image} went to volumes/{name}-b .* admin asked .*\n.* went to volumes.hdd/{name}-c ",
                     lab.run("poolshift", "list", "--image", image))
    for terms in (("--state", "done"), ("--since", "03/04/2026"), ("--since", "2026-03-01T22:00")):
        assert terms[1] in lab.poolshift("list", *terms, status=2)["error"]["message"]


def test_a_batchs_plan_groups_its_refusals_and_its_csv_keeps_names_as_text(lab, ceph, name):
    good = ceph.create(f'volumes.hdd/={name}+1,"x"')
    move = "move", good, "=SUM(A1)/one", "+cmd/two", "volumes.hdd/absent", "--to", "volumes"
    plan = lab.poolshift(*move, "--dry-run", status=1)
    assert [(one["first"]["code"], one["volumes"]) for one in plan["refusals"]] == [("no-such-pool", 2),
                                                                                    ("no-such-image", 1)]
    assert (plan["counts"]["volumes"], plan["counts"]["refused"]) == (4, 3)
    assert re.search(r"\nrefused\n +no-such-pool +2 ", lab.attempt("poolshift", *move, "--dry-run").stdout)
    batch = lab.poolshift(*move, status=1)["id"]
    rows = csv.DictReader(io.StringIO(lab.run("poolshift", "show", batch, "--format", "csv")))
    assert {row["source"]: (row["state"], row["code"]) for row in rows} == {
        good: ("complete", ""), "'=SUM(A1)/one": ("refused", "no-such-pool"),
        "'+cmd/two": ("refused", "no-such-pool"), "volumes.hdd/absent": ("refused", "no-such-image")}
    ceph.erase("=" + name)


def test_a_window_has_days_and_a_zone_and_a_running_batch_its_pace(lab, ceph, image):
    now = datetime.now(ZoneInfo("Asia/Kathmandu"))

    def start(days_ahead, *options):
        begin = now + timedelta(days=days_ahead, hours=-1)
        window = f"{begin:%a %H:%M}-{begin + timedelta(hours=2):%H:%M} Asia/Kathmandu"
        return lab.poolshift("move", image, "--to", "volumes", "--window", window, "--detach", *options)["id"]
    batch = start(1, "--bandwidth", "1M")
    going = until(lambda: "bytes_per_second" in (shown := lab.poolshift("show", batch)) and shown, "a pace")
    assert 0 < going["bytes_per_second"] < 4 * MIB and going["left_ms"] > 0
    lab.poolshift("limit", batch, "--bandwidth", "0")
    until(lambda: lab.poolshift("show", batch).get("waiting", {}).get("code") == "window", "the window")
    lab.poolshift("cancel", batch)
    assert lab.poolshift("wait", start(0))["state"] == "complete"


def test_each_query_of_the_dashboard_finds_data_in_prometheus(lab, scene, tmp_path):
    scene.start()
    scene.finish()
    lab.poolshift("verify", status=None)
    targets = [re.search(r'status_listen = "(.*)"', (lab.dir / f"etc/{name}.toml").read_text())[1]
               for name in COORDINATORS]
    (tmp_path / "config").write_text(json.dumps({"scrape_configs": [
        {"job_name": "poolshift", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}]}))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"

    def series(query):
        url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": query})
        reply = lab.attempt("curl", "-sf", "--noproxy", "*", url).stdout
        return reply and json.loads(reply)["data"]["result"]
    panels = json.loads((ROOT / "coordinator/server/dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    assert len(queries) >= len(panels) >= 8
    with subprocess.Popen(["prometheus", f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data",
                           f"--web.listen-address={address}"], stderr=subprocess.DEVNULL) as prometheus:
        try:
            for query in queries:
                until(lambda: series(query), query)
            assert series("sum(poolshift_leader)")[0]["value"][1] == "1"
        finally:
            prometheus.kill()
