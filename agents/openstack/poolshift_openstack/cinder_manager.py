"""volume_manager = poolshift_openstack.cinder_manager.PoolshiftManager"""
from .releases import choose

PoolshiftManager = choose("cinder", "cinder_retypes:PoolshiftManager", "cinder_stock:StockManager")
