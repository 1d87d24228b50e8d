# The tests' stand-in for the CUDA driver. It is never installed.
if(NOT ALLOCRIG_TESTS)
  return()
endif()

add_library(fake_cuda MODULE tests/fake_cuda/context.c tests/fake_cuda/memory.c
            tests/fake_cuda/streams.c)
target_include_directories(fake_cuda PRIVATE allocators)
target_link_libraries(fake_cuda PRIVATE allocrig_headers PkgConfig::LIBRARIES Threads::Threads)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake_cuda)
# With the real library's name, a test can load it by path before anything asks for it.
target_link_options(fake_cuda PRIVATE LINKER:-soname,libcuda.so.1)

find_path(CUDA_HEADER_DIR cuda.h PATHS /usr/local/cuda ENV CUDA_HOME PATH_SUFFIXES include)
if(CUDA_HEADER_DIR)
  add_library(cuda_declarations OBJECT tests/fake_cuda/declarations.c)
  target_include_directories(cuda_declarations PRIVATE allocators)
  target_include_directories(cuda_declarations SYSTEM PRIVATE ${CUDA_HEADER_DIR})
  target_link_libraries(cuda_declarations PRIVATE allocrig_headers)
endif()
