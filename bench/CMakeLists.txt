# `tailrace bench`, which is linked into the command.
add_library(tailrace_bench STATIC
  apart.c bench.c copy.c copy_race.c frames.c kind_race.c memory.c race.c rival.c transpose.c)
tailrace_embed_kernels(tailrace_bench touch.cu tr_touch_image)
target_sources(tailrace_bench PRIVATE by_hand.c churn.c overlap.c overlap_race.c svg.c)
tailrace_embed_kernels(tailrace_bench churn.cu tr_churn_image)
target_sources(tailrace_bench PRIVATE direct_read.c load.c model_file.c sort.c sort_floor.c storage.c)
target_link_libraries(tailrace_bench PRIVATE tailrace_cli_common tailrace_ops)

add_subdirectory(doctor)
