# A project of its own, as a user's would be:
#   cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX && cmake --build DIR
cmake_minimum_required(VERSION 3.22)
project(tailrace_examples LANGUAGES C)

find_package(tailrace 0.1 REQUIRED)

foreach(example background_load checkpoint drop_in_copy frame_loop host_work kernel_twin kv_cache
    rank_slice stream_weights)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE tailrace::tailrace)
endforeach()

find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "Leaving out the examples in CUDA C++: nvcc was not found")
  return()
endif()
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 17)
foreach(example heat large_array sortfile)
  add_executable(${example} ${example}.cu)
  target_link_libraries(${example} PRIVATE tailrace::tailrace)
endforeach()
