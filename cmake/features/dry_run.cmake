# The program's side of `dry-run` and `fit`.
sources_in(sources harness/dry_run)
target_sources(allocrig_harness PRIVATE ${sources} harness/vgpu/cards.c)
