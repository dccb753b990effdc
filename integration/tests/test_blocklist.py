"""That poolshift's blocklist entries go once their process is known to be dead, and no sooner."""
import pytest

from harness.failpoints import armed
from harness.guest import disk_xml
from harness.lab import until
from scene import assert_proved
from situations import SITUATIONS, break_status_file, survives


def test_an_agent_blocklists_its_dead_predecessor_only_briefly(lab, ceph, scene):
    before = set(ceph.command("osd dump")["blocklist"])
    survives(lab, scene, "agent", SITUATIONS["plain"], "after-fence", "kill")
    assert set(ceph.command("osd dump")["blocklist"]) - before and not ceph.lasting_blocklistings() - before


@pytest.mark.soak
def test_the_entries_of_a_dead_coordinator_and_a_dead_qemu_go_and_those_of_a_stalled_one_stay(lab, ceph, guests, image):
    stalled = guests(disk_xml(lab, image)).define().start()
    [living] = ceph.watchers(image)
    with armed(lab, "agent", "before-copy-rest") as point:
        first = lab.start_move(image, "volumes")
        point.reached()
        with stalled.stalled():
            lab.poolshift("recover", first)
    assert "virsh destroy" in lab.poolshift("cancel", first, status=1)["error"]["remedy"]
    before = ceph.lasting_blocklistings()
    assert living in before

    with armed(lab, "coordinator", "after-copy-head") as point:
        move = lab.start_move(ceph.create(image + "-2"), "volumes")
        with lab.killed(point.reached()):
            assert_proved(lab.wait(move))
            assert ceph.lasting_blocklistings() - before

    # At the first of these, QEMU has opened the overlay and the agent has not noted that.
    for moment, connections in (("after-restore-definition", 3), ("before-check-copy", 4)):
        other = ceph.create(f"{image}-{connections}")
        dead = guests(disk_xml(lab, other)).define().start()
        earlier = ceph.lasting_blocklistings()
        with armed(lab, "agent", moment) as point:
            move = lab.start_move(other, "volumes")
            point.reached()
            with dead.host_down():
                point.release()
                if moment == "before-check-copy":
                    # libvirt then never notices the death.
                    break_status_file(dead)
                lab.poolshift("recover", move)
                # The claim goes with it.
                lab.poolshift("cancel", move)
                assert len(ceph.lasting_blocklistings() - earlier) >= connections
    until(lambda: ceph.lasting_blocklistings() <= before, "the entries to be removed", 540, slowest=2)
    assert ceph.blocklisted(living) and dead.pid()
    stalled.domain().destroy()
    assert lab.poolshift("retry", first, status=None)["state"] == "failed" and ceph.leftovers(first) == []
