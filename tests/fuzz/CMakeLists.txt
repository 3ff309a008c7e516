# libFuzzer targets, which `./dev fuzz` links and runs. Other builds only compile them.

add_library(fuzz_support STATIC fuzz.c)
target_link_libraries(fuzz_support PUBLIC tailrace_internal)

foreach(parser header index json npy safetensors size trace y4m)
  if(TAILRACE_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${parser} fuzz_${parser}.c)
    target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${parser} OBJECT fuzz_${parser}.c)
  endif()
  target_link_libraries(fuzz_${parser} PRIVATE fuzz_support)
  list(APPEND fuzzers fuzz_${parser})
endforeach()
target_link_libraries(fuzz_size PRIVATE tailrace_cli_common)
target_link_libraries(fuzz_trace PRIVATE tailrace_doctor)
target_link_libraries(fuzz_y4m PRIVATE tailrace_formats)

add_custom_target(fuzzers)
add_dependencies(fuzzers ${fuzzers})
