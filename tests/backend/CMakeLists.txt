tailrace_add_c_test(stream ON host discrete jetson-tx2 gpu)
tailrace_add_c_test(kernel ON host discrete gpu)
tailrace_add_c_test(host_fork)
tailrace_add_c_test(green CUDA ON discrete jetson-orin gpu)
tailrace_add_c_test(driver_start ON discrete)

if(TAILRACE_HAVE_CUDA)
  tailrace_add_c_test(cuda_abi)
  target_include_directories(test_cuda_abi SYSTEM PRIVATE ${TAILRACE_CUDA_INCLUDE_DIR})
  target_compile_options(test_cuda_abi PRIVATE -Werror=cast-function-type)
else()
  tailrace_add_test(cuda_abi COMMAND sh -c "echo 'skipped: there is no cuda.h' && exit 77")
endif()

if(TARGET tailrace_python AND NOT TAILRACE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  tailrace_add_test(python_torch_contexts
    COMMAND env PYTHONPATH=${PROJECT_BINARY_DIR}/python ${Python3_EXECUTABLE} -B -m pytest -q -rs
      ${PROJECT_SOURCE_DIR}/tests/python/frameworks/test_torch_contexts.py
    ON gpu)
endif()
