# The logic of moves, batches, upgrades and audits, which the simulations run too.
add_library(poolshift_coordinator_core STATIC
  api/codecs.cpp
  audit/auditor.cpp
  audit/catalog.cpp
  audit/deletion.cpp
  audit/disk_findings.cpp
  audit/findings.cpp
  batch/blockers.cpp
  batch/dependents.cpp
  batch/estimate.cpp
  batch/orders.cpp
  batch/planner.cpp
  batch/scheduler.cpp
  batch/selection.cpp
  batch/summary.cpp
  fleet/enrolment.cpp
  fleet/heartbeats.cpp
  fleet/levels.cpp
  fleet/returns.cpp
  fleet/rollout.cpp
  fleet/sightings.cpp
  journal/backup.cpp
  journal/batches.cpp
  journal/fleet.cpp
  journal/formats.cpp
  journal/hand_overs.cpp
  journal/history.cpp
  journal/hosts.cpp
  journal/journal.cpp
  journal/migration.cpp
  journal/moves.cpp
  journal/notices.cpp
  journal/retired.cpp
  journal/stored.cpp
  journal/write_jobs.cpp
  journal/writer.cpp
  move/absence.cpp
  move/actions.cpp
  move/candidates.cpp
  move/choice.cpp
  move/claims.cpp
  move/cutover_actions.cpp
  move/decide.cpp
  move/decide_catch_up.cpp
  move/decide_copy.cpp
  move/decide_cutover.cpp
  move/decide_ending.cpp
  move/decide_proof.cpp
  move/decide_restored.cpp
  move/decider.cpp
  move/guard_list.cpp
  move/methods/mirror.cpp
  move/methods/offline.cpp
  move/methods/precopy.cpp
  move/methods/shared.cpp
  move/monitor_names.cpp
  move/mover.cpp
  move/owners.cpp
  move/parents.cpp
  move/placeholder.cpp
  move/placement.cpp
  move/planner.cpp
  move/pool_settings.cpp
  move/recover.cpp
  move/request.cpp
  move/room.cpp
  move/undo.cpp
  move/undo_actions.cpp
  records/batch_record.cpp
  records/gaps.cpp
  records/move_filter.cpp
  records/move_record.cpp
  records/retired.cpp
  records/window.cpp
  server/dispatcher.cpp
  server/purge.cpp
  server/reused_names.cpp
  server/workflows.cpp)
target_include_directories(poolshift_coordinator_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(poolshift_coordinator_core PUBLIC poolshift_config poolshift_trust PRIVATE ICU::i18n)

add_library(poolshift_coordinator_service STATIC
  api/api.cpp
  api/fleet.cpp
  api/hand_overs.cpp
  api/jobs.cpp
  api/trust.cpp
  fleet/doctor.cpp
  fleet/members.cpp
  fleet/upgrader.cpp
  server/audits.cpp
  server/ceph_access.cpp
  server/deletion_check.cpp
  server/host_watch.cpp
  server/housekeeper.cpp
  server/intake.cpp
  server/metrics.cpp
  server/service.cpp
  server/webhook.cpp
  server/spare_connections.cpp
  server/workers.cpp)
target_link_libraries(poolshift_coordinator_service
  PUBLIC poolshift_coordinator_core
  PRIVATE poolshift_ceph poolshift_program prometheus-cpp::core)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS server/alerts.yml)
file(READ server/alerts.yml alerts)
file(CONFIGURE OUTPUT alerts.inc CONTENT "R\"yaml(@alerts@)yaml\"\n" @ONLY)
target_include_directories(poolshift_coordinator_service PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(poolshift-coordinator server/main.cpp)
target_link_libraries(poolshift-coordinator PRIVATE poolshift_coordinator_service)

# What the CLI does without any I/O.
add_library(poolshift_cli_core STATIC cli/csv.cpp cli/lists.cpp cli/openstack/compare.cpp
  cli/openstack/obstacles.cpp)
target_link_libraries(poolshift_cli_core PUBLIC poolshift_coordinator_core)

add_library(poolshift_cli OBJECT
  cli/audits.cpp
  cli/describe.cpp
  cli/direct.cpp
  cli/fleet.cpp
  cli/follow.cpp
  cli/history.cpp
  cli/jobs.cpp
  cli/main.cpp
  cli/moves.cpp
  cli/openstack/api.cpp
  cli/openstack/cloud.cpp
  cli/openstack/ephemeral.cpp
  cli/openstack/retype.cpp
  cli/progress.cpp
  cli/retiring.cpp
  cli/session.cpp
  cli/state.cpp
  cli/table.cpp
  cli/trust.cpp
  cli/upgrades.cpp)
target_link_libraries(poolshift_cli PUBLIC poolshift_cli_core poolshift_ceph poolshift_libvirt poolshift_program)
add_executable(poolshift)
target_link_libraries(poolshift PRIVATE poolshift_cli)
configure_file(cli/openstack/poolshift-openstack-api ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/poolshift-openstack-api COPYONLY)
