tailrace_add_c_test(rows ON host discrete jetson-tx2 jetson-orin two-gpus gpu)
tailrace_add_c_test(rows_driver CUDA ON discrete jetson-tx2 gpu)
tailrace_add_sanitizer_test(rows memcheck --few)
tailrace_add_sanitizer_test(rows racecheck --few)
