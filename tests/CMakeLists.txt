# The daemons with failpoints, for the lab. The shipped ones have none of this code.
foreach(daemon agent coordinator)
  add_executable(failpoints-${daemon} failpoints/${daemon}.cpp)
  target_link_libraries(failpoints-${daemon} PRIVATE poolshift_${daemon}_service)
  set_target_properties(failpoints-${daemon} PROPERTIES
    OUTPUT_NAME poolshift-${daemon}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/failpoints)
endforeach()
