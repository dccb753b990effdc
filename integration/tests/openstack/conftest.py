"""Tests on the lab's OpenStack. The audit's come first, since they run on OpenStack's own drivers."""
import pytest

from harness.openstack import Cloud
from harness.server import Server


@pytest.fixture(scope="session")
def cloud(lab, ceph):
    return Cloud(lab, ceph, "poolshift")


@pytest.fixture(scope="module")
def server(cloud):
    made = Server(cloud).alive()
    yield made
    made.remove()
    for volume in made.volumes:
        cloud.await_state("volumev3", "volume", volume, "available")
        cloud.delete("volume", volume)
