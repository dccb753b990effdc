"""Active/active cinder-volume. This comes last, since Cinder's volumes stay in a cluster."""
import pytest

from harness.failpoints import armed
from harness.lab import until
from retypes import ends_as, filled

pytestmark = pytest.mark.soak


def test_either_member_of_a_cluster_finishes_what_the_other_began(lab, cloud, server):
    members = ["cinder-volume", "cinder-volume-2"]
    old = cloud.make_type("slow")["name"]
    volumes = [filled(cloud, old) for _ in range(4)]
    (lab.dir / "openstack/etc/cinder-volume.extra").write_text("[DEFAULT]\ncluster = both\n")
    cloud.restart(*members)
    until(lambda: {"both@fast#fast", "both@slow#slow"} == {
        one["name"] for one in cloud.call("volumev3", "/scheduler-stats/get_pools")["pools"]}, "the cluster", 120, 1)
    report = cloud.poolshift("retype", "--from-type", old, "--type", "fast")
    assert {one["volume"] for one in report["volumes"] if one["state"] == "complete"} == set(volumes)

    for first, second in (members, members[::-1]):
        lab.control("kill", second)
        with armed(lab, "coordinator", "before-trash-source") as point:
            kind = cloud.retype(server.volumes[1])
            point.reached()
            lab.control("kill", first)
            cloud.restart(second)
        ends_as(cloud, server.volumes[1], kind, server)
    server.reboot_hard().check()
    assert cloud.poolshift("verify")["findings"] == []
