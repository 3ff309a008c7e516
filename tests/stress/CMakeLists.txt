tailrace_add_c_test(stress ON host discrete jetson-orin gpu)
tailrace_add_c_test(sticky_error CUDA ON discrete)
target_link_libraries(test_stress PRIVATE test_trial)
target_link_libraries(test_sticky_error PRIVATE test_trial)

# A sanitizer has an allocator of its own.
if(NOT CMAKE_CROSSCOMPILING AND NOT TAILRACE_SANITIZE)
  add_library(failing_heap MODULE failing_heap.c)
  tailrace_add_test(each_failure ON discrete COMMAND ${CMAKE_COMMAND} -E env
    COMMAND_UNDER_TEST=$<TARGET_FILE:tailrace_cli> FAILING_HEAP=$<TARGET_FILE:failing_heap>
    ${Python3_EXECUTABLE} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(each_failure.discrete PROPERTIES TIMEOUT 1800) # for EVERY_FAILURE
endif()
