tailrace_add_c_test(transpose ON host gpu discrete jetson-tx2 jetson-orin)
target_link_libraries(test_transpose PRIVATE tailrace_ops)
tailrace_add_test(transpose_huge COMMAND test_transpose --huge ON gpu)
tailrace_add_c_test(filter ON host gpu discrete jetson-tx2)
target_link_libraries(test_filter PRIVATE tailrace_ops)
tailrace_add_c_test(sort ON host gpu discrete)
target_link_libraries(test_sort PRIVATE tailrace_ops)
target_link_options(test_sort PRIVATE LINKER:--enable-new-dtags,-rpath,${PROJECT_BINARY_DIR}/lib)
tailrace_add_test(sort_huge COMMAND test_sort --huge ON gpu)
tailrace_add_sanitizer_test(sort memcheck)

foreach(tool memcheck racecheck initcheck synccheck)
  tailrace_add_sanitizer_test(filter ${tool})
  tailrace_add_sanitizer_test(transpose ${tool})
endforeach()

# With this set the driver ignores machine code, as if the build had had no toolkit.
foreach(test filter transpose)
  tailrace_add_test(${test}_from_ptx
    COMMAND env CUDA_FORCE_PTX_JIT=1 $<TARGET_FILE:test_${test}> ON gpu)
endforeach()

add_library(simulated_sort MODULE simulated_sort.c)
target_link_libraries(simulated_sort PRIVATE tailrace_ops sim_driver)
# Its one reference to the driver is weak.
target_link_options(simulated_sort PRIVATE LINKER:--exclude-libs=ALL,--no-as-needed)
set_target_properties(simulated_sort PROPERTIES
  OUTPUT_NAME tailrace-sort LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)
foreach(profile IN LISTS SIM_PROFILES)
  add_custom_command(TARGET simulated_sort POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink ../$<TARGET_FILE_NAME:simulated_sort>
      ${PROJECT_BINARY_DIR}/sim/${profile}/$<TARGET_FILE_NAME:simulated_sort> VERBATIM)
endforeach()
add_dependencies(test_sort simulated_sort)
add_dependencies(tailrace_cli simulated_sort)
