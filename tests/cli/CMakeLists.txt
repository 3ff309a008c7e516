tailrace_add_c_test(report)
target_link_libraries(test_report PRIVATE tailrace_cli_common)

tailrace_add_c_test(progress)
target_link_libraries(test_progress PRIVATE tailrace_cli_common)

tailrace_add_c_test(output)
target_link_libraries(test_output PRIVATE tailrace_cli_common)
target_link_options(test_output PRIVATE LINKER:--wrap=openat,--wrap=fallocate)

if(NOT CMAKE_CROSSCOMPILING)
  set(pytest ${CMAKE_COMMAND} -E env COMMAND_UNDER_TEST=$<TARGET_FILE:tailrace_cli>
    SANITIZERS=${TAILRACE_SANITIZE}
    ${Python3_EXECUTABLE} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR})
  tailrace_add_test(cli COMMAND ${pytest} ON host)
  tailrace_add_test(cli COMMAND ${pytest} -m "backend or gpu"
    ON discrete two-gpus jetson-tx2 jetson-orin grace-hopper)
  tailrace_add_test(cli COMMAND ${pytest} -m "backend or gpu" -k test_frames
    ON one-engine jetson-thor)
  tailrace_add_test(cli COMMAND ${pytest} -m gpu ON gpu)
endif()
