tailrace_add_c_test(async_copy ON host discrete jetson-tx2 gpu)
tailrace_add_c_test(async ON host discrete gpu)
tailrace_add_c_test(slow_storage ON host discrete)
target_link_options(test_slow_storage PRIVATE LINKER:--wrap=pread)
