# Each unit/test_*.c is one GLib test program. All of them link support/*.c.
sources_in(sources support)
add_library(test_support OBJECT ${sources})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                               BINARY_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(test_support PUBLIC allocrig_harness)

sources_in(unit_tests unit)
foreach(source IN LISTS unit_tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support allocrig_core)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Under the sanitizers, only the end-to-end tests marked for it run again.
set(ALLOCRIG_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python CACHE FILEPATH "Runs pytest")
if(ALLOCRIG_SANITIZE)
  set(selection -m sanitized)
endif()
add_test(NAME end_to_end
         COMMAND ${ALLOCRIG_PYTHON} -m pytest -q -n auto ${selection} tests/e2e
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(end_to_end PROPERTIES ENVIRONMENT ALLOCRIG_BUILD=${PROJECT_BINARY_DIR}
                                           RUN_SERIAL ON)
