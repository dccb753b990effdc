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
  add_executable(level-${release}-guard ${PROJECT_SOURCE_DIR}/agents/guard/main.cpp)
  target_link_libraries(level-${release}-guard PRIVATE release-${release} poolshift_guard_socket poolshift_xml)
  foreach(daemon agent coordinator)
    add_executable(level-${release}-${daemon})
    target_link_libraries(level-${release}-${daemon} PRIVATE release-${release} main-of-${daemon})
  endforeach()
  foreach(program cli guard agent coordinator)
    string(REPLACE "-cli" "" name poolshift-${program})
    set_target_properties(level-${release}-${program} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${folder})
  endforeach()
endforeach()

add_library(poolshift_fakes STATIC fakes/fake_ceph.cpp fakes/fake_host.cpp)
target_link_libraries(poolshift_fakes PUBLIC poolshift_agent_core poolshift_coordinator_core)

add_library(poolshift_simulation OBJECT
  simulation/agent_process.cpp simulation/main.cpp simulation/promises.cpp simulation/scene.cpp
  simulation/schedule.cpp)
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
    string(REPLACE "${right}" "${wrong}" text "${text}")
    file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${text}" @ONLY)
    add_library(rule-${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
    target_link_libraries(rule-${name} PRIVATE poolshift_agent_core)
    add_executable(${name})
    target_link_libraries(${name} PRIVATE rule-${name} poolshift_simulation)
    add_test(NAME simulation-catches-${name} COMMAND ${name} 10000 1 1)
    set_tests_properties(simulation-catches-${name} PROPERTIES
      PASS_REGULAR_EXPRESSION "a write is lost|definitions do not name|is open in qemu|opens stale data")
  endfunction()
  break_rule(trusting-libvirt agents/host/cutover/ending.cpp
    "if (!view.libvirt_in_doubt) return" "if (view.strays_closed || !view.qemu) return")
  break_rule(dropping-the-overlay lib/model/rescue.cpp
    "if (data == DataIn::overlay) merge();" "if (data == DataIn::overlay) store(DataIn::source);")
  break_rule(trusting-a-stale-sync lib/model/verdict.cpp
    "ask(Question::overlay_changed, by_content, DataIn::destination)" "Verdict(DataIn::destination)")
  break_rule(resuming-beside-a-stale-name lib/model/claim.cpp "unpublish(storage, (*claim)->request);" "")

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

add_executable(unit-tests
  unit/absence_test.cpp
  unit/advance_test.cpp
  unit/cinder_test.cpp
  unit/config_test.cpp
  unit/cutover_test.cpp
  unit/decide_test.cpp
  unit/disk_xml_test.cpp
  unit/ending_test.cpp
  unit/enrolment_test.cpp
  unit/findings_test.cpp
  unit/golden_test.cpp
  unit/guard_keeper_test.cpp
  unit/http_test.cpp
  unit/journal_test.cpp
  unit/led_cutover_test.cpp
  unit/levels_test.cpp
  unit/lists_test.cpp
  unit/migration_test.cpp
  unit/model_test.cpp
  unit/processes_test.cpp
  unit/rescue_test.cpp
  unit/restored_test.cpp
  unit/retiring_test.cpp
  unit/rollout_test.cpp
  unit/room_test.cpp
  unit/scheduler_test.cpp
  unit/sharing_test.cpp
  unit/stack_test.cpp
  unit/users_test.cpp)
target_link_libraries(unit-tests PRIVATE poolshift_fakes poolshift_cli_core poolshift_http poolshift_xml
  poolshift_ceph OpenSSL::SSL GTest::gtest_main)
# Only where it is needed, since ccache cannot share an object that holds the checkout's path.
set_source_files_properties(unit/golden_test.cpp unit/levels_test.cpp unit/migration_test.cpp PROPERTIES
  COMPILE_DEFINITIONS POOLSHIFT_SOURCE="${PROJECT_SOURCE_DIR}")
add_test(NAME unit-tests COMMAND unit-tests)

# These need the lab, so tests/run starts them and ctest does not.
add_executable(ceph-tests ceph/contract_test.cpp ceph/copier_test.cpp)
target_link_libraries(ceph-tests PRIVATE poolshift_fakes poolshift_ceph rapidcheck GTest::gtest_main)

# Optimising these would only slow the build.
foreach(target unit-tests ceph-tests)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
