"""Serves a release of Cinder that the drivers do not fit. It starts whatever Cinder has changed."""
import importlib
from typing import Any

from cinder import exception
from cinder.volume import manager
from cinder.volume.drivers import rbd
from oslo_log import log

from .hand_over import FENCED, announce_misfit, is_ceph
from .releases import misfit

LOG = log.getLogger(__name__)


class StockDriver(rbd.RBDDriver):
    """Keeps only what protects the data of earlier moves."""

    def delete_snapshot(self, snapshot: Any) -> None:
        """The stock driver would take the snapshot for deleted, if its image has moved and Cinder does not know yet."""
        snapshot.volume.refresh()
        if snapshot.volume.migration_status == "migrating":
            raise exception.SnapshotIsBusy(snapshot_name=snapshot.name)
        super().delete_snapshot(snapshot)

    def _trash_purge(self) -> None:
        """Leaves retired sources to `poolshift purge`, which first looks whether one is the last copy."""
        with rbd.RADOSClient(self) as client:
            for image in list(self.RBDProxy().trash_list(client.ioctx)):
                try:
                    if FENCED not in image["name"]:
                        self.RBDProxy().trash_remove(client.ioctx, image["id"])
                except self.rbd.PermissionError:
                    LOG.debug("The deferment of %s has not ended", image["name"])
                except self.rbd.Error as error:
                    LOG.warning("Cannot purge %s from the trash: %s", image["name"], error)


class StockManager(manager.VolumeManager):
    def init_host_with_rpc(self, *arguments: Any, **options: Any) -> None:
        super().init_host_with_rpc(*arguments, **options)
        if isinstance(self.driver, StockDriver):
            announce_misfit(f"cinder:{self.host}", misfit("cinder"))

    def migrate_volume(self, ctxt: Any, volume: Any, host: Any, *arguments: Any, **options: Any) -> Any:
        """Whoever retypes here expects a proved move. A retype to another back end calls this method too."""
        if not isinstance(self.driver, StockDriver) or not is_ceph(host):
            return super().migrate_volume(ctxt, volume, host, *arguments, **options)
        try:
            importlib.import_module(f"{__package__}.cinder_records").tell_user(ctxt, volume, "stock-driver")
        except Exception as error:
            LOG.warning("Cannot leave a message for the user of volume %s: %s", volume.id, error)
        volume.migration_status = "error"
        if volume.status == "maintenance":
            volume.status = "available"
        volume.save()
        raise exception.VolumeMigrationFailed(reason=misfit("cinder"))
