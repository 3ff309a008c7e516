add_library(transform_samples STATIC samples.c)
target_link_libraries(transform_samples PUBLIC test_support)

# The loops need no GPU, but a machine that has one is the likeliest to have AVX-512.
tailrace_add_c_test(convert_loops ON host gpu)
tailrace_add_c_test(pack_loops ON host gpu)
tailrace_add_c_test(transform_kernels ON host discrete gpu)
foreach(name convert_loops pack_loops transform_kernels)
  target_link_libraries(test_${name} PRIVATE transform_samples)
endforeach()

foreach(tool memcheck racecheck)
  tailrace_add_sanitizer_test(transform_kernels ${tool} --few)
endforeach()
