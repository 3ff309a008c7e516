if(TAILRACE_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
if(TAILRACE_HAVE_CUDA)
  set(nvcc ${TAILRACE_NVCC})
endif()
set(here ${CMAKE_CURRENT_SOURCE_DIR})
tailrace_add_test(docs COMMAND ${CMAKE_COMMAND} -E env BUILD_UNDER_TEST=${PROJECT_BINARY_DIR}
  NVCC=${nvcc} ${Python3_EXECUTABLE} -B -m pytest -q -rs ${here}/test_code.py ${here}/test_links.py)

# This runs without -B, as the frameworks' tests in tests/python do.
if(TARGET tailrace_python)
  tailrace_add_test(docs_python COMMAND env PYTHONPATH=${PROJECT_BINARY_DIR}/python
    ${Python3_EXECUTABLE} -m pytest -q -rs ${here}/test_python.py ON host gpu)
endif()
