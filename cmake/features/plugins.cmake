# What a plugin's author builds against: a CMake package, a pkg-config file and the example.
include(CMakePackageConfigHelpers)

set_target_properties(allocrig_headers PROPERTIES EXPORT_NAME headers)
install(TARGETS allocrig_headers EXPORT allocrig INCLUDES DESTINATION include)
install(EXPORT allocrig NAMESPACE allocrig:: FILE allocrig-config.cmake
        DESTINATION share/cmake/allocrig)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/allocrig-config-version.cmake
                                 COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/allocrig-config-version.cmake DESTINATION share/cmake/allocrig)

configure_file(cmake/allocrig.pc.in allocrig.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/allocrig.pc DESTINATION share/pkgconfig)
install(DIRECTORY allocators/example DESTINATION share/allocrig)

add_library(size_classes MODULE allocators/example/size_classes.c)
target_link_libraries(size_classes PRIVATE allocrig_headers)
set_target_properties(size_classes PROPERTIES PREFIX "")

if(ALLOCRIG_TESTS)
  add_library(awkward_plugin MODULE tests/libraries/awkward_plugin.c)
  add_library(bump_malloc MODULE tests/libraries/bump_malloc.c)
  target_link_libraries(awkward_plugin PRIVATE allocrig_headers Threads::Threads)
  # It stands in for a user's library, which a sanitizer's own malloc must not displace.
  target_compile_options(bump_malloc PRIVATE -fno-sanitize=all -fno-builtin)
  set_target_properties(awkward_plugin bump_malloc PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
