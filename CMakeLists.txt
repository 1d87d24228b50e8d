cmake_minimum_required(VERSION 3.22)
project(allocrig VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Replays allocation traces against pluggable allocators")

option(ALLOCRIG_TESTS "Build the tests" ON)
option(ALLOCRIG_WERROR "Treat warnings as errors" OFF)
set(ALLOCRIG_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# The build folder is laid out like an installed prefix, so the program finds its files in both.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/allocrig)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers
                    $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes> -ffp-contract=off
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(ALLOCRIG_WERROR)
  add_compile_options(-Werror)
endif()
if(ALLOCRIG_SANITIZE)
  add_compile_options(-fsanitize=${ALLOCRIG_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ALLOCRIG_SANITIZE})
endif()

include(cmake/packages.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET glib-2.0>=2.72 libcjson zlib libxxhash)
find_library(CSV_LIBRARY csv REQUIRED)
include(cmake/libarchive.cmake)

# Every C file directly in the given folders.
function(sources_in result)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB found CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${found} PARENT_SCOPE)
endfunction()

add_library(allocrig_headers INTERFACE)
target_include_directories(allocrig_headers INTERFACE
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/harness/include>)

# Allocators and patterns see the public headers and libc, and nothing else.
sources_in(sources allocators allocators/parts allocators/torch allocators/rmm allocators/mps
           allocators/tight allocators/native workloads workloads/patterns)
add_library(allocrig_policies OBJECT ${sources})
target_link_libraries(allocrig_policies PUBLIC allocrig_headers Threads::Threads ${CMAKE_DL_LIBS} m)

sources_in(sources harness/base harness/trace harness/trace/formats harness/trace/formats/snapshot
           harness/catalogue harness/results harness/target harness/replay harness/analysis harness/analysis/*
           harness/stress harness/bench harness/report harness/report/* harness/record)
add_library(allocrig_harness OBJECT ${sources})
target_include_directories(allocrig_harness PUBLIC harness allocators workloads)
target_compile_definitions(allocrig_harness PUBLIC ALLOCRIG_VERSION="${PROJECT_VERSION}")
target_link_libraries(allocrig_harness PUBLIC allocrig_policies PkgConfig::LIBRARIES ${CSV_LIBRARY}
                      allocrig_libarchive)

# What a program or a module links to get as much of the above as it uses.
add_library(allocrig_core STATIC $<TARGET_OBJECTS:allocrig_policies>)
target_link_libraries(allocrig_core PUBLIC allocrig_harness)

sources_in(sources harness/cli harness/cli/commands)
add_executable(allocrig ${sources})
target_link_libraries(allocrig PRIVATE allocrig_core)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/allocrig)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/workloads ${PROJECT_BINARY_DIR}/share/allocrig/workloads
     SYMBOLIC)

install(TARGETS allocrig RUNTIME DESTINATION bin)
install(DIRECTORY harness/include/allocrig DESTINATION include)
install(DIRECTORY workloads/recordings DESTINATION share/allocrig/workloads)
install(FILES results/schema.json DESTINATION share/allocrig)

if(ALLOCRIG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# Each feature that builds something of its own has a file here.
file(GLOB features CONFIGURE_DEPENDS cmake/features/*.cmake)
foreach(feature IN LISTS features)
  include(${feature})
endforeach()
