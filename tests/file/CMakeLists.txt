tailrace_add_c_test(file ON host discrete jetson-tx2 grace-hopper gpu)
tailrace_add_c_test(file_faults ON host discrete)
target_link_options(test_file_faults PRIVATE
  LINKER:--wrap=pread,--wrap=preadv2,--wrap=pwrite,--wrap=mincore)
tailrace_add_c_test(file_map ON host discrete gpu)
