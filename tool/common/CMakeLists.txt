# What the subcommands, the doctor and the benchmarks share.
add_library(tailrace_cli_common STATIC
  beside.c child.c cli.c dtype.c input.c json.c link.c output.c progress.c table.c text.c)
target_include_directories(tailrace_cli_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tailrace_cli_common PUBLIC tailrace_internal)
set_source_files_properties(beside.c PROPERTIES
  COMPILE_DEFINITIONS TR_LIBDIR_FROM_BINDIR="${tailrace_libdir_from_bindir}")
