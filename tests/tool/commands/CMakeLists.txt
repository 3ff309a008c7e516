tailrace_add_c_test(load_checks ON host discrete)
target_sources(test_load_checks PRIVATE
  ${PROJECT_SOURCE_DIR}/tool/commands/load_limit.c
  ${PROJECT_SOURCE_DIR}/tool/commands/load_verify.c)
target_link_libraries(test_load_checks PRIVATE tailrace_cli_common)

if(NOT CMAKE_CROSSCOMPILING)
  add_library(file_hooks MODULE file_hooks.c)
  target_compile_options(file_hooks PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
  target_link_options(file_hooks PRIVATE -fno-sanitize=all)
  set(pytest ${CMAKE_COMMAND} -E env COMMAND_UNDER_TEST=$<TARGET_FILE:tailrace_cli>
    SANITIZERS=${TAILRACE_SANITIZE} FILE_HOOKS=$<TARGET_FILE:file_hooks>
    ${Python3_EXECUTABLE} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR})
  tailrace_add_test(cli COMMAND ${pytest} ON host)
  tailrace_add_test(cli COMMAND ${pytest} -m "backend or gpu"
    ON discrete two-gpus jetson-tx2 jetson-orin grace-hopper)
  tailrace_add_test(cli COMMAND ${pytest} -m "backend or gpu" -k test_frames
    ON one-engine jetson-thor)
  tailrace_add_test(cli COMMAND ${pytest} -m gpu ON gpu)
endif()
