# The program's side of `dry-run` and `fit`.
sources_in(sources harness/dry_run harness/dry_run/sandbox)
target_sources(allocrig_harness PRIVATE ${sources} harness/vgpu/cards.c)

if(ALLOCRIG_TESTS)
  add_executable(sandboxed tests/programs/sandboxed.c)
  target_link_libraries(sandboxed PRIVATE allocrig_core)
endif()
