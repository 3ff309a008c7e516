# A sanitized module needs its runtime in the interpreter, and a cross build's cannot be loaded.
if(TAILRACE_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
if(NOT TARGET tailrace_python)
  tailrace_add_test(python COMMAND sh -c "echo 'skipped: Python.h was not found' && exit 77")
  return()
endif()

set(pytest ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
  ${Python3_EXECUTABLE} -B -m pytest -q -rs)
tailrace_add_test(python COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/core ON host discrete gpu)
tailrace_add_test(python COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/core -m backend
  ON two-gpus jetson-tx2 jetson-orin)
