tailrace_add_c_test(stress ON host discrete jetson-orin gpu)
tailrace_add_c_test(sticky_error CUDA ON discrete)
target_link_libraries(test_stress PRIVATE test_trial)
target_link_libraries(test_sticky_error PRIVATE test_trial)
