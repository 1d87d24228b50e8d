# Builds the example against an installed allocrig. Copy this folder to start a plugin of your own.
cmake_minimum_required(VERSION 3.22)
project(size_classes LANGUAGES C)

find_package(allocrig REQUIRED)

add_library(size_classes MODULE size_classes.c)
target_link_libraries(size_classes PRIVATE allocrig::headers)
set_target_properties(size_classes PROPERTIES PREFIX "")
