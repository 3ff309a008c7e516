tailrace_add_c_test(copy ON host ${SIM_PROFILES} gpu)
tailrace_add_c_test(strided ON host discrete jetson-tx2 jetson-orin gpu)
tailrace_add_c_test(nd ON host two-gpus jetson-tx2 gpu)
tailrace_add_c_test(peers CUDA ON two-gpus)
tailrace_add_c_test(huge_copy ON discrete gpu)
tailrace_add_c_test(foreign_memory CUDA ON discrete jetson-orin grace-hopper gpu)
tailrace_add_c_test(order CUDA ON discrete jetson-tx2 jetson-orin gpu)
tailrace_add_c_test(batch ON host discrete jetson-tx2 grace-hopper gpu)
tailrace_add_c_test(contexts CUDA ON two-gpus gpu)
tailrace_add_c_test(failures CUDA ON discrete)

# As in a build without the toolkit: with a driver that compiles PTX, and with one that cannot.
tailrace_add_test(nd_from_ptx COMMAND env CUDA_FORCE_PTX_JIT=1 $<TARGET_FILE:test_nd> ON gpu)
tailrace_add_test(nd_without_kernel
  COMMAND env CUDA_FORCE_PTX_JIT=1 CUDA_DISABLE_PTX_JIT=1 $<TARGET_FILE:test_nd> ON gpu)
tailrace_add_c_test(mappings CUDA ON discrete grace-hopper gpu)
tailrace_add_c_test(convert ON host discrete jetson-tx2 jetson-orin grace-hopper gpu)
tailrace_add_c_test(packed ON host discrete jetson-tx2 jetson-orin gpu)
tailrace_add_sanitizer_test(convert memcheck)
