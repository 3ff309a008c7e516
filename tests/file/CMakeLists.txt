tailrace_add_c_test(file ON host discrete jetson-tx2 grace-hopper gpu)
tailrace_add_c_test(file_faults ON host discrete)
target_link_options(test_file_faults PRIVATE
  LINKER:--wrap=pread,--wrap=preadv2,--wrap=pwrite,--wrap=mincore)
tailrace_add_c_test(file_map ON host discrete gpu)
tailrace_add_c_test(file_crash ON host discrete)
target_link_libraries(test_file_crash PRIVATE tailrace_cli_common)
target_link_options(test_file_crash PRIVATE
  LINKER:--wrap=openat,--wrap=linkat,--wrap=renameat,--wrap=fsync)
tailrace_add_c_test(file_replace)
target_link_options(test_file_replace PRIVATE LINKER:--wrap=openat,--wrap=renameat)
tailrace_add_c_test(file_waits)
