# The agent's logic, which the simulation runs too.
add_library(poolshift_agent_core STATIC
  host/agent.cpp
  host/cutover/advance.cpp
  host/cutover/block_copy.cpp
  host/cutover/cutover.cpp
  host/cutover/cutovers.cpp
  host/cutover/disk.cpp
  host/cutover/ender.cpp
  host/cutover/ending.cpp
  host/cutover/forward.cpp
  host/cutover/guest.cpp
  host/cutover/overlay.cpp
  host/guard_keeper.cpp
  host/levelled_folder.cpp
  host/qemu_process.cpp
  host/records.cpp
  host/starts.cpp
  host/state_folder.cpp)
target_include_directories(poolshift_agent_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(poolshift_agent_core PUBLIC poolshift_model)

add_library(poolshift_guard_socket STATIC host/guard_socket.cpp)
target_include_directories(poolshift_guard_socket PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(poolshift_guard_socket PUBLIC poolshift_model)

add_library(poolshift_agent_service STATIC host/hook.cpp host/lost_guests.cpp host/resumer.cpp
  host/service.cpp)
target_link_libraries(poolshift_agent_service
  PUBLIC poolshift_agent_core
  PRIVATE poolshift_ceph poolshift_program poolshift_guard_socket poolshift_libvirt)

add_executable(poolshift-agent host/main.cpp)
target_link_libraries(poolshift-agent PRIVATE poolshift_agent_service)

add_executable(poolshift-guard guard/main.cpp)
target_link_libraries(poolshift-guard PRIVATE poolshift_guard_socket poolshift_xml)
