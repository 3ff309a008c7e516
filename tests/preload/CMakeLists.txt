if(NOT TARGET tailrace_preload)
  return()
endif()

# A sanitizer's runtime comes in with the program, and so after the preload.
set(preloaded ASAN_OPTIONS=verify_asan_link_order=0)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(APPEND preloaded QEMU_SET_ENV=LD_PRELOAD=$<TARGET_FILE:tailrace_preload>)
else()
  list(APPEND preloaded LD_PRELOAD=$<TARGET_FILE:tailrace_preload>)
endif()

add_library(preload_support OBJECT preload_support.c)
target_link_libraries(preload_support PUBLIC test_support ${CMAKE_DL_LIBS})

# As tailrace_add_c_test, for a program that runs with the preload.
function(add_preloaded_test name)
  tailrace_add_c_test(${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE preload_support)
  add_dependencies(test_${name} tailrace_preload)
  cmake_parse_arguments(PARSE_ARGV 1 test CUDA "" ON)
  list(TRANSFORM test_ON PREPEND ${name}.)
  foreach(test IN LISTS test_ON)
    set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT ${preloaded})
  endforeach()
endfunction()

add_preloaded_test(preload_copies CUDA ON discrete jetson-tx2 jetson-orin grace-hopper gpu)
add_preloaded_test(preload_kinds CUDA ON discrete gpu)
add_preloaded_test(preload_errors CUDA ON discrete gpu)
add_preloaded_test(preload_process CUDA ON two-gpus gpu)
add_preloaded_test(preload_lookups ON discrete gpu)

add_library(driver_plugin MODULE driver_plugin.c)
add_library(interposer MODULE interposer.c)
add_library(loader_plugin MODULE loader_plugin.c)
target_compile_options(loader_plugin PRIVATE -fsemantic-interposition -fno-sanitize=all)
target_link_libraries(loader_plugin PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(driver_plugin PRIVATE sim_driver)
target_link_libraries(interposer PRIVATE sim_driver)
target_link_options(interposer PRIVATE LINKER:--no-as-needed)
add_dependencies(test_preload_lookups driver_plugin interposer loader_plugin)
target_compile_definitions(test_preload_lookups PRIVATE
  PLUGIN_PATH="$<TARGET_FILE:driver_plugin>" INTERPOSER_PATH="$<TARGET_FILE:interposer>"
  LOADER_PLUGIN_PATH="$<TARGET_FILE:loader_plugin>")
add_dependencies(test_preload_process tailrace)
target_compile_definitions(test_preload_process PRIVATE
  SHARED_LIBRARY_PATH="$<TARGET_FILE:tailrace>")

# The rest preloads into shells and Python, which no sanitized or foreign library can enter.
if(TAILRACE_SANITIZE OR CMAKE_CROSSCOMPILING)
  tailrace_add_test(run COMMAND sh -c "echo 'skipped: needs a plain native build' && exit 77")
  return()
endif()

add_executable(copier copier.c)
target_link_libraries(copier PRIVATE sim_driver)

set(pytest ${CMAKE_COMMAND} -E env BUILD_UNDER_TEST=${PROJECT_BINARY_DIR}
  ${Python3_EXECUTABLE} -B -m pytest -q)
tailrace_add_test(run COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_run.py ON discrete)
tailrace_add_test(run COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_programs.py ON gpu)

if(TAILRACE_HAVE_CUDA)
  foreach(linkage static shared)
    string(REPLACE _shared "" name cudart_${linkage})
    find_library(CUDART_${linkage} ${name} HINTS ${TAILRACE_CUDA_INCLUDE_DIR}/..
      PATH_SUFFIXES lib64 lib)
    if(NOT CUDART_${linkage})
      continue()
    endif()
    foreach(stream legacy per_thread)
      set(program runtime_${linkage}_${stream})
      add_executable(${program} runtime_program.c)
      target_include_directories(${program} SYSTEM PRIVATE ${TAILRACE_CUDA_INCLUDE_DIR})
      target_link_libraries(${program} PRIVATE
        ${CUDART_${linkage}} Threads::Threads ${CMAKE_DL_LIBS} rt stdc++)
    endforeach()
    target_compile_definitions(runtime_${linkage}_per_thread PRIVATE
      CUDA_API_PER_THREAD_DEFAULT_STREAM)
  endforeach()
endif()
