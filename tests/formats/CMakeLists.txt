tailrace_add_c_test(npy)
