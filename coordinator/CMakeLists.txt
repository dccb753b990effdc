# The logic of moves and audits, which the simulation runs too.
add_library(poolshift_coordinator_core STATIC
  api_codecs.cpp
  audit/auditor.cpp
  audit/catalog.cpp
  audit/disk_findings.cpp
  audit/findings.cpp
  journal.cpp
  journal_codecs.cpp
  move/actions.cpp
  move/decide.cpp
  move/decide_catch_up.cpp
  move/decide_copy.cpp
  move/decide_cutover.cpp
  move/decide_ending.cpp
  move/decide_proof.cpp
  move/guard_list.cpp
  move/mover.cpp
  move/placement.cpp
  move/planner.cpp
  move/record.cpp
  move/turn.cpp
  retirement.cpp)
target_include_directories(poolshift_coordinator_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(poolshift_coordinator_core PUBLIC poolshift_model)

add_library(poolshift_coordinator_service STATIC api.cpp leader.cpp members.cpp service.cpp)
target_link_libraries(poolshift_coordinator_service
  PUBLIC poolshift_coordinator_core
  PRIVATE poolshift_ceph poolshift_config poolshift_http)

add_executable(poolshift-coordinator main.cpp)
target_link_libraries(poolshift-coordinator PRIVATE poolshift_coordinator_service)

add_executable(poolshift
  cli/audits.cpp
  cli/direct.cpp
  cli/fleet.cpp
  cli/main.cpp
  cli/moves.cpp
  cli/progress.cpp
  cli/session.cpp
  cli/table.cpp)
target_link_libraries(poolshift PRIVATE
  poolshift_coordinator_core poolshift_ceph poolshift_config poolshift_http poolshift_libvirt
  CLI11::CLI11)
