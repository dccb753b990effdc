#pragma once

// These are all the error codes. Users' programs act on the names, so released names never change.

#include <string_view>

namespace poolshift {

struct Code {
    std::string_view name{};
    /// Where the remedy depends on the case, whoever raises the error gives it instead.
    std::string_view remedy{};

    friend bool operator==(std::string_view name, Code code) { return name == code.name; }
};

namespace code {

// Any request can fail with these.
constexpr Code bad_request{"bad-request"};
constexpr Code bad_config{"bad-config"};
constexpr Code bad_record{"bad-record"};
constexpr Code bad_backup{"bad-backup", "Nothing was changed. Use another backup."};
constexpr Code bad_xml{"bad-xml"};
constexpr Code too_large{"too-large"};
constexpr Code too_many{"too-many", "Split it, with --match."};
constexpr Code not_found{"not-found"};
constexpr Code conflict{"conflict"};
constexpr Code busy{"busy"};
constexpr Code forbidden{"forbidden"};
constexpr Code untrusted{"untrusted"};
constexpr Code no_authority{"no-authority",
                            "Issue the certificate there, and replace the identity's files."};
constexpr Code no_authority_key{
    "no-authority-key",
    "Start a coordinator that has it, or run `poolshift state restore` on one. If it is lost for "
    "good, stop every coordinator, and run `poolshift init --new-authority`."};
constexpr Code internal{"internal", "See the daemon's log."};
constexpr Code interrupted{"interrupted"};
constexpr Code cancelled{"cancelled"};

// Reaching Ceph, libvirt, a file or another member can fail with these.
constexpr Code unreachable{"unreachable"};
constexpr Code host_unreachable{"host-unreachable"};
constexpr Code no_coordinator{
    "no-coordinator", "Start poolshift-coordinator, or correct `coordinators` in poolshift.toml."};
constexpr Code not_leader{"not-leader"};
constexpr Code stale_epoch{"stale-epoch", "Ask the leader."};
constexpr Code cannot_listen{"cannot-listen", "Stop what uses that port, or change `listen`."};
constexpr Code ceph_error{"ceph-error"};
constexpr Code libvirt_error{"libvirt-error"};
constexpr Code file_error{"file-error"};
constexpr Code no_space{"no-space"};
constexpr Code no_access{"no-access"};
constexpr Code unhealthy{"unhealthy"};

// A change of level or an upgrade can fail with these.
constexpr Code unsupported_level{"unsupported-level"};
constexpr Code cannot_change_level{"cannot-change-level"};
constexpr Code needs_level_3{"needs-level-3",
                             "Upgrade every member, and run `poolshift upgrade finalize`."};
constexpr Code no_upgrade_command{
    "no-upgrade-command", "Add it under [coordinator] on every coordinator, and reload them."};
constexpr Code upgrade_failed{"upgrade-failed"};

// A move is refused for what it asks.
constexpr Code no_such_image{"no-such-image"};
constexpr Code no_such_pool{"no-such-pool", "See `ceph osd pool ls` and `rbd namespace ls POOL`."};
constexpr Code no_such_domain{"no-such-domain",
                              "See `virsh list --all` and `virsh domblklist` on its host."};
constexpr Code ambiguous_domain{"ambiguous-domain", "Give the UUID of the one that you mean."};
constexpr Code unknown_cluster{"unknown-cluster"};
constexpr Code unknown_type{"unknown-type"};
constexpr Code same_place{"same-place"};
constexpr Code cannot_undo{"cannot-undo"};
constexpr Code plan_changed{
    "plan-changed", "Make a new plan, or take it as it is now with a `retry` of its batch."};
constexpr Code name_taken{"name-taken"};
constexpr Code size_differs{"size-differs", "A move does not resize. Resize before or after it."};
constexpr Code erasure_coded{"erasure-coded"};
constexpr Code default_data_pool{"default-data-pool"};
constexpr Code unfit_method{"method", "Leave out --method."};
constexpr Code pause_too_short{"pause-too-short"};
constexpr Code in_namespace{"namespace",
                            "Choose a destination without a namespace, or detach the disk."};

// A move is refused for its image.
constexpr Code unreadable_image{"unreadable-image",
                                "`poolshift verify` tells whether a parent of it is gone."};
constexpr Code parent_unavailable{"parent-unavailable", "Give --flatten."};
constexpr Code missing_parent{"missing-parent"};
constexpr Code missing_data_pool{"missing-data-pool", "Run `poolshift verify`."};
constexpr Code image_migrating{"image-migrating",
                               "Finish it with `rbd migration execute` and `commit`, or abort it."};
constexpr Code image_in_group{"image-in-group", "Take it out with `rbd group image remove`."};
constexpr Code image_mirrored{"image-mirrored", "Run `rbd mirror image disable`."};
constexpr Code image_journaled{"image-journaled"};
constexpr Code binary_image_meta{
    "binary-image-meta",
    "Remove it with `rbd image-meta remove`, and set it again after the move."};
constexpr Code persistent_cache{"persistent-cache"};
constexpr Code old_format{"old-format"};
constexpr Code image_locked{"image-locked"};
constexpr Code encrypted_clone{"encrypted-clone"};
constexpr Code object_map_wrong{"object-map-wrong"};

// A move is refused, or waits, for a guest.
constexpr Code domain_snapshot{"domain-snapshot",
                               "Remove the domain's snapshots with `virsh snapshot-delete`."};
constexpr Code indirect_disk{"indirect-disk",
                             "Make it a disk of type='network'. Or take it out of the XML, move "
                             "the image, and put it back with the new pool."};
constexpr Code block_job{"block-job", "Let it finish, or end it with `virsh blockjob --abort`."};
constexpr Code backing_chain{"backing-chain", "Merge the chain with `virsh blockcommit`."};
constexpr Code qemu_login{
    "qemu-login",
    "If the key is right, this QEMU was started with a librbd that is too old for it. Upgrade "
    "librbd, and live-migrate or restart the guest once."};
constexpr Code unsupported_disk{
    "unsupported-disk", "Shut the guest off, or save it with `virsh managedsave`, and move again."};
constexpr Code unsafe_release{"unsafe-release"};
constexpr Code several_guests{"several-guests"};
constexpr Code destination_named{"destination-named",
                                 "Correct that XML, or choose another --name."};
constexpr Code guest_migrating{"guest-migrating", "Let its live migration end."};
constexpr Code guest_asleep{"guest-asleep", "Wake it with `virsh dompmwakeup`, or shut it off."};
constexpr Code no_watcher{"no-watcher",
                          "Run `poolshift verify`: the guest may be writing to another image."};
constexpr Code unaccounted_watcher{"unaccounted-watcher",
                                   "Unmap or close it there, or run an agent on that host."};
constexpr Code silent_lock_owner{
    "silent-lock-owner",
    "Check the guest. poolshift takes a lock only if no guest has the image open."};
constexpr Code managed_domain{"managed-domain"};
constexpr Code managed_image{"managed-image"};
constexpr Code nova_domain{"nova-domain"};
constexpr Code cinder_volume{"cinder-volume"};

// The scheduler holds a move.
constexpr Code paused{"paused"};
constexpr Code too_many_failures{"too-many-failures"};
constexpr Code pool_full{
    "pool-full", "Free space there, or raise its quota, `full_percent` or Ceph's nearfull ratio."};
constexpr Code outside_window{"window"};
constexpr Code maintenance{"maintenance"};
constexpr Code other_disks{"other-disks"};
constexpr Code awaits_agreement{"awaits-agreement",
                                "If it stays so, see the logs of cinder-volume and nova-compute."};
constexpr Code parent_first{"parent"};
constexpr Code fleet_limit{"fleet-limit"};
constexpr Code pool_limit{"pool-limit"};
constexpr Code host_limit{"host-limit"};

// Something comes in the way of a move.
constexpr Code changed{"changed"};
constexpr Code data_mismatch{"data-mismatch"};
constexpr Code snapshots_differ{"snapshots-differ", "Move again."};
constexpr Code wrong_place{"wrong-place", "Move again."};
constexpr Code pool_renamed{"pool-renamed"};
constexpr Code source_gone{"source-gone"};
constexpr Code source_in_use{"source-in-use", "Close it there."};
constexpr Code source_full{"source-full",
                           "Raise its quota, free space there with `poolshift purge`, or stop the "
                           "guest. The copy is kept."};
constexpr Code destination_gone{"destination-gone"};
constexpr Code destination_in_use{"destination-in-use", "Close it there."};
constexpr Code destination_renamed{"destination-renamed"};
constexpr Code proof_failed{"proof-failed"};
constexpr Code restored{"restored"};
constexpr Code forgotten{"forgotten"};

// A cutover can fail with these.
constexpr Code over_budget{"over-budget"};
constexpr Code outrun{"outrun"};
constexpr Code stalled{"stalled", "Check libvirtd, the guest's QEMU and `ceph status`."};
constexpr Code cutover_stuck{"cutover-stuck"};
constexpr Code unflushed_cache{"unflushed-cache"};
constexpr Code overlay_time{"overlay-time", "Check `ceph status`, or raise `max_overlay_time`."};
constexpr Code overlay_in_use{"overlay-in-use"};
constexpr Code overlay_written{"overlay-written"};
constexpr Code claim_lost{"claim-lost"};
constexpr Code guest_alive{"guest-alive", "Stop that guest first, or let the move go on."};
constexpr Code guest_lost_by_libvirt{"guest-lost-by-libvirt"};
constexpr Code guest_left_behind{"guest-left-behind", "Detach that disk, or stop the guest."};
constexpr Code libvirt_wrong{"libvirt-wrong"};
constexpr Code agent_contradicted{"agent-contradicted"};
constexpr Code images_diverged{"images-diverged"};

// A retype through OpenStack can fail with these.
constexpr Code openstack{"openstack"};
constexpr Code volume_busy{"volume-busy", "Ask again when it is available or in use."};
constexpr Code server_busy{"server-busy", "Ask again when that has ended."};
constexpr Code awaits_records{"awaits-records",
                              "If it stays so, see the logs of cinder-volume and nova-compute."};
constexpr Code internal_volume{"not-a-users-volume"};
constexpr Code key_changes{"key-changes", "Choose a type with the same encryption."};
constexpr Code unfit_volume{"unfit-volume"};
constexpr Code cloud_config{"cloud-config"};
constexpr Code no_glance_copy{"no-glance-copy"};
constexpr Code unlisted_pool{
    "unlisted-pool",
    "Add it to [poolshift] ephemeral_pools on every host, and restart nova-compute."};
constexpr Code stock_driver{"stock-driver", "Install it as docs/openstack.md says."};

}  // namespace code
}  // namespace poolshift
