cmake_minimum_required(VERSION 3.22)

file(READ include/tailrace/version.h version_header)
string(REGEX MATCH "MAJOR ([0-9]+).*MINOR ([0-9]+).*PATCH ([0-9]+)" _ "${version_header}")
project(tailrace
  VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3}
  DESCRIPTION "Moves data between ordinary memory and an NVIDIA GPU at the speed of the link"
  LANGUAGES C)

option(BUILD_TESTING "Build the tests and the simulated driver" ON)
option(TAILRACE_WERROR "Treat warnings as errors" OFF)
option(TAILRACE_PORTABLE "Build for other machines: remember no folder of this one" OFF)
set(TAILRACE_CUDA AUTO CACHE STRING "Use nvcc, for the sort and for machine code: AUTO, ON or OFF")
set(TAILRACE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Layout.cmake)
include(cmake/Compiler.cmake)
include(cmake/Kernels.cmake)

add_subdirectory(src)
add_subdirectory(preload)
add_subdirectory(tool)
add_subdirectory(bench/doctor)
add_subdirectory(python)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/Install.cmake)
