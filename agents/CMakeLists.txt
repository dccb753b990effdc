# The agent's logic, which the simulation runs too.
add_library(poolshift_agent_core STATIC
  host/advance.cpp
  host/agent.cpp
  host/cutover.cpp
  host/cutovers.cpp
  host/guard_keeper.cpp
  host/levelled_folder.cpp
  host/records.cpp
  host/settle.cpp
  host/settler.cpp
  host/state_folder.cpp
  host/throttles.cpp)
target_include_directories(poolshift_agent_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(poolshift_agent_core PUBLIC poolshift_model)

add_library(poolshift_agent_service STATIC host/service.cpp)
target_link_libraries(poolshift_agent_service
  PUBLIC poolshift_agent_core
  PRIVATE poolshift_ceph poolshift_daemon poolshift_libvirt)

add_executable(poolshift-agent host/main.cpp)
target_link_libraries(poolshift-agent PRIVATE poolshift_agent_service)

add_executable(poolshift-guard guard/main.cpp)
target_link_libraries(poolshift-guard PRIVATE poolshift_xml)
