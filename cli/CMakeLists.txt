# What the subcommands share. Its headers are included as "cli/cli.h".
add_library(tailrace_cli_common STATIC
  beside.c child.c cli.c dtype.c input.c json.c link.c output.c progress.c table.c text.c)
target_include_directories(tailrace_cli_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tailrace_cli_common PUBLIC tailrace_internal)
file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(beside.c PROPERTIES
  COMPILE_DEFINITIONS TR_LIBDIR_FROM_BINDIR="${libdir_from_bindir}")

add_executable(tailrace_cli
  main.c manual.c doctor.c frames.c info.c info_memory.c run.c strategy.c transpose.c
  video_file.c)
target_sources(tailrace_cli PRIVATE load.c load_limit.c load_report.c load_verify.c)
target_sources(tailrace_cli PRIVATE array_file.c budgets.c conversion.c sort.c)
target_link_libraries(tailrace_cli PRIVATE
  tailrace_bench tailrace_cli_common tailrace_doctor tailrace_formats tailrace_ops tailrace_tally)
if(TARGET tailrace_sort_module)
  add_dependencies(tailrace_cli tailrace_sort_module)
endif()
if(TARGET tailrace_preload)
  add_dependencies(tailrace_cli tailrace_preload)
endif()
set_target_properties(tailrace_cli PROPERTIES
  OUTPUT_NAME tailrace
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
