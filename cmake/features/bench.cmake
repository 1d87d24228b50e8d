# The shim around Google Benchmark is a module, so that only `bench` loads the C++ runtime.
find_package(benchmark 1.6 REQUIRED)
add_library(allocrig_gbench MODULE harness/bench/gbench.cpp)
set_target_properties(allocrig_gbench PROPERTIES CXX_EXTENSIONS OFF)
target_include_directories(allocrig_gbench PRIVATE harness)
target_link_libraries(allocrig_gbench PRIVATE allocrig_headers benchmark::benchmark)
target_compile_definitions(allocrig_gbench PRIVATE
                           MIN_TIME_TAKES_UNIT=$<VERSION_GREATER_EQUAL:${benchmark_VERSION},1.8>)
add_dependencies(allocrig allocrig_gbench)

install(TARGETS allocrig_gbench LIBRARY DESTINATION lib/allocrig)
install(DIRECTORY workloads/suites DESTINATION share/allocrig/workloads)
