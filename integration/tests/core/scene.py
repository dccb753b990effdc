import re
import secrets

from harness.ceph import MIB
from harness.guest import WRITTEN, Guest, disk_xml

CHECKS = {"data", "snapshots", "names", "live-xml", "persistent-xml", "source-watchers",
          "destination-watchers", "source-unchanged"}
RECONNECT_CHECKS = {"names", "live-xml", "persistent-xml", "old-connection", "new-connection"}
CHECKS_OF = {"move": CHECKS, "reconnect": RECONNECT_CHECKS, "follow": RECONNECT_CHECKS | {"parent", "parent-readers"},
             "prove": {"data"}}


def assert_proved(job):
    assert job["state"] == "complete", job
    assert {check["name"] for check in job["checks"] if check["ok"]} == CHECKS_OF[job.get("work", "move")]


def monitors_in(xml):
    return [":".join(one) for one in re.findall(r"<host name='(.*?)' port='(\d+)'", xml)]


def failed_checks(job):
    return {check["name"] for check in job["checks"] if not check["ok"]}


def gaps(report):
    return {gap["name"]: gap["detail"] for gap in report["unchecked"]}


def warns_of_stop(notes, guest):
    return any(f"{guest.name} stopped" in note for note in notes)


def fast(image):
    return image.replace("volumes.hdd/", "volumes/")


def fenced(image, move):
    return f"{image.rpartition('/')[0]}/poolshift-{move}-source"


class Scene:
    """A writing guest whose one volume goes back and forth between the two pools."""
    in_place = False  # for the next move, which then changes only the data pool
    reconnects = False  # for the next move, which then changes only the monitors

    def __init__(self, lab, ceph):
        self.lab, self.ceph, self.reusable = lab, ceph, True
        self.name = "volume-" + secrets.token_hex(3)
        self.pool, self.other = "volumes.hdd", "volumes"
        ceph.create(self.image, WRITTEN + 48 * MIB)
        ceph.fill(self.image, WRITTEN, 8 * MIB)
        self.guest = Guest(lab, "guest-" + self.name, disk_xml(lab, self.image)).define().start()
        self.remember()

    @property
    def image(self):
        return f"{self.pool}/{self.name}"

    @property
    def destination(self):
        return f"{self.other}/{self.name}"

    def remember(self):
        """Call after changing the volume."""
        self.expected = self.ceph.describe(self.image, start=WRITTEN)
        self.expected["snapshots"] = [one for one in self.expected["snapshots"]
                                      if not one[0].startswith("poolshift-")]

    def start(self, *options):
        # These tests are about faults. A busy machine must not add its own by overrunning the pause.
        # It is longer than any wait, so a test that needs the watchdog fails every time unless it sets its own.
        pause = () if "--max-pause" in options else ("--max-pause", "10m")
        if self.reconnects:
            return self.reconnect(*pause, *options)
        to = self.other
        if self.in_place:
            self.data_pool = self.ceph.data_pool(self.image)
            to, options = self.pool, (*options, "--data-pool", self.pool if self.data_pool == to else to)
        self.move = self.lab.start_move(self.image, to, *pause, *options)
        return self.move

    def reconnect(self, *options):
        """Adds the monitor's second address to the disk, or takes it away."""
        host, port = self.lab.env["LAB_MON"].split(":")
        both = [f"{host}:{port}", f"{host}:{int(port) + 1}"]
        self.monitors = both[:1] if monitors_in(self.guest.xml(persistent=True)) == both else both
        self.watchers = set(self.ceph.watchers(self.image))
        batch = self.lab.poolshift("reconnect", "--domain", self.guest.name, "--monitors", ",".join(self.monitors),
                                   "--detach", *options)
        [entry] = self.lab.poolshift("show", batch["id"])["entries"]
        assert entry["move"], entry
        self.move = entry["move"]
        return self.move

    def check_reconnected(self, job):
        if job["state"] == "complete":
            assert_proved(job)
            assert not self.watchers & set(self.ceph.watchers(self.image))
            assert monitors_in(self.guest.xml()) == monitors_in(self.guest.xml(persistent=True)) == self.monitors
        self.reconnects = False

    def undo(self):
        self.move = self.lab.poolshift("undo", self.move, "--max-pause", "10m", "--detach")["id"]

    def staging(self):
        return f"{self.other}/poolshift-{self.move}-staging"

    def fenced(self):
        return fenced(self.image, self.move)

    def allow_save(self):
        """For a move whose guest libvirt is wrong about."""
        job = self.lab.wait(self.move)
        assert (job["state"], job["error"]["code"]) == ("needs-attention", "libvirt-wrong"), job
        self.lab.poolshift("retry", self.move, "--detach")

    def finish(self, state="complete", running=True):
        """Waits for the move, and checks that nothing was lost or left behind."""
        job = self.lab.wait(self.move)
        assert job["state"] in state.split(), job
        if self.reconnects:
            self.check_reconnected(job)
        elif job["state"] == "complete":
            assert_proved(job)
            assert self.ceph.trash(self.pool, f"{self.name}.poolshift-{self.move}-source")
            if not self.in_place:
                self.pool, self.other = self.other, self.pool
        if self.in_place:
            assert (self.ceph.data_pool(self.image) != self.data_pool) == (job["state"] == "complete")
            self.in_place = False
        assert not self.ceph.exists(self.destination) and not self.ceph.has_tombstone(self.destination)
        assert self.ceph.leftovers(self.move) == []
        if not running:
            assert self.guest.state() == "stopped"
            self.guest.start()
        self.guest.check_on(self.ceph, self.image)
        assert self.ceph.describe(self.image, start=WRITTEN) == self.expected
        return job
