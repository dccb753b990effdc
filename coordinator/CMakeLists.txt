# The simulations run this library too.
add_folders(poolshift_coordinator_core
  records journal fleet audit purge move/plan move/decide move/decide/methods move/act move/recover batch)
target_link_libraries(poolshift_coordinator_core
  PUBLIC poolshift_config poolshift_cutover poolshift_http
  PRIVATE ICU::i18n)

add_folders(poolshift_coordinator_service server server/api)
target_link_libraries(poolshift_coordinator_service
  PUBLIC poolshift_coordinator_core
  PRIVATE poolshift_ceph poolshift_program prometheus-cpp::core)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS server/alerts.yml)
file(READ server/alerts.yml alerts)
file(CONFIGURE OUTPUT alerts.inc CONTENT "R\"yaml(@alerts@)yaml\"\n" @ONLY)
target_include_directories(poolshift_coordinator_service PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(poolshift-coordinator server/main.cpp)
target_link_libraries(poolshift-coordinator PRIVATE poolshift_coordinator_service)

# These parts of the CLI do no I/O, so the unit tests can link them.
add_folders(poolshift_cli_core cli/input cli/openstack/checks)
target_link_libraries(poolshift_cli_core PUBLIC poolshift_coordinator_core)

add_folders(poolshift_cli_commands cli cli/direct cli/openstack)
target_link_libraries(poolshift_cli_commands
  PUBLIC poolshift_cli_core poolshift_ceph poolshift_libvirt poolshift_program)

add_library(poolshift_cli OBJECT cli/main.cpp)
target_link_libraries(poolshift_cli PUBLIC poolshift_cli_commands)
add_executable(poolshift)
target_link_libraries(poolshift PRIVATE poolshift_cli)
configure_file(cli/openstack/poolshift-openstack-api ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/poolshift-openstack-api COPYONLY)
