"""What the tests on OpenStack share."""

from harness.ceph import MIB
from harness.lab import ROOT, until
from harness.manual import Page, scripts

PURGING = "[backend_defaults]\nenable_deferred_deletion = true\ndeferred_deletion_purge_interval = 1"


def last_move(lab):
    return lab.poolshift("list")["moves"][0]


def filled(cloud, kind="slow", **fields):
    volume = cloud.create(size=1, volume_type=kind, **fields)
    cloud.ceph.fill(cloud.image(volume), 0, MIB)
    return volume


def ends_as(cloud, volume, kind, server=None):
    """Nothing of the retype is left, and every record agrees."""
    assert cloud.settled(volume)["volume_type"] == kind
    until(lambda: not cloud.hand_overs(), "the hand-over to close", 150, 1)
    until(lambda: not [one for one in cloud.volumes() if one["migration_status"] not in (None, "success", "error")],
          "any temporary volume to go", slowest=1)
    assert cloud.ceph.exists(cloud.image(volume)) and cloud.miscounted() == {}
    if server:
        server.check()


def is_refused(cloud, volume, kind, code):
    """By an ordinary retype, with a message, and with nothing changed."""
    def state():
        now = cloud.volume(volume)
        return ([now[key] for key in ("status", "volume_type", "os-vol-host-attr:host", "multiattach")],
                cloud.lab.poolshift("list"), len(cloud.volumes()))
    before, told = state(), len(cloud.messages(volume))
    cloud.retype(volume, kind)
    until(lambda: len(cloud.messages(volume)) > told, "the message", slowest=1)
    cloud.settled(volume)
    assert cloud.messages(volume)[0] == code and state() == before and cloud.miscounted() == {}


def await_hold(lab, batch, code):
    until(lambda: {one.get("waiting", {}).get("code") for one in lab.poolshift("list")["moves"]
                   if one.get("batch") == batch} == {code}, "the copies to be ready", slowest=1)


def task(cloud, title, volume, **words):
    """A section of docs/openstack.md."""
    return Page(cloud.lab, "docs/openstack.md", {"81cf7a52-0c0b-4b0e-9d57-0d6c1c1f2a10": volume, **words}, title=title,
                through=cloud.as_admin())


def follow(cloud, page, title, **values):
    """Runs the commands under a heading of the manual, with the lab's hosts and files."""
    script = "".join(scripts(f"docs/{page}", title))
    for name in ("a", "b"):
        script = script.replace(f"qemu+ssh://compute-{name}/system", f"'{cloud.lab.env[f'LAB_HOST_{name.upper()}']}'")
    assert script
    manage = f"""nova-manage() {{ {ROOT}/integration/lab.d/openstack-service nova-manage \
                     --config-file {cloud.lab.dir}/openstack/etc/nova.conf "$@"; }}\n"""
    return cloud.command(*(f"{name}={value}" for name, value in values.items()), "timeout", 180, "bash", "-ec",
                         manage + script)
