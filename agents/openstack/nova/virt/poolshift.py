"""Nova loads compute drivers only from nova.virt."""
from poolshift_openstack.nova_driver import PoolshiftDriver

__all__ = ["PoolshiftDriver"]
