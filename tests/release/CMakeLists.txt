# A sanitized library needs its runtime in every program, and a cross build's programs cannot run.
if(TAILRACE_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

set(pytest env BUILD_UNDER_TEST=${PROJECT_BINARY_DIR} COMMAND_UNDER_TEST=$<TARGET_FILE:tailrace_cli>
  PYTHONPATH=${PROJECT_BINARY_DIR}/python
  ${Python3_EXECUTABLE} -B -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR})
tailrace_add_test(release COMMAND ${pytest} ON discrete)
tailrace_add_test(release COMMAND ${pytest} -m gpu ON host gpu)
