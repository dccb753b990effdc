"""The lab's processes, and the poolshift command."""
import http.client
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import time
import urllib.parse
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, TypeVar

ROOT = Path(__file__).resolve().parents[2]
COORDINATORS = ["coordinator-1", "coordinator-2", "coordinator-3"]
AGENTS = ["agent-a", "agent-b"]
NODES = [*COORDINATORS, "host-a", "host-b"]
AT_REST = ("complete", "failed", "cancelled", "needs-attention")

T = TypeVar("T")


def until(probe: Callable[[], Optional[T]], what: str, seconds: float = 60, slowest: float = 0.2) -> T:
    """Returns the probe's first true result."""
    start = time.monotonic()
    while not (result := probe()):
        if (waited := time.monotonic() - start) > seconds:
            raise TimeoutError(f"waited {seconds} s for {what}")
        # Many probes start a program, and would keep a core from what they are waiting for.
        time.sleep(min(0.02 + waited / 10, slowest))
    return result


def tls(identity: Path, side: "ssl._SSLMethod" = ssl.PROTOCOL_TLS_CLIENT) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(identity / "ca.pem")
    context.load_cert_chain(identity / "cert.pem", identity / "key.pem")
    return context


def request(identity: Path, method: str, url: str, body: str = "", **headers: str) -> tuple[int, Any, Any]:
    """Returns the status, the headers and the JSON or text. It follows no redirect and uses no proxy."""
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPSConnection(parts.netloc, context=tls(identity), timeout=60)
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(method, url.partition(parts.netloc)[2], body, named)
    response = connection.getresponse()
    text = response.read().decode()
    return response.status, response.headers, json.loads(text) if "json" in response.headers["Content-Type"] else text


class Lab:
    def __init__(self) -> None:
        self.env = dict(os.environ)
        self.reload()
        self.dir = Path(self.env["LAB_DIR"])

    def reload(self) -> None:
        script = 'settings=$("$0" env) && eval "$settings" && env -0'
        pairs = self.run("bash", "-c", script, ROOT / "integration/lab").split("\0")
        self.env = dict(pair.split("=", 1) for pair in pairs if pair)

    def attempt(self, *command: Any, stdin: Optional[str] = None) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([str(word) for word in command], env=self.env, input=stdin,
                              capture_output=True, text=True, timeout=600)

    def begin(self, *command: str) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(command, env=self.env)

    def run(self, *command: Any, stdin: Optional[str] = None) -> str:
        result = self.attempt(*command, stdin=stdin)
        assert result.returncode == 0, f"{command}: {result.stderr}"
        return result.stdout

    def make_packages(self, source: Path, folder: Path) -> Path:
        self.run("env", "-C", source / "build", "cpack", "-G", "DEB", "-B", folder)
        shutil.rmtree(folder / "_CPack_Packages")
        return folder

    def control(self, *words: str) -> str:
        return self.run(ROOT / "integration/lab", *words).strip()

    def children(self, name: str) -> list[int]:
        """An agent has one: the process that resumes guests in its place."""
        pid = self.attempt(ROOT / "integration/lab", "pid", name).stdout.strip()
        return [int(one) for one in self.attempt("pgrep", "--parent", pid).stdout.split()] if pid else []

    def signal(self, name: str, number: int) -> None:
        os.kill(int(self.control("pid", name)), number)

    @contextmanager
    def stalled(self, name: str) -> Iterator[None]:
        self.signal(name, signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal(name, signal.SIGCONT)
            if name == "osd":
                self.repeer()

    def repeer(self) -> None:
        """After a stall of the OSD. A placement group whose lease ran out stays `laggy` if it has no replica."""
        def up_from() -> int:
            return int(json.loads(self.run("ceph", "osd", "dump", "--format", "json"))["osds"][0]["up_from"])
        before = up_from()
        self.run("ceph", "osd", "down", "0")
        # It can take half a minute to hear of that, and serves nobody meanwhile.
        until(lambda: up_from() > before, "the OSD to be up again", 120, slowest=2)

    @contextmanager
    def killed(self, *names: str) -> Iterator[None]:
        for name in names:
            self.control("kill", name)
        try:
            yield
        finally:
            for name in names:
                self.control("start", name)

    @contextmanager
    def cut_off(self, agent: str) -> Iterator[None]:
        """What the agent and the coordinators send each other is lost. See tests/failpoints/cuts.cpp."""
        def port(member: str) -> str:
            settings = (self.dir / "etc" / f"{member}.toml").read_text()
            return str(re.findall(r'(?m)^listen = ".*:(\d+)"', settings)[0])
        ports = {agent: " ".join(map(port, COORDINATORS))} | dict.fromkeys(COORDINATORS, port(agent))
        for member, text in ports.items():
            (self.dir / "failpoints" / member).mkdir(parents=True, exist_ok=True)
            (self.dir / "failpoints" / member / "cut").write_text(text)
        try:
            yield
        finally:
            for member in ports:
                (self.dir / "failpoints" / member / "cut").unlink()

    def restart(self, *names: str) -> None:
        """Stops them cleanly, so that a coordinator gives up its lease, and starts them again."""
        for name in names:
            self.signal(name, signal.SIGTERM)
        for name in names:
            until(lambda: self.attempt(ROOT / "integration/lab", "pid", name).returncode, "a stop")
            self.control("start", name)

    @contextmanager
    def configured(self, names: list[str], settings: str) -> Iterator[None]:
        """Runs these daemons with more lines at the end of their configuration."""
        files = [self.dir / "etc" / f"{name}.extra" for name in names]
        for file in files:
            file.write_text(settings)
        self.restart(*names)
        try:
            yield
        finally:
            for file in files:
                file.unlink()
            self.restart(*names)

    @contextmanager
    def reloaded(self, settings: str) -> Iterator[None]:
        """Likewise for the coordinators, by SIGHUP."""
        def apply(text: str) -> None:
            for name in COORDINATORS:
                (self.dir / "etc" / f"{name}.extra").write_text(text)
                self.control("start", name)
                seen = self.log(name).count("reloaded the configuration")
                self.signal(name, signal.SIGHUP)
                until(lambda: self.log(name).count("reloaded the configuration") > seen, "the reload")
        apply(settings)
        try:
            yield
        finally:
            apply("")

    @contextmanager
    def cluster_settings(self, cluster: str, settings: str) -> Iterator[None]:
        """Likewise for more lines in a cluster's table."""
        file = self.dir / "etc" / f"cluster-{cluster}.extra"
        file.write_text(settings + "\n")
        with self.reloaded(""):
            try:
                yield
            finally:
                file.unlink()

    @contextmanager
    def second_cluster(self) -> Iterator[None]:
        self.control("second-cluster", "up")
        self.reload()
        try:
            yield
        finally:
            self.control("second-cluster", "down")

    @contextmanager
    def slow(self, milliseconds: int) -> Iterator[None]:
        self.control("slow", str(milliseconds))
        try:
            yield
        finally:
            self.control("slow", "0")

    @contextmanager
    def shaped(self, nodes: list[str], how: str, amount: int) -> Iterator[None]:
        """Gives their links a "rate" in Mbit/s, or a "delay" in milliseconds."""
        for node in nodes:
            self.control("link", node, how, str(amount))
        try:
            yield
        finally:
            for node in nodes:
                self.control("link", node, how, "0")

    @contextmanager
    def partitioned(self, node: str) -> Iterator[None]:
        self.control("link", node, "cut")
        try:
            yield
        finally:
            self.control("link", node, "mend")

    def bytes_to(self, node: str) -> int:
        return int(json.loads(self.run("ip", "-json", "-stats", "link", "show", node))[0]["stats64"]["tx"]["bytes"])

    def lose_journal(self) -> None:
        for book in ("journal", "history", "retired", "keys", "events"):
            self.run("rados", "-p", "poolshift", "rm", f"poolshift.{book}")

    def set_level(self, level: int) -> None:
        """One up or one down."""
        if level > self.poolshift("fleet", "status")["level"]:
            self.poolshift("upgrade", "finalize")
        else:
            self.poolshift("downgrade", "enable", "--to", level)
        self.await_level(level)

    def await_level(self, level: int) -> None:
        def settled() -> bool:
            status = self.poolshift("downgrade", "status")
            return bool(status["settled"] and status["level"] == level)
        until(settled, f"level {level} to settle")

    def poolshift(self, *words: Any, status: Optional[int] = 0) -> Any:
        """Runs a command with --format json, and returns what it printed."""
        result = self.attempt("poolshift", *words, "--format", "json")
        assert status in (None, result.returncode), f"{words}: {result.stdout}{result.stderr}"
        return json.loads(result.stdout)

    def start_move(self, image: str, pool: str, *options: str) -> str:
        return str(self.poolshift("move", image, "--to", pool, "--detach", *options)["id"])

    def wait(self, move: str) -> Any:
        job = self.poolshift("wait", move, "--timeout", "150s", status=None)
        assert job.get("state") in AT_REST, job
        return job

    def identity(self, name: str = "admin") -> Path:
        return self.dir / "identities" / name

    def enrol(self, name: str, role: str) -> Path:
        token = self.run("poolshift", "token", name, "--role", role)
        self.run("poolshift", "join", "-", "--into", self.identity(name), stdin=token)
        return self.identity(name)

    def rejoin(self, member: str) -> None:
        self.control("kill", member)
        shutil.rmtree(self.identity(member))
        self.control("start", member)

    def post(self, url: str, body: str, **headers: str) -> tuple[int, Any, Any]:
        return request(self.identity(), "POST", url, body, **headers)

    def members(self) -> dict[str, Any]:
        return {member["name"]: member for member in self.poolshift("fleet", "status")["members"]}

    def await_fleet(self) -> None:
        until(lambda: len([one for one in self.members().values() if one["online"]]) == 5, "all five members")

    def log(self, name: str) -> str:
        return (self.dir / "log" / f"{name}.log").read_text(errors="replace")

    def leader(self) -> str:
        return str(self.poolshift("fleet", "status")["leader"])

    def url(self, name: str) -> str:
        return str(self.members()[name]["url"])

    def findings(self, *words: Any) -> dict[str, Any]:
        report = self.poolshift("verify", *words, status=None)
        return {finding["code"]: finding for finding in report["findings"]}
