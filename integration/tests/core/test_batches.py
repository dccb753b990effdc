"""Batches: draining, scheduling, and watching them."""
import json
import re
import secrets
import threading
import time
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import ROOT, request, until
from scene import assert_proved, fast


@pytest.fixture
def volumes(ceph, name):
    def make(count, data=MIB // 16):
        made = [ceph.create(f"volumes.hdd/{name}-{secrets.token_hex(3)}") for _ in range(count)]
        for image in made:
            ceph.fill(image, WRITTEN, data)
        return sorted(made)
    yield make
    ceph.erase(name)


@pytest.fixture
def drain(lab, name):
    return lambda *options, **status: lab.poolshift(
        "drain", "volumes.hdd", "--to", "volumes", "--match", f"{name}-*", *options, **status)


def states(batch):
    return {entry["source"]: entry["state"] for entry in batch["entries"]}


def waiting(lab, job):
    return lab.poolshift("show", job).get("waiting", {}).get("code")


def test_a_drain_moves_what_it_can_and_says_what_pins_the_pool(lab, ceph, volumes, drain):
    good, open_elsewhere, excluded = volumes(3)
    digest, options = ceph.digest(good), ("--exclude", excluded.split("/")[1])
    with ceph.open(open_elsewhere):
        plan = drain("--dry-run", *options, status=1)
        assert states(plan) == {good: "planned", open_elsewhere: "refused"} and ceph.exists(good)
        assert plan["bytes_to_copy"] == plan["space_needed"] == 4 * MIB < plan["space_free"]
        batch = drain(*options, status=1)
    assert (batch["state"], states(batch)) == ("failed", {good: "complete", open_elsewhere: "refused"})
    assert ceph.digest(fast(good)) == digest
    pins = {pin["image"]: pin["reason"] for pin in batch["pins"]}
    assert "watched by" in pins[open_elsewhere] and pins[excluded] == "not in this batch" and "purge" in pins[""]

    again = lab.poolshift("retry", batch["id"])
    assert (again["id"], again["state"], again["counts"]["complete"]) == (batch["id"], "complete", 2)
    assert lab.poolshift("list", "--batches", "--limit", "1")["batches"][0]["id"] == batch["id"]
    assert re.search("admin asks: drain.*admin asks: retry", lab.run("poolshift", "show", batch["id"]), re.S)
    assert drain(*options)["counts"]["volumes"] == 0


def test_a_list_in_any_form_makes_one_batch_and_a_second_submission_skips_what_is_done(lab, volumes, tmp_path):
    first, second, third = volumes(3)
    assert states(lab.poolshift("retype", first, second, "--type", "fast")) == {first: "complete", second: "complete"}
    sheet = tmp_path / "sheet.csv"
    sheet.write_text(f"\ufeffOwner;Image\r\n\"a;b\"; {first} \r\n\r\nc;{third}\r\nc;{third}\r\n", newline="")
    assert states(lab.poolshift("move", "--from-file", sheet, "--to", "volumes")) == {first: "skipped",
                                                                                      third: "complete"}

    names = json.dumps([image.split("/")[1] for image in (first, second)])
    words = "poolshift", "move", "--from-file", "-", "--to", "volumes.hdd"
    bare = lab.attempt(*words, stdin=names)
    assert bare.returncode == 2 and "item 1" in bare.stderr and "--pool" in bare.stderr
    piped = lab.attempt(*words, "--pool", "volumes", stdin=names)
    assert "2 of 2 complete" in piped.stdout and "\x1b" not in piped.stdout + piped.stderr


def test_parents_go_before_their_clones_so_that_the_pool_ends_up_empty(lab, ceph, volumes, drain, name):
    chain = [*volumes(1), f"volumes.hdd/{name}-!child", f"volumes.hdd/{name}-!!grandchild"]
    for parent, child in zip(chain, chain[1:]):
        ceph.snapshot(parent, "base", protect=True)
        lab.run("rbd", "clone", f"{parent}@base", child)
        ceph.fill(child, 0, 4096)
    before = [ceph.digest(image) for image in chain]
    assert list(states(drain("--dry-run"))) == chain
    with lab.reloaded('deferment = "0s"\n'):
        assert drain()["state"] == "complete"
    lab.poolshift("purge")
    assert ceph.trash("volumes.hdd", name) == []
    assert [ceph.digest(fast(image)) for image in chain] == before
    for image in reversed(chain):
        lab.attempt("rbd", "snap", "unprotect", fast(image) + "@base")
        lab.run("rbd", "snap", "purge", fast(image))
        lab.run("rbd", "rm", fast(image))


def test_limits_pause_and_cancel(lab, ceph, volumes, drain):
    images = volumes(3, 4 * MIB)
    with lab.reloaded("max_moves_per_pool = 1\n"):
        batch = drain("--detach", "--bandwidth", "256K")["id"]
        assert drain("--detach", "--bandwidth", "256K")["id"] == batch
        first, second, third = [entry["move"] for entry in lab.poolshift("show", batch)["entries"]]
        assert waiting(lab, second) == "pool-limit"
        lab.poolshift("pause", first)
        until(lambda: waiting(lab, first) == "paused" and lab.poolshift("show", second)["bytes_copied"], "the next")
        lab.poolshift("pause", batch)
        until(lambda: not lab.poolshift("show", batch)["active"], "the batch to stand still")
        assert lab.poolshift("wait", batch, "--timeout", "300ms", status=4)["state"] == "paused"
        lab.poolshift("limit", second, "--bandwidth", "0")
        lab.poolshift("resume", batch)
        assert_proved(lab.wait(second))
        ended = lab.poolshift("cancel", batch)
    assert list(states(ended).values()) == ["cancelled", "complete", "cancelled"]
    assert ceph.exists(images[0]) and ceph.leftovers(first) == ceph.leftovers(third) == []


def rate(lab, job):
    """Between two changes of its count, since that grows in steps."""
    def next_change():
        before = lab.poolshift("show", job)["bytes_copied"]
        return until(lambda: (now := lab.poolshift("show", job)["bytes_copied"]) != before
                     and (time.monotonic(), now), "progress", slowest=0.02)
    time.sleep(1.5)
    start, first = next_change()
    time.sleep(12)
    end, last = next_change()
    return (last - first) / (end - start) / MIB


@pytest.mark.soak
@pytest.mark.parametrize("method", ["precopy", "mirror"])
def test_bandwidth_limits_hold_within_a_tenth_and_change_while_running(lab, ceph, volumes, guests, drain, method):
    for image in volumes(2):
        ceph.fill(image, 0, 256 * MIB)
        guests(disk_xml(lab, image)).define().start_paused()
    batch = drain("--detach", "--bandwidth", "1M", "--method", method)["id"]
    try:
        rates = [rate(lab, batch) / 2]
        lab.poolshift("limit", batch, "--bandwidth", "4M")
        rates.append(rate(lab, batch) / 8)
        lab.poolshift("limit", "--bandwidth", "3M")
        rates.append(rate(lab, batch) / 3)
    finally:
        lab.poolshift("limit", "--bandwidth", "0")
        lab.poolshift("cancel", batch)
    print("rates over their limits:", rates)
    assert all(0.9 <= one <= 1.1 for one in rates)


def window(start, end):
    now = datetime.now(timezone.utc)
    return "-".join((now + timedelta(minutes=minutes)).strftime("%H:%M") for minutes in (start, end))


def test_a_cutover_waits_for_its_window_with_the_data_copied(lab, scene):
    batch = lab.poolshift("move", scene.image, "--to", scene.other, "--window", window(60, 120), "--detach")["id"]
    scene.move = lab.poolshift("show", batch)["entries"][0]["move"]
    until(lambda: waiting(lab, scene.move) == "window", "it to wait")
    job = lab.poolshift("show", scene.move)
    assert job["bytes_copied"] >= 8 * MIB and job["cutover_attempts"] == 0
    lab.poolshift("cancel", batch)
    scene.finish("cancelled")


@pytest.mark.soak
def test_a_cutover_starts_when_its_window_opens(lab, scene):
    hours = window(1.2, 10)
    batch = lab.poolshift("move", scene.image, "--to", scene.other, "--window", hours, "--max-pause", "60s")
    scene.move = batch["entries"][0]["move"]
    [cutover] = [change["at"] for change in scene.finish()["timeline"] if change["state"] == "cutting-over"]
    assert cutover[11:16] == hours[:5]


def test_a_batch_stops_after_too_many_failures_until_it_is_resumed(lab, ceph, volumes, drain):
    images = volumes(3)
    with lab.reloaded("max_moves = 1\n"):
        with armed(lab, "coordinator", "before-plan") as point:
            batch = drain("--detach", "--max-failures", "1")["id"]
            point.reached()
            ceph.create(fast(images[0]))
        stopped = lab.poolshift("wait", batch, status=1)
        assert (stopped["state"], stopped["waiting"]["code"]) == ("stopped", "too-many-failures")
        lab.poolshift("resume", batch)
        assert list(states(lab.poolshift("wait", batch, status=1)).values()) == ["failed", "complete", "complete"]


def test_copying_holds_off_while_the_destination_is_nearly_full(lab, ceph, volumes, name):
    [image] = volumes(1, 4 * MIB)
    ceph.fill(ceph.create(f"volumes/{name}-ballast"), 0, 32 * MIB)
    move = lab.start_move(image, "volumes", "--bandwidth", "128K")
    with lab.reloaded("full_percent = 1\n"), ceph.quota("volumes", 1500 * MIB):
        until(lambda: waiting(lab, move) == "pool-full", "it to hold off")
    lab.poolshift("limit", move, "--bandwidth", "0")
    assert_proved(lab.wait(move))


@pytest.mark.parametrize("count, hosts", [(8, ""), pytest.param(200, "ab", marks=pytest.mark.soak)])
def test_a_drain_survives_the_death_of_its_leader(lab, ceph, volumes, guests, drain, count, hosts):
    images = volumes(count, MIB)
    digests = [ceph.digest(image, start=WRITTEN) for image in images]
    owners = {}
    for host, own in zip(hosts, (images[1::count // 2], images[2::count // 2])):
        guest = guests("".join(disk_xml(lab, image, f"vd{letter}") for image, letter in zip(own, "ab")),
                       arguments="disks=2")
        guest.host = host
        owners[guest.define().start()] = own
    started = time.monotonic()
    batch = drain("--detach", "--max-pause", "60s")["id"]
    until(lambda: lab.poolshift("show", batch)["counts"]["complete"] >= count / 4, "a quarter", 300)
    with lab.killed(lab.leader()):
        ended = lab.poolshift("wait", batch)
    print(f"{count} volumes in {time.monotonic() - started:.0f} s")
    assert ended["counts"]["complete"] == count
    assert [ceph.digest(fast(image), start=WRITTEN) for image in images] == digests
    for guest, own in owners.items():
        assert guest.images() == guest.images(persistent=True) == [fast(image) for image in own]
        assert [guest.alive().lost_writes(ceph, fast(image)) for image in own] == [0, 0]
        guest.remove()


@pytest.mark.parametrize("columns, words", [(44, "wait {}"), (120, "list --watch")])
def test_the_live_view_in_a_real_terminal(lab, volumes, drain, tmp_path, columns, words):
    volumes(2, 8 * MIB)
    batch = drain("--detach", "--bandwidth", "512K")["id"]
    tmux = "tmux", "-S", tmp_path / "socket", "-f", "/dev/null"
    lab.run(*tmux, "new-session", "-d", "-x", columns, "-y", 12, "poolshift " + words.format(batch))
    try:
        def drawn():
            screen = lab.run(*tmux, "capture-pane", "-p").strip()
            return len(re.findall(r"^\[#+ +\] (cop|cut)", screen, re.M)) == 2 and re.search(r"/s +ETA \d",
                                                                                            screen) and screen
        lines = until(drawn, "two bars").splitlines()
    finally:
        lab.run(*tmux, "kill-server")
        lab.poolshift("cancel", batch)
    assert len(lines) == 4 and "0 of 2 complete" in lines[0] and re.search(r"iB copied, \d+%", lines[1])


def test_metrics_and_health(lab, scene):
    scene.start()
    scene.finish()
    lab.poolshift("verify", status=None)
    leader = lab.leader()

    def status_page(name, route):
        address = re.search(r'status_listen = "(.*)"', (lab.dir / f"etc/{name}.toml").read_text())[1]
        return lab.attempt("curl", "-sf", "--noproxy", "*", f"http://{address}{route}")
    text = status_page(leader, "/metrics").stdout
    lab.run("promtool", "check", "metrics", stdin=text)
    values = {key: float(value) for key, value in re.findall(r"^poolshift_(\S+) (\S+)$", text, re.M)}
    assert values["leader"] == 1 and values['members_online{role="agent"}'] == 2
    assert values['moves_ended_total{state="complete"}'] >= values["pause_seconds_count"] >= 1
    assert values["copied_bytes_total"] >= 8 * MIB and 'findings{severity="critical"}' in values
    standby = next(name for name, one in lab.members().items() if one["role"] == "coordinator" and name != leader)
    assert "\npoolshift_leader 0" in status_page(standby, "/metrics").stdout
    assert [status_page(name, route).returncode for name in (leader, standby)
            for route in ("/healthz", "/healthz?leader=true", "/v1/moves")] == [0, 0, 22, 0, 22, 22]

    with armed(lab, "agent", "after-suspend") as point:
        scene.start()
        point.reached()
        until(lambda: 'poolshift_guest_suspended_seconds{host="agent-a"}' in request(
            lab.identity(), "GET", lab.url(leader) + "/metrics")[2], "the agent's next heartbeat")
    scene.finish()
    assert (lab.dir / leader / "alerts.yml").read_text() == (ROOT / "coordinator/server/alerts.yml").read_text()
    lab.run("promtool", "test", "rules", ROOT / "tests/alerts.yml")


def test_the_webhook_is_retried_across_a_change_of_leader_and_history_is_paged_and_pruned(lab, volumes, drain):
    events, answer = [], [503]

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            events.append((answer[0], json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(answer[0])
            self.end_headers()

    volumes(2)
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with lab.reloaded(f'webhook = "http://127.0.0.1:{server.server_port}/s3cret"\n'):
            batch, leader = drain(), lab.leader()
            until(lambda: len(events) >= 2, "a retry")
            lab.restart(leader)
            answer[0] = 204
            until(lambda: "batch" in events[-1][1], "the batch's event")
        server.shutdown()
    taken = [next(event[kind] for kind in ("move", "batch") if kind in event) for status,
             event in events if status == 204]
    moves = sorted(entry["move"] for entry in batch["entries"])
    assert sorted((job["id"], job["state"]) for job in taken) == [(one, "complete") for one in (*moves, batch["id"])]
    assert "s3cret" not in lab.log(leader) and f"job={moves[0]} " in lab.log(leader)

    page = lab.poolshift("list", "--limit", "1")
    assert [page["next"], lab.poolshift("list", "--after", page["next"])["moves"][0]["id"]] == moves[::-1]
    with lab.reloaded('keep_history = "1s"\n'):
        until(lambda: lab.poolshift("list", "--batches")["batches"] == [], "the pruning")
    assert lab.poolshift("show", moves[0], status=1)["error"]["code"] == "not-found"


def test_an_empty_destination_is_adopted_or_put_back(lab, ceph, scene):
    def submit(**more):
        body = {"source": scene.image, "to": scene.other, "adopt": True, "max_pause_ms": 60000, **more}
        return lab.post(lab.url(lab.leader()) + "/v1/moves", json.dumps(body))[2]
    ceph.create(scene.destination, MIB)
    assert submit()["error"]["code"] == "size-differs"
    lab.run("rbd", "resize", "--size", f"{scene.expected['size']}B", scene.destination)
    with armed(lab, "coordinator", "after-create-destination") as point:
        move = submit()["id"]
        point.reached()
        lab.poolshift("cancel", move, "--detach")
    assert lab.wait(move)["state"] == "cancelled" and ceph.exists(scene.destination) and ceph.leftovers(move) == []
    ceph.fill(scene.destination, 0, 1)
    assert submit()["error"]["code"] == "name-taken"
    lab.run("rbd", "rm", scene.destination)
    ceph.create(scene.destination, scene.expected["size"])
    scene.move = submit()["id"]
    scene.finish()
