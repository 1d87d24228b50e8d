# The optional plugin over PyTorch's own allocator. It needs a CUDA build of PyTorch, and the CUDA
# Toolkit's headers and runtime, which PyTorch's headers include.
if(NOT DEFINED ALLOCRIG_TORCH_DIR)
  execute_process(COMMAND python3 -c
                  "import importlib.util as u; print(*u.find_spec('torch').submodule_search_locations)"
                  OUTPUT_VARIABLE found_torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
set(ALLOCRIG_TORCH_DIR "${found_torch}" CACHE PATH
    "The folder of the torch package to build torch-native against; empty for none")
if(NOT ALLOCRIG_TORCH_DIR OR NOT EXISTS ${ALLOCRIG_TORCH_DIR}/lib/libc10_cuda.so)
  return()
endif()

find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_FOUND)
  message(STATUS "torch-native is left out: the CUDA Toolkit was not found")
  return()
endif()

set(torch_source ${PROJECT_SOURCE_DIR}/allocators/torch_native/torch_native.cpp)
set(torch_headers ${ALLOCRIG_TORCH_DIR}/include ${CUDAToolkit_INCLUDE_DIRS})

# PyTorch's C++ interface changes between releases, which must not fail the rest of the build.
if(NOT ALLOCRIG_TORCH_TRIED STREQUAL ALLOCRIG_TORCH_DIR)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  try_compile(ALLOCRIG_TORCH_COMPILES ${PROJECT_BINARY_DIR}/torch_native ${torch_source}
              CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${torch_headers};${PROJECT_SOURCE_DIR}/harness/include"
              CXX_STANDARD 20)
  unset(CMAKE_TRY_COMPILE_TARGET_TYPE)
  set(ALLOCRIG_TORCH_TRIED ${ALLOCRIG_TORCH_DIR} CACHE INTERNAL "")
endif()
if(NOT ALLOCRIG_TORCH_COMPILES)
  message(STATUS "torch-native is left out: it does not compile against ${ALLOCRIG_TORCH_DIR}")
  return()
endif()

add_library(torch-native MODULE ${torch_source})
target_include_directories(torch-native SYSTEM PRIVATE ${torch_headers})
target_link_libraries(torch-native PRIVATE allocrig_headers ${ALLOCRIG_TORCH_DIR}/lib/libc10_cuda.so
                      ${ALLOCRIG_TORCH_DIR}/lib/libc10.so)
set_target_properties(torch-native PROPERTIES PREFIX "" CXX_STANDARD 20
                      INSTALL_RPATH ${ALLOCRIG_TORCH_DIR}/lib)
install(TARGETS torch-native LIBRARY DESTINATION lib/allocrig)
