set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The daemons with failpoints, for the lab. The shipped ones have none of this code.
add_library(cuts OBJECT failpoints/cuts.cpp)
foreach(daemon agent coordinator)
  add_library(main-of-${daemon} OBJECT failpoints/${daemon}.cpp)
  target_link_libraries(main-of-${daemon} PUBLIC poolshift_${daemon}_service)
  add_executable(failpoints-${daemon})
  target_link_libraries(failpoints-${daemon} PRIVATE main-of-${daemon} cuts)
  set_target_properties(failpoints-${daemon} PROPERTIES
    OUTPUT_NAME poolshift-${daemon}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/failpoints)
endforeach()

# An agent's hook runs the guard that lies beside it.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/failpoints)
foreach(program poolshift poolshift-guard)
  file(CREATE_LINK ../bin/${program} ${PROJECT_BINARY_DIR}/failpoints/${program} SYMBOLIC)
endforeach()

# Two releases to come, whose levels really change records and messages: for the levels 3 and 4,
# and for 4 and 5. Their file is linked in front of the library's own.
foreach(release 4 5)
  set(folder ${PROJECT_BINARY_DIR}/level-${release})
  add_library(release-${release} OBJECT levels/release.cpp)
  target_compile_definitions(release-${release} PRIVATE POOLSHIFT_NEWEST_LEVEL=${release})
  target_link_libraries(release-${release} PRIVATE poolshift_model)
  add_executable(level-${release}-cli)
  target_link_libraries(level-${release}-cli PRIVATE release-${release} poolshift_cli)
  add_executable(level-${release}-guard)
  target_link_libraries(level-${release}-guard PRIVATE release-${release} poolshift_guard)
  foreach(daemon agent coordinator)
    add_executable(level-${release}-${daemon})
    target_link_libraries(level-${release}-${daemon} PRIVATE release-${release} main-of-${daemon})
  endforeach()
  foreach(program cli guard agent coordinator)
    string(REPLACE "-cli" "" name poolshift-${program})
    set_target_properties(level-${release}-${program} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${folder})
  endforeach()
endforeach()

add_folders(poolshift_fakes fakes)
target_link_libraries(poolshift_fakes PUBLIC poolshift_agent_core poolshift_coordinator_core)

add_library(poolshift_simulation OBJECT
  simulation/agent_process.cpp simulation/main.cpp simulation/promises.cpp simulation/scene.cpp
  simulation/schedule.cpp)
set_target_properties(poolshift_simulation PROPERTIES UNITY_BUILD ON)
target_link_libraries(poolshift_simulation PUBLIC poolshift_fakes)
add_executable(simulation)
target_link_libraries(simulation PRIVATE poolshift_simulation)
if(POOLSHIFT_SANITIZE)
  add_test(NAME simulation COMMAND simulation 100)
else()
  add_test(NAME simulation COMMAND simulation 10000)

  # The simulation must catch a rule that is broken on purpose. The changed file is linked in
  # front of the library's own.
  function(break_rule name file right wrong)
    set(original ${PROJECT_SOURCE_DIR}/${file})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
    file(READ ${original} text)
    string(FIND "${text}" "${right}" found)
    if(found EQUAL -1)
      message(FATAL_ERROR "${file} no longer has the rule that ${name} breaks")
    endif()
    string(REPLACE "${right}" "${wrong}" text "${text}")
    file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${text}" @ONLY)
    add_library(rule-${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
    target_link_libraries(rule-${name} PRIVATE poolshift_agent_core)
    add_executable(${name})
    target_link_libraries(${name} PRIVATE rule-${name} poolshift_simulation)
    # A broken rule may first break another promise, and the seeds run in parallel.
    add_test(NAME simulation-catches-${name} COMMAND ${name} 10000 1 3)
    set_tests_properties(simulation-catches-${name} PROPERTIES
      PASS_REGULAR_EXPRESSION "a write is lost|definitions do not name|is open in qemu|opens stale data")
  endfunction()
  break_rule(trusting-libvirt agents/host/cutover/ending.cpp
    "if (!view.libvirt_in_doubt) return" "if (view.unused_images_closed || !view.qemu) return")
  break_rule(dropping-the-overlay lib/cutover/rescue.cpp
    "if (data == DataIn::overlay) merge();" "if (data == DataIn::overlay) store(DataIn::source);")
  break_rule(trusting-a-stale-sync lib/cutover/verdict.cpp
    "ask(Question::overlay_changed, by_content, DataIn::destination)" "Verdict(DataIn::destination)")
  break_rule(resuming-beside-a-stale-name lib/cutover/claim.cpp "withdraw(storage, (*claim)->request);" "")

  # And the lab's chaos must catch one of them.
  add_executable(broken-agent)
  target_link_libraries(broken-agent PRIVATE rule-dropping-the-overlay main-of-agent)
  set_target_properties(broken-agent PROPERTIES
    OUTPUT_NAME poolshift-agent RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/broken)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/broken)
  file(CREATE_LINK ../bin/poolshift-guard ${PROJECT_BINARY_DIR}/broken/poolshift-guard SYMBOLIC)

  foreach(subject audit fleet)
    add_executable(large-${subject} simulation/large_${subject}.cpp)
    target_link_libraries(large-${subject} PRIVATE poolshift_fakes)
    add_test(NAME large-${subject} COMMAND large-${subject})
  endforeach()
endif()

# Compiled in every build, so that it cannot rot, and linked in that of `tests/run fuzz`.
add_library(fuzz-target OBJECT fuzz/parsers.cpp)
target_link_libraries(fuzz-target PUBLIC poolshift_agent_core poolshift_ceph poolshift_cli_core poolshift_http
  poolshift_xml)
if(POOLSHIFT_SANITIZE MATCHES fuzzer)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz-target -fsanitize=fuzzer)
endif()

find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.cpp)
add_executable(unit-tests ${unit_tests})
target_link_libraries(unit-tests PRIVATE poolshift_fakes poolshift_cli_core poolshift_http poolshift_xml
  poolshift_ceph OpenSSL::SSL GTest::gtest_main)
# The tests find the golden files from their working folder.
add_test(NAME unit-tests COMMAND unit-tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# These need the lab, so tests/run starts them and ctest does not.
add_executable(contract-tests contracts/copier_test.cpp contracts/hypervisor_test.cpp contracts/image_test.cpp
  contracts/storage_test.cpp)
target_link_libraries(contract-tests PRIVATE poolshift_fakes poolshift_ceph poolshift_libvirt PkgConfig::libvirt
  rapidcheck GTest::gtest_main)

# Optimising these would only slow the build.
foreach(target unit-tests contract-tests)
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
endforeach()
