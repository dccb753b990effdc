"""Extends Cinder's volume manager.

The manager takes over a retype or a migration between Ceph pools, at the calls that Cinder's scheduler makes.
A call only starts the move. `cinder_turns` finishes it, in whichever process serves the back end by then.
"""
from typing import Any, Optional

from cinder import quota
from cinder.volume import manager, volume_types

from . import cinder_records as records
from .cinder_backend import PoolshiftDriver
from .cinder_requests import Request, batch_move_of
from .cinder_turns import Turns
from .client import Json, Refused, Unavailable
from .hand_over import details_of, is_ceph, refusal
from .options import settings


class PoolshiftManager(manager.VolumeManager):
    moves_with_poolshift = True
    _turns: Optional[Turns] = None

    def init_host_with_rpc(self) -> None:
        super().init_host_with_rpc()
        if isinstance(self.driver, PoolshiftDriver) and not self._turns:
            self._turns = Turns(self.driver)
            self.driver.hand_overs.watch(self._turns.look, f"cinder:{self.host}", self.driver.announcement)

    def retype(self, context: Any, volume: Any, new_type_id: str, host: Json, migration_policy: str = "never",
               reservations: Any = None, old_reservations: Any = None) -> None:
        reserved = [*(reservations or []), *(old_reservations or [])]
        if isinstance(self.driver, PoolshiftDriver):
            volume.refresh()
            if volume.status != "retyping":
                # The retype was called off as lost while this call was on its way.
                quota.QUOTAS.rollback(context, reserved, project_id=volume.project_id)
                return
            if self._awaits_a_type(volume) or \
                    (migration_policy != "never" and self._takes_retype(context, volume, new_type_id, host)):
                self._start(Request(self.driver, context, volume, host, new_type_id, reserved))
                return
        super().retype(context, volume, new_type_id, host, migration_policy, reservations, old_reservations)

    def _awaits_a_type(self, volume: Any) -> bool:
        """A batch would override any other type. A retype that needs no move does not wait for a coordinator."""
        try:
            self.driver.hand_overs.call("GET", "/v1/leader")
            job = self.driver.hand_overs.moving(f"{self.driver.pool}/{volume.name}")
        except (Refused, Unavailable):
            return False
        return bool(job and details_of(job).get("type"))

    def _takes_retype(self, context: Any, volume: Any, kind: str, host: Json) -> bool:
        if batch_move_of(context):
            return True
        if volume_types.volume_types_encryption_changed(context.elevated(), volume.volume_type_id, kind):
            return is_ceph(host) and bool(volume.volume_attachment or not settings().allow_reencryption)
        stays = records.serves(self.driver, records.backend(host))
        # Cinder copies an encrypted volume even within its back end.
        return is_ceph(host) and bool(volume.encryption_key_id or not stays)

    def migrate_volume(self, ctxt: Any, volume: Any, host: Json, force_host_copy: bool = False,
                       new_type_id: Optional[str] = None, **options: Any) -> None:
        if isinstance(self.driver, PoolshiftDriver) and is_ceph(host):
            if not new_type_id:
                # force_host_copy is no exception: it only rules out the back end's own copy, which no move uses.
                volume.refresh()
                if volume.migration_status == "starting":
                    self._start(Request(self.driver, ctxt, volume, host, None, []))
                return
            # Cinder's own retype gets here if the driver fails to give the volume the type on its present back end.
            if volume.volume_attachment:
                with records.refusing(ctxt, volume, {}):
                    raise refusal("openstack", "Cinder could not retype it in place, and would have Nova copy it",
                                  "See the driver's error above.")
        super().migrate_volume(ctxt, volume, host, force_host_copy, new_type_id, **options)

    def _start(self, request: Request) -> None:
        try:
            with records.lock(request.volume.id), records.refusing(request.context, request.volume, request.details):
                request.start()
        except (Refused, Unavailable):
            pass
