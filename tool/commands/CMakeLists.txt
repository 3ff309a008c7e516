add_executable(tailrace_cli
  array_file.c budgets.c doctor.c frames.c in_out.c info.c info_memory.c load.c load_limit.c
  load_report.c load_verify.c main.c manual.c run.c sort.c strategy.c transpose.c video_file.c)
target_link_libraries(tailrace_cli PRIVATE
  tailrace_bench tailrace_cli_common tailrace_doctor tailrace_formats tailrace_ops tailrace_tally)
if(TARGET tailrace_sort_module)
  add_dependencies(tailrace_cli tailrace_sort_module)
endif()
if(TARGET tailrace_recorder)
  add_dependencies(tailrace_cli tailrace_recorder)
endif()
if(TARGET tailrace_preload)
  add_dependencies(tailrace_cli tailrace_preload)
endif()
set_target_properties(tailrace_cli PROPERTIES
  OUTPUT_NAME tailrace
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Where the sort's module is: once installed, and in the build tree. One path serves both, since
# CMake pads a path that it will rewrite with an empty entry, which means the current folder.
set_property(TARGET tailrace_cli APPEND PROPERTY
  INSTALL_RPATH $ORIGIN/${tailrace_libdir_from_bindir} $ORIGIN/../lib)
set_property(TARGET tailrace_cli PROPERTY BUILD_WITH_INSTALL_RPATH ON)
target_link_options(tailrace_cli PRIVATE LINKER:--enable-new-dtags)
