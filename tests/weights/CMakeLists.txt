tailrace_add_c_test(weights_plan)
tailrace_add_c_test(weights CUDA
  ON discrete jetson-tx2 jetson-orin jetson-thor grace-hopper gpu)
