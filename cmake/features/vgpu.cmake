# The virtual GPU. It has the real driver's name, so that nothing opens that once it is loaded, and
# a folder of its own, to put on the loader's path.
sources_in(sources harness/vgpu harness/vgpu/libraries)
add_library(allocrig_vgpu MODULE ${sources} harness/base/spans.c harness/target/placement.c
            allocators/parts/first_fit.c allocators/parts/address_tree.c)
target_include_directories(allocrig_vgpu PRIVATE harness allocators)
target_link_libraries(allocrig_vgpu PRIVATE allocrig_headers)
build_without_sanitizers(allocrig_vgpu)
target_compile_options(allocrig_vgpu PRIVATE -Wno-unused-parameter)
target_link_options(allocrig_vgpu PRIVATE LINKER:-soname,libcuda.so.1 LINKER:-Bsymbolic LINKER:-z,defs)
set_target_properties(allocrig_vgpu PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/vgpu)
add_dependencies(allocrig allocrig_vgpu)
install(TARGETS allocrig_vgpu LIBRARY DESTINATION lib/allocrig/vgpu)

# What `dry-run` puts on a Python program's path.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/scripts/python/dry_run
     ${PROJECT_BINARY_DIR}/share/allocrig/dry_run SYMBOLIC)
install(DIRECTORY scripts/python/dry_run DESTINATION share/allocrig PATTERN __pycache__ EXCLUDE)
install(DIRECTORY workloads/reports DESTINATION share/allocrig/workloads PATTERN __pycache__ EXCLUDE)

find_path(CUDA_HEADER_DIR cuda.h PATHS /usr/local/cuda ENV CUDA_HOME PATH_SUFFIXES include)
if(ALLOCRIG_TESTS AND CUDA_HEADER_DIR)
  sources_in(sources tests/cuda_headers)
  add_library(cuda_declarations OBJECT ${sources})
  target_include_directories(cuda_declarations PRIVATE harness allocators)
  target_include_directories(cuda_declarations SYSTEM PRIVATE ${CUDA_HEADER_DIR})
  target_link_libraries(cuda_declarations PRIVATE allocrig_headers)
endif()
