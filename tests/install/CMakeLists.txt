# A sanitized library needs its runtime in every program, and a cross build's programs cannot run.
if(NOT TAILRACE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  tailrace_add_test(install COMMAND ${CMAKE_COMMAND} -E env BUILD_UNDER_TEST=${PROJECT_BINARY_DIR}
    ${Python3_EXECUTABLE} -B -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR})
endif()
