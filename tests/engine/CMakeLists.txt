tailrace_add_c_test(plan)
tailrace_add_c_test(tuner ON discrete gpu)
tailrace_add_c_test(ring CUDA ON discrete)
tailrace_add_c_test(packing CUDA ON discrete gpu)
target_link_libraries(test_packing PRIVATE tailrace_bench)
target_include_directories(test_packing PRIVATE ${PROJECT_SOURCE_DIR})
set_tests_properties(packing.gpu PROPERTIES RUN_SERIAL ON) # it fills the GPU, and needs it free
