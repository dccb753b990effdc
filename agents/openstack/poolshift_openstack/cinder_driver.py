"""volume_driver = poolshift_openstack.cinder_driver.PoolshiftDriver"""
from .releases import choose

PoolshiftDriver = choose("cinder", "cinder_backend:PoolshiftDriver", "cinder_stock:StockDriver")
