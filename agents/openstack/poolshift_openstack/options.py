"""Defines the [poolshift] section of nova.conf and cinder.conf."""
from typing import Any

from oslo_config import cfg, types

OPTIONS = [
    cfg.ListOpt("coordinators", item_type=types.URI(schemes=["https"]), default=[],
                help="The coordinators' URLs."),
    cfg.StrOpt("identity", default="/var/lib/poolshift-openstack/identity",
               help="The folder that `poolshift join` filled from a token of the role workflow. "
                    "If the service can write to it, the certificate is renewed."),
    cfg.IntOpt("max_pause_ms", default=1000, min=1, help="The longest suspension of a guest."),
    cfg.IntOpt("bandwidth", default=0, min=0, help="Bytes a second for each move, or 0 for no limit."),
    cfg.IntOpt("reconcile_interval", default=10, min=1,
               help="Seconds between looks for hand-overs that need this service."),
    cfg.IntOpt("lost_after", default=300, min=5,
               help="Seconds after which a retype that has no move is called off."),
    cfg.BoolOpt("allow_reencryption", default=False,
                help="For Cinder: leave a detached volume's retype to Cinder's own, unverified copy if it changes the "
                     "encryption, instead of refusing it."),
    cfg.ListOpt("ephemeral_pools", default=[],
                help="For Nova: the pools in which to look for a server's ephemeral disks, besides images_rbd_pool. "
                     "One in another cluster is written CLUSTER::POOL, and needs a section [poolshift_CLUSTER]."),
    cfg.StrOpt("cluster", default="",
               help="For Nova: the cluster of images_rbd_ceph_conf, as poolshift.toml names it."),
]
CLUSTER_OPTIONS = [
    cfg.StrOpt("rbd_ceph_conf", help="The cluster's ceph.conf."),
    cfg.StrOpt("rbd_user", help="Nova's Ceph user there."),
    cfg.StrOpt("rbd_secret_uuid", help="The libvirt secret that holds that user's key."),
]

BACKEND_OPTIONS = [
    cfg.StrOpt("poolshift_cluster", default="ceph", help="This back end's cluster, as poolshift.toml names it."),
]

cfg.CONF.register_opts(OPTIONS, group="poolshift")


def settings() -> Any:
    return cfg.CONF.poolshift


def settings_of_cluster(name: str) -> Any:
    cfg.CONF.register_opts(CLUSTER_OPTIONS, group=f"poolshift_{name}")
    return cfg.CONF[f"poolshift_{name}"]


def list_opts() -> list[tuple[str, list[Any]]]:
    return [("poolshift", OPTIONS), ("backend_defaults", BACKEND_OPTIONS)]
