# A sanitized module needs its runtime in the interpreter, and a cross build's cannot be loaded.
if(TAILRACE_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
if(NOT TARGET tailrace_python)
  tailrace_add_test(python COMMAND sh -c "echo 'skipped: Python.h was not found' && exit 77")
  return()
endif()

# Unlike `cmake -E env`, this passes on the status of a skipped test.
set(python env PYTHONPATH=${PROJECT_BINARY_DIR}/python ${Python3_EXECUTABLE})
set(pytest ${python} -B -m pytest -q -rs)
tailrace_add_test(python COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/core ON host discrete gpu)
tailrace_add_test(python COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/core -m backend
  ON two-gpus jetson-tx2 jetson-orin)

# No framework starts on the simulated driver. These run without -B, because the frameworks are
# installed without bytecode, and compiling them again in each process would take most of the time.
file(GLOB files CONFIGURE_DEPENDS frameworks/test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  string(REGEX REPLACE "^test_" python_ name ${name})
  tailrace_add_test(${name} COMMAND ${python} -m pytest -q -rs ${file} ON host gpu)
endforeach()

tailrace_add_test(python_package COMMAND env BUILD_UNDER_TEST=${PROJECT_BINARY_DIR}
  ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/package/test_wheel.py)
