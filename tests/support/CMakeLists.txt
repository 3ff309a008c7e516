add_library(test_support STATIC support.c files.c kernels.c sysroot.c weights.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_support PUBLIC tailrace_internal cmocka::cmocka)
if(NOT TAILRACE_SANITIZE AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(test_support PRIVATE TESTS_RUN_NATIVELY)
endif()

# For tests that also call the driver themselves, as a user's CUDA program does.
add_library(test_cuda_support STATIC cuda_support.c)
target_link_libraries(test_cuda_support PUBLIC test_support sim_setups)

# tailrace_add_c_test(NAME [CUDA] [ON place...]) builds test_NAME.c and registers it.
function(tailrace_add_c_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test CUDA "" ON)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE
    $<IF:$<BOOL:${test_CUDA}>,test_cuda_support,test_support>)
  set_target_properties(test_${name} PROPERTIES SKIP_BUILD_RPATH ON)
  tailrace_add_test(${name} COMMAND test_${name} ON ${test_ON})
endfunction()
