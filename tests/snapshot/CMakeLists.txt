tailrace_add_c_test(snapshot ON host discrete jetson-tx2 gpu)
