# The simulation runs this library too.
add_folders(poolshift_agent_core host host/cutover)
target_link_libraries(poolshift_agent_core PUBLIC poolshift_cutover)
compile_apart(host/cutover/ending.cpp)

add_folders(poolshift_guard_socket guard)
target_link_libraries(poolshift_guard_socket PUBLIC poolshift_model)

add_folders(poolshift_agent_service host/daemon)
target_link_libraries(poolshift_agent_service
  PUBLIC poolshift_agent_core
  PRIVATE poolshift_ceph poolshift_program poolshift_guard_socket poolshift_libvirt)

add_executable(poolshift-agent host/daemon/main.cpp)
target_link_libraries(poolshift-agent PRIVATE poolshift_agent_service)

add_library(poolshift_guard OBJECT guard/main.cpp)
target_link_libraries(poolshift_guard PUBLIC poolshift_guard_socket poolshift_xml)
add_executable(poolshift-guard)
target_link_libraries(poolshift-guard PRIVATE poolshift_guard)
