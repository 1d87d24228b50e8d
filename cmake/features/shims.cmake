# torch-native and rmm-native are built on first use, so their sources are installed as data.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/allocators/shims ${PROJECT_BINARY_DIR}/share/allocrig/shims
     SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/harness/include ${PROJECT_BINARY_DIR}/share/allocrig/include
     SYMBOLIC)
install(DIRECTORY allocators/shims harness/include DESTINATION share/allocrig
        PATTERN __pycache__ EXCLUDE)

set(ALLOCRIG_TORCH_DIR "" CACHE PATH
    "The folder of the torch package that torch-native takes when no Python is named")
set_source_files_properties(harness/replay/shim.c PROPERTIES COMPILE_DEFINITIONS
                            ALLOCRIG_TORCH_DIR="${ALLOCRIG_TORCH_DIR}")

# The part of the virtual GPU that they run on. Its two libraries have the names of NVIDIA's.
function(add_on_target name)
  add_library(on_target_${name} MODULE ${ARGN})
  target_include_directories(on_target_${name} PRIVATE harness)
  target_link_libraries(on_target_${name} PRIVATE allocrig_headers)
  build_without_sanitizers(on_target_${name})
  target_compile_options(on_target_${name} PRIVATE -Wno-unused-parameter)
  target_link_options(on_target_${name} PRIVATE LINKER:-soname,lib${name}.so.1 LINKER:-Bsymbolic
                      LINKER:-z,defs)
  set_target_properties(on_target_${name} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/on_target)
  add_dependencies(allocrig on_target_${name})
  install(TARGETS on_target_${name} LIBRARY DESTINATION lib/allocrig/on_target)
endfunction()

add_on_target(cuda harness/vgpu/on_target/device.c harness/vgpu/on_target/memory.c
              harness/vgpu/on_target/streams.c harness/vgpu/errors.c)
add_on_target(nvidia-ml harness/vgpu/on_target/nvml.c)
