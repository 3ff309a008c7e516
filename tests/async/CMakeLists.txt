tailrace_add_c_test(async_copy ON host discrete jetson-tx2 gpu)
