# `tailrace bench`, which is linked into the command.
add_library(tailrace_bench STATIC
  apart.c bench.c by_hand.c churn.c copy.c copy_race.c direct_read.c frames.c kind_race.c load.c
  memory.c model_file.c occupy.c overlap.c overlap_race.c pack.c pack_race.c race.c rival.c sort.c
  sort_floor.c storage.c svg.c transpose.c)
tailrace_embed_kernels(tailrace_bench churn.ptx tr_churn_code)
tailrace_embed_kernels(tailrace_bench occupy.ptx tr_occupy_code)
tailrace_embed_kernels(tailrace_bench touch.ptx tr_touch_code)
target_link_libraries(tailrace_bench PRIVATE tailrace_cli_common tailrace_ops)
