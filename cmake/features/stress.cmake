# The plugins that `stress` must catch: BUILD/planted/SOURCE_BUG.so.
function(plant source)
  foreach(bug IN LISTS ARGN)
    string(TOUPPER ${bug} constant)
    set(name ${source}_${bug})
    add_library(${name} MODULE tests/plugins/planted_${source}.c)
    target_compile_definitions(${name} PRIVATE BUG=${constant})
    target_link_libraries(${name} PRIVATE allocrig_headers Threads::Threads)
    set_target_properties(${name} PROPERTIES PREFIX ""
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/planted)
    add_dependencies(planted ${name})
  endforeach()
endfunction()

if(ALLOCRIG_TESTS)
  add_custom_target(planted)
  plant(regions none split_off_by_one lost_merge lost_merge_unpromised merge_across_regions
        misaligned size_in_32_bits zero_refused early_reuse shared_between_streams lost_fence
        stale_figure limit_ignored header_in_block race crash exit hang deadlock)
  plant(pages none leak_on_failure early_unmap spare_given_twice destroyed_while_mapped false_walk)
endif()
