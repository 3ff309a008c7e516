tailrace_add_c_test(npy)
tailrace_add_c_test(y4m)
target_link_libraries(test_y4m PRIVATE tailrace_formats)
