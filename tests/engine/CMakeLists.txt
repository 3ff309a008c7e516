tailrace_add_c_test(plan)
tailrace_add_c_test(tuner ON discrete gpu)
tailrace_add_c_test(ring CUDA ON discrete)
