# The library behind allocrig.use. It finds the CUDA driver at run time and knows nothing of
# libtorch, so one build serves every version of both.
sources_in(sources harness/pluggable)
add_library(allocrig_pluggable MODULE ${sources} harness/pluggable/shim.cpp)
target_link_libraries(allocrig_pluggable PRIVATE allocrig_core)
target_link_options(allocrig_pluggable PRIVATE LINKER:--as-needed LINKER:--gc-sections)
install(TARGETS allocrig_pluggable LIBRARY DESTINATION lib/allocrig)

if(ALLOCRIG_TESTS)
  add_library(fake_torch MODULE tests/fake_torch/catch.cpp)
  set_target_properties(fake_torch PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake_torch)
endif()
