"""compute_driver = poolshift.PoolshiftDriver. `nova_alias` gives this module the name nova.virt.poolshift."""
from poolshift_openstack.releases import choose

PoolshiftDriver = choose("nova", "nova_driver:PoolshiftDriver", "nova_stock:StockDriver")
