"""Who may call what, and the API as its OpenAPI document describes it."""
import json
import re
import shutil
import socket
import ssl
import time
import urllib.parse
from contextlib import suppress
from pathlib import Path

import jsonschema
import pytest
import yaml

from harness.guest import auth_xml, disk_xml
from harness.lab import AGENTS, COORDINATORS, ROOT, request, tls, until
from harness.manual import scripts
from scene import assert_proved

DOCUMENT = yaml.safe_load((ROOT / "coordinator/server/api/openapi.yaml").read_text())
OPERATIONS = {f"{method.upper()} {path}": operation
              for path, methods in DOCUMENT["paths"].items() for method, operation in methods.items()}
# Stricter than the document, which leaves room for later releases.
COMPONENTS = {"schemas": {name: {**schema, "additionalProperties": False}
                          for name, schema in DOCUMENT["components"]["schemas"].items()}}


def conform(value, part):
    jsonschema.validate(value, {**part["content"]["application/json"]["schema"], "components": COMPONENTS})


@pytest.fixture(scope="module")
def identities(lab, tmp_path_factory):
    token = tmp_path_factory.mktemp("token")
    fields = json.loads(lab.run("base64", "-d", stdin=lab.run("poolshift", "token", "unused").partition(":")[2]))
    for file, field in (("ca", "authority"), ("cert", "certificate"), ("key", "key")):
        (token / f"{file}.pem").write_text(fields[field])
    return {"admin": lab.identity(), "coordinator": lab.identity("coordinator-1"), "agent": lab.identity("agent-b"),
            "workflow": lab.enrol("flow", "workflow"), "read-only": lab.enrol("reader", "read-only"), "joining": token}


def with_identity(lab, identity, tmp_path):
    config = tmp_path / "poolshift.toml"
    config.write_text((lab.dir / "etc/poolshift.toml").read_text().replace(str(lab.identity()), str(identity)))
    return "--config", config


def test_the_document_lists_every_route_of_the_source():
    source = "".join(path.read_text()
                     for path in [*ROOT.glob("coordinator/server/api/*.cpp"), ROOT / "coordinator/server/service.cpp"])
    assert {route.replace("*", "{id}")
            for route in re.findall(r'"((?:GET|POST|DELETE) /v1/[^" ]+)"', source)} == set(OPERATIONS)


def test_each_role_against_each_route(lab, identities):
    url = lab.url(lab.leader())
    for route, operation in OPERATIONS.items():
        method, path = route.split()
        for role, identity in identities.items():
            # A body that no route accepts, so that those which take one change nothing.
            status, _, reply = request(identity, method, url + path.replace("{id}", "absent"), "[]")
            assert (status != 403) == (role in operation["x-roles"]), (route, role, reply)
            conform(reply, operation["responses"].get(str(status), DOCUMENT["components"]["responses"]["Error"]))


def test_real_replies_match_the_document(lab, scene, image):
    url = lab.url(lab.leader())

    def call(route, body=None, job="", query=""):
        method, path = route.split()
        status, _, reply = request(lab.identity(), method, url + path.replace("{id}", job) + query,
                                   json.dumps(body or {}))
        assert str(status) in OPERATIONS[route]["responses"], reply
        conform(reply, OPERATIONS[route]["responses"][str(status)])
        if body:
            conform(body, OPERATIONS[route]["requestBody"])
        return reply
    move = {"source": scene.image, "to": scene.other, "max_pause_ms": 60000, "hand_over": {"owner": "test"}}
    call("POST /v1/plans", move)
    scene.move = call("POST /v1/moves", move)["id"]
    scene.finish()
    assert [job["id"] for job in call("GET /v1/hand-overs")["moves"]] == [scene.move]
    call("DELETE /v1/hand-overs/{id}", job=scene.move)
    assert call("GET /v1/hand-overs")["moves"] == []
    call("GET /v1/moves/{id}", job=scene.move)
    many = {"sources": [image, "volumes/absent"], "move": {"to": "volumes.hdd"}}
    call("POST /v1/batch-plans", many)
    call("GET /v1/batches/{id}", job=call("POST /v1/batches", many)["id"], query="?entries=true")
    call("POST /v1/audits", {"observe": True})
    call("POST /v1/repairs")
    call("POST /v1/purges", {"dry_run": True})
    call("POST /v1/deletion-checks", {"pool": "volumes"})
    call("GET /v1/fleet")
    call("GET /v1/authority")
    call("POST /v1/plans", {"undo": scene.move, "hand_over": move["hand_over"]})
    call("POST /v1/batch-plans", {"drain": "volumes", "match": ["none"], "dependents": True, "move": many["move"]})
    call("POST /v1/tokens", {"name": "nobody"})


def test_the_manuals_curl_example_retypes_a_volume(lab, image, identities):
    script = scripts("docs/api.md")[0]
    script = re.sub(r"(?m)^api=.*", f"api={lab.url('coordinator-2')} identity={identities['workflow']}", script)
    script = script.replace("volumes.hdd/volume-81cf", image).replace("4711", image)
    assert lab.run("env", "no_proxy=*", "bash", "-e", stdin=script) == "complete\n"


def test_an_agent_obeys_only_coordinators_and_speaks_only_for_itself(lab, identities):
    routes = re.findall(r'match\("(\w+) (/v1/[\w-]+)"', (ROOT / "agents/host/daemon/service.cpp").read_text())
    url = lab.url("agent-a")
    assert len(routes) >= 8
    for role, identity in identities.items():
        assert {request(identity, method, url + path)[0] == 403 for method, path in routes} == {role != "coordinator"}
    golden = [json.loads(line) for line in (ROOT / "tests/golden/level-1/formats.jsonl").read_text().splitlines()]
    beat = next(one for one in golden if one["kind"] == "heartbeat")
    beat["member"].update(name="agent-a", role="agent", url=url)
    status, _, reply = request(identities["agent"], "POST", lab.url(lab.leader()) + "/v1/fleet/heartbeat",
                               json.dumps(beat))
    assert status == 403 and "only for itself" in reply["error"]["message"]


def connect(url):
    parts = urllib.parse.urlsplit(url)
    return socket.create_connection((parts.hostname, parts.port), timeout=20)


@pytest.mark.parametrize("member", ["coordinator-1", "agent-a"])
def test_a_missing_or_foreign_certificate_and_plain_http_get_nothing(lab, member, tmp_path):
    lab.run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=coordinator-1/OU=coordinator",
            "-keyout", tmp_path / "key.pem", "-out", tmp_path / "cert.pem")
    shutil.copy(lab.identity() / "ca.pem", tmp_path)
    missing = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    missing.check_hostname = False
    for context, alert in ((missing, "CERTIFICATE_REQUIRED"), (tls(tmp_path), "UNKNOWN_CA")):
        with pytest.raises(ssl.SSLError, match=alert), context.wrap_socket(connect(lab.url(member))) as secure:
            secure.sendall(b"GET /v1/leader HTTP/1.1\r\n\r\n")
            secure.recv(1)
    with connect(lab.url(member)) as plain:
        plain.sendall(b"GET /v1/leader HTTP/1.1\r\n\r\n")
        assert b"HTTP" not in plain.recv(100)
    assert lab.poolshift("list", *with_identity(lab, tmp_path, tmp_path), status=1)["error"]["code"] == "untrusted"


def test_a_token_works_once_and_expires_and_a_removed_user_is_refused(lab, name, tmp_path):
    token = lab.run("poolshift", "token", name, "--role", "read-only")
    lab.poolshift("join", token, "--into", tmp_path / "first")
    assert (tmp_path / "first/key.pem").stat().st_mode & 0o777 == 0o600
    assert "has been used" in lab.poolshift("join", token, "--into", tmp_path / "second", status=1)["error"]["message"]
    config = with_identity(lab, tmp_path / "first", tmp_path)
    lab.poolshift("renew", *config)
    assert lab.poolshift("purge", *config, status=1)["error"]["code"] == "forbidden"
    lab.poolshift("fleet", "remove", name, "--force")
    assert "was removed" in lab.poolshift("list", *config, status=1)["error"]["message"]
    brief = lab.run("poolshift", "token", name, "--lifetime", "1s")
    time.sleep(1.1)
    assert "expired" in lab.poolshift("join", brief, "--into", tmp_path / "late", status=1)["error"]["message"]
    assert not any(token.strip()[-40:] in lab.log(member) for member in COORDINATORS)


def test_one_token_enrols_each_of_its_names_and_a_join_can_be_repeated(lab, name, tmp_path):
    first, second = f"{name}-a", f"{name}-b"
    token = lab.run("poolshift", "token", first, second, "--role", "read-only")

    def join(who, folder, status=0, token=token):
        return lab.poolshift("join", token, "--name", who, "--into", tmp_path / folder, status=status)

    def files():
        return {path.name: path.read_text() for path in (tmp_path / "b").iterdir()}
    assert "--name" in lab.poolshift("join", token, "--into", tmp_path / "b", status=2)["error"]["remedy"]
    assert "is not for admin" in join("admin", "other", status=1)["error"]["message"]
    assert [join(who, who[-1])["identities"][0]["name"] for who in (second, first)] == [second, first]
    assert "has been used" in join(second, "other", status=1)["error"]["message"]
    before = files()
    assert set(before) == {"ca.pem", "cert.pem", "key.pem"}
    assert join(second, "b")["identities"][0]["name"] == second and files() == before
    token = lab.run("poolshift", "token", first, second, "--role", "read-only")
    assert join(second, "b", token=token) and files() == before
    assert "has been used" in join(second, "other", status=1, token=token)["error"]["message"]

    # An identity that the fleet refuses is replaced, even if the first try dies after it has spent the token.
    lab.poolshift("fleet", "remove", second, "--force")
    token = lab.run("poolshift", "token", second, "--role", "read-only")
    (tmp_path / "b/key.pem").unlink()
    (tmp_path / "b/key.pem").mkdir()
    (tmp_path / "b/ca.pem").unlink()
    assert join(second, "b", status=1, token=token)["error"]["code"] == "file-error"
    (tmp_path / "b/key.pem").rmdir()
    join(second, "b", token=token)
    assert files()["key.pem"] != before["key.pem"]
    lab.poolshift("list", *with_identity(lab, tmp_path / "b", tmp_path))


def test_a_leader_whose_clock_is_corrected_issues_certificates_that_are_valid(lab, name, tmp_path):
    clock, ours = tmp_path / "clock", COORDINATORS[0]
    clock.write_text("+2h")
    [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    with lab.killed(*COORDINATORS):
        lab.run("env", f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={clock}", "FAKETIME_CACHE_DURATION=1",
                "DONT_FAKE_MONOTONIC=1", "FAKETIME_FORCE_MONOTONIC_FIX=0", ROOT / "integration/lab", "start", ours)
        assert lab.leader() == ours
        pid, starts = lab.control("pid", ours), lab.log(ours).count("listens on")
        # It does not start again on a certificate that has expired by a clock that is wrong.
        clock.write_text("+1y")
        until(lambda: "cannot start again" in lab.log(ours), "the leader to hold on", 20)
        clock.write_text("+0")
        until(lambda: lab.log(ours).count("listens on") > starts, "the leader to notice", 20)
        lab.poolshift("list", *with_identity(lab, lab.enrol(name, "read-only"), tmp_path))
        assert lab.control("pid", ours) == pid
        lab.restart(ours)
    lab.await_fleet()


def test_a_removed_coordinator_is_refused_by_the_agents_and_stops(lab):
    removed = next(name for name in COORDINATORS if name != lab.leader())
    lab.poolshift("fleet", "remove", removed, "--force")
    until(lambda: request(lab.identity(removed), "GET", lab.url("agent-a") + "/v1/status")[0] == 403, "the refusal")
    until(lambda: lab.attempt(ROOT / "integration/lab", "pid", removed).returncode, "it to stop")
    lab.rejoin(removed)

    def is_admitted():
        # Its new certificate begins a second after its removal.
        with suppress(ssl.SSLError):
            return request(lab.identity(removed), "GET", lab.url("agent-a") + "/v1/status")[0] == 200
    until(is_admitted, "its return")


def test_certificates_renew_without_a_restart_and_an_expired_one_is_refused(lab, image, name, tmp_path):
    members = [next(one for one in COORDINATORS if one != lab.leader()), AGENTS[1]]
    with lab.reloaded('certificate_lifetime = "10s"\n'):
        brief = lab.enrol(name, "admin")
        for member in members:
            lab.rejoin(member)
    processes = [lab.control("pid", member) for member in members]
    until(lambda: lab.attempt("openssl", "x509", "-checkend", "0", "-in", brief / "cert.pem").returncode, "its end")
    assert "expired" in lab.poolshift("list", *with_identity(lab, brief, tmp_path), status=1)["error"]["message"]
    for member in members:
        until(lambda: "certificate now lasts" in lab.log(member), "a renewal")
        lab.run("openssl", "x509", "-checkend", "86400", "-in", lab.identity(member) / "cert.pem")
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    assert [lab.control("pid", member) for member in members] == processes


def test_slow_clients_starve_no_one_and_a_large_body_is_refused_at_once(lab):
    url = lab.url(lab.leader())
    idlers = [connect(url) for _ in range(600)]
    with tls(lab.identity()).wrap_socket(connect(url)) as large:
        large.sendall(b"POST /v1/moves HTTP/1.1\r\nContent-Length: 2000000\r\n\r\n")
        assert b" 413 " in large.recv(100)
    assert all(member["online"] for member in lab.members().values())
    assert idlers[0].recv(1) == b"", "the oldest makes room"
    assert idlers[-1].recv(1) == b"", "the newest runs out of time"


def test_only_a_coordinators_ceph_user_can_read_the_journal(lab):
    def read(user):
        return lab.attempt("rados", "--id", user, "--keyring", lab.dir / f"ceph/{user}.keyring", "-p", "poolshift",
                           "listomapkeys", "poolshift.journal").returncode == 0
    assert [read(user) for user in ("poolshift", "poolshift-agent", "cinder")] == [True, False, False]


def keys_of(lab, member):
    return {file.read_text() for file in lab.identity(member).glob("authority-*.pem")}


def test_the_authoritys_key_is_on_every_coordinator_and_in_backups_and_nowhere_else(lab, name, tmp_path):
    stored = lab.run("rados", "-p", "poolshift", "getomapval", "poolshift.journal", "authority", "/dev/stdout")
    assert "CERTIFICATE" in stored and "PRIVATE KEY" not in stored
    lines = [json.loads(line) for line in lab.run("poolshift", "state", "backup", "-").splitlines()]
    [key] = [json.loads(line["text"])["key"] for line in lines if line.get("key") == "authority"]
    until(lambda: all(key in keys_of(lab, one) for one in COORDINATORS), "each coordinator to have the key")
    assert not any(keys_of(lab, one) for one in [*AGENTS, "admin"])
    elsewhere = lab.poolshift("state", "backup", tmp_path / "backup", "--config", lab.dir / "etc/coordinator-2.toml")
    assert elsewhere["records"] > 0

    leader = lab.leader()
    others = [one for one in COORDINATORS if one != leader]
    with lab.killed(*others):
        for file in lab.identity(leader).glob("authority-*.pem"):
            file.unlink()
        config = "--config", lab.dir / f"etc/{leader}.toml"
        for command in (["token", name], ["state", "backup", tmp_path / "backup", *config], ["init", *config]):
            assert lab.poolshift(*command, status=1)["error"]["code"] == "no-authority-key"
        assert not {one["check"]: one["ok"] for one in lab.poolshift("doctor", status=1)["checks"]}["authority"]
    until(lambda: key in keys_of(lab, leader), "a standby to give the leader the key")
    lab.enrol(name, "read-only")
    assert "replace" in lab.poolshift("init", "--new-authority", *config, status=2)["error"]["remedy"]
    lab.await_fleet()


def test_a_workflow_steers_only_its_own_jobs_and_a_compute_host_only_its_servers(lab, scene, image, identities):
    def status(who, path, body=None, method="POST"):
        return request(who, method, lab.url(lab.leader()) + path, json.dumps(body or {}))[0]
    flow, here, there = identities["workflow"], *(lab.enrol(f"nova@{agent}", "workflow") for agent in AGENTS)
    assert status(here, "/v1/moves", {"source": image, "to": "volumes"}) == 403
    batch = lab.poolshift("move", "--from-file", "/dev/null", image, "--to", "volumes", "--bandwidth", "64K",
                          "--detach")["id"]
    [entry] = lab.poolshift("show", batch)["entries"]
    for path in (f"/v1/batches/{batch}/cancel", f"/v1/moves/{entry['move']}/cancel"):
        assert status(flow, path) == status(here, path) == 403
    lab.poolshift("cancel", batch)

    asked = {"source": scene.image, "to": scene.other, "max_pause_ms": 60000,
             "hand_over": {"owner": "test", "asks_first": True}}
    scene.move = request(flow, "POST", lab.url(lab.leader()) + "/v1/moves", json.dumps(asked))[2]["id"]
    route, server = f"/v1/hand-overs/{scene.move}", "server:" + scene.guest.domain().UUIDString()
    assert status(flow, route, {"parties": {"test": "agreed", server: "asked"}}) == 200
    assert status(there, route, {"parties": {server: "agreed"}}) == 403
    assert status(there, f"/v1/moves/{scene.move}/cancel") == status(here, route, {"parties": {"test": "done"}}) == 403
    assert status(here, route, {"parties": {server: "agreed"}}) == 200
    scene.finish()
    assert status(here, route, method="DELETE") == 403 and status(flow, route, method="DELETE") == 200


def test_a_direct_audit_needs_only_the_capabilities_that_the_manual_lists(lab, scene, tmp_path):
    lab.run("ceph", "auth", "get-or-create", "client.auditor", "mon", "profile rbd", "osd",
            "profile rbd-read-only pool=volumes, profile rbd-read-only pool=volumes.hdd, allow r pool=poolshift",
            "-o", tmp_path / "keyring")
    (tmp_path / "config").write_text(f'[clusters.ceph]\nuser = "auditor"\nkeyring = "{tmp_path}/keyring"')
    report = lab.poolshift("verify", scene.image, "--connect", lab.env["LAB_HOST_A"], "--config", tmp_path / "config")
    assert report["status"] == "ok" and report["disks"] >= 1


def test_the_doctor_names_each_fault_with_its_fix(lab, guests, image):
    assert all(check["ok"] for check in lab.poolshift("doctor")["checks"])
    guests(disk_xml(lab, image, beside=auth_xml("cinder", "usage='absent'"))).define()
    hook = lab.dir / "host-a/etc/hooks/qemu.d/poolshift-guard"
    hook.unlink()
    try:
        with lab.killed("libvirtd-b"):
            faults = [check for check in lab.poolshift("doctor", status=1)["checks"] if not check["ok"]]
    finally:
        lab.run("poolshift-agent", "--config", lab.dir / "etc/agent-a.toml", "--deploy")
    assert {(fault["member"], fault["check"]) for fault in faults if fault["fix"]} == {
        ("agent-a", "guard"), ("agent-a", "secret"), ("agent-b", "libvirt")}
    assert hook.exists()


def test_the_authority_is_replaced_under_a_move_and_the_old_one_then_refused(lab, scene, name, tmp_path):
    def answers(identity, member):
        try:
            return request(identity, "GET", urls[member] + "/v1/status")[0] in (200, 307, 403, 404)
        except OSError:
            return False
    members = [*COORDINATORS, "agent-a"]
    urls, processes = {one: lab.url(one) for one in members}, [lab.control("pid", one) for one in members]
    old, user, late = lab.enrol(name, "read-only"), lab.enrol(name + "-user", "read-only"), tmp_path / "late"
    token = lab.run("poolshift", "token", name + "-late", "--role", "read-only")
    with lab.killed("agent-b"):
        scene.start("--bandwidth", "4M")
        lab.post(lab.url(lab.leader()) + "/v1/authority/replace", "")
        until(lambda: not set(members) & set(lab.poolshift("authority", "status")["waiting_for"]), "the members")
        assert all(answers(old, member) for member in members)
        assert {"agent-b", name} <= set(lab.poolshift("authority", "status")["waiting_for"])
        assert "agent-b" in lab.poolshift("authority", "finish", status=1)["error"]["message"]
        lab.poolshift("list", *with_identity(lab, user, tmp_path))
        lab.poolshift("join", token, "--into", late)
    until(lambda: "agent-b" not in lab.poolshift("authority", "status")["waiting_for"], "the absent host")
    lab.poolshift("authority", "finish", "--force")
    until(lambda: lab.poolshift("authority", "status")["waiting_for"] == [], "the members to drop it")
    scene.finish()
    for member in members:
        until(lambda: not answers(old, member), "the old certificate to be refused")
        assert answers(user, member) and answers(late, member)
    assert (lab.identity("agent-b") / "ca.pem").read_text() != (old / "ca.pem").read_text()
    assert [lab.control("pid", one) for one in members] == processes
    assert lab.poolshift("authority", "replace")["replacing"]
    until(lambda: not set(lab.members()) & set(lab.poolshift("authority", "status")["waiting_for"]), "the members")
    assert not lab.poolshift("authority", "finish", "--force")["replacing"]
