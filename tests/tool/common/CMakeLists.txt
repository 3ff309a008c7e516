tailrace_add_c_test(report)
target_link_libraries(test_report PRIVATE tailrace_cli_common)

tailrace_add_c_test(progress)
target_link_libraries(test_progress PRIVATE tailrace_cli_common)

tailrace_add_c_test(output)
target_link_libraries(test_output PRIVATE tailrace_cli_common)
target_link_options(test_output PRIVATE LINKER:--wrap=openat,--wrap=fallocate)
