# Embeds GPU kernels in C. Their PTX is committed (see scripts/ptx.sh), so every build has them.
# Where there is nvcc, it assembles that PTX ahead of time, and compiles the sort. CMake's CUDA
# language stays off, so that neither library nor command needs the CUDA runtime or libstdc++.
#
# Sets TAILRACE_HAVE_CUDA and, where it is true, TAILRACE_NVCC and TAILRACE_CUDA_INCLUDE_DIR.

set(TAILRACE_CUDA_ARCHITECTURES "" CACHE STRING
  "GPUs to make machine code for, such as 80;90. Others get PTX. Empty: all that nvcc knows")

# Sets `problem` to why nvcc cannot be used, or to nothing.
function(_tailrace_find_nvcc problem)
  find_program(TAILRACE_NVCC nvcc
    HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
    PATHS /usr/local/cuda PATH_SUFFIXES bin NO_CMAKE_FIND_ROOT_PATH DOC "The CUDA compiler")
  if(NOT TAILRACE_NVCC)
    set(${problem} "nvcc was not found" PARENT_SCOPE)
    return()
  endif()

  execute_process(COMMAND ${TAILRACE_NVCC} --version OUTPUT_VARIABLE banner ERROR_QUIET)
  if(NOT banner MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
    set(${problem} "${TAILRACE_NVCC} is not nvcc 12 or later" PARENT_SCOPE)
    return()
  endif()

  # nvcc needs a C++ compiler that it supports. What it preprocesses also shows where its headers
  # are, which differs between NVIDIA's packages and the distributions'.
  set(probe ${PROJECT_BINARY_DIR}/CMakeFiles/nvcc_probe.cu)
  file(WRITE ${probe} "")
  execute_process(COMMAND ${TAILRACE_NVCC} -E ${probe}
    RESULT_VARIABLE failed OUTPUT_VARIABLE text ERROR_VARIABLE complaint)
  if(failed OR NOT text MATCHES "\"([^\"\n]*)/cuda_runtime\\.h\"")
    set(${problem} "${TAILRACE_NVCC} does not work: ${complaint}" PARENT_SCOPE)
    return()
  endif()
  file(REAL_PATH "${CMAKE_MATCH_1}" include_dir)
  set(TAILRACE_CUDA_INCLUDE_DIR ${include_dir} PARENT_SCOPE)
  set(${problem} "" PARENT_SCOPE)
endfunction()

# Machine code runs on the later minor versions of its major, so the first of each is enough.
# Jetsons are the exception: each needs its own.
function(_tailrace_default_architectures result)
  execute_process(COMMAND ${TAILRACE_NVCC} --list-gpu-code OUTPUT_VARIABLE listing
    COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" offered "${listing}")
  list(REMOVE_DUPLICATES offered)
  list(SORT offered COMPARE NATURAL)
  set(jetsons "")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(jetsons 53 62 72 87 101 110)
  endif()

  set(chosen "")
  set(last_major 0)
  foreach(architecture IN LISTS offered)
    math(EXPR major "${architecture} / 10")
    if(major GREATER last_major OR architecture IN_LIST jetsons)
      list(APPEND chosen ${architecture})
    endif()
    set(last_major ${major})
  endforeach()
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()

string(TOUPPER "${TAILRACE_CUDA}" cuda_wanted)
if(NOT cuda_wanted)
  set(cuda_problem "TAILRACE_CUDA is off")
elseif(cuda_wanted STREQUAL "AUTO" AND CMAKE_CROSSCOMPILING)
  set(cuda_problem "this is a cross build")
else()
  _tailrace_find_nvcc(cuda_problem)
  if(cuda_problem AND NOT cuda_wanted STREQUAL "AUTO")
    message(FATAL_ERROR "TAILRACE_CUDA is on, but ${cuda_problem}")
  endif()
endif()

if(cuda_problem)
  set(TAILRACE_HAVE_CUDA OFF CACHE INTERNAL "")
  message(STATUS "GPU kernels: PTX only, and no sort, as ${cuda_problem}")
else()
  set(TAILRACE_HAVE_CUDA ON CACHE INTERNAL "")
  set(tailrace_architectures ${TAILRACE_CUDA_ARCHITECTURES})
  if(NOT tailrace_architectures)
    _tailrace_default_architectures(tailrace_architectures)
  endif()
  list(SORT tailrace_architectures COMPARE NATURAL)
  message(STATUS "GPU kernels: PTX, and machine code by ${TAILRACE_NVCC} for ${tailrace_architectures}")
endif()

function(_tailrace_nvcc_flags result)
  cmake_parse_arguments(PARSE_ARGV 1 with PTX "" "")
  # All machine code comes from the oldest architecture's PTX, so the slow front end runs once.
  list(GET tailrace_architectures 0 oldest)
  list(JOIN tailrace_architectures ",sm_" machine_code)
  set(more_code "")
  if(with_PTX)
    set(more_code ,compute_${oldest})
  endif()
  set(flags -Wno-deprecated-gpu-targets -Xfatbin=-compress-all
    -arch=compute_${oldest} -code=sm_${machine_code}${more_code})
  if(TAILRACE_WERROR)
    list(APPEND flags -Werror=all-warnings)
  endif()
  set(${result} ${flags} PARENT_SCOPE)
endfunction()

# tailrace_embed_file(TARGET FILE SYMBOL)
#
# Defines `const void *const SYMBOL` in TARGET: the bytes of FILE, and a NUL.
function(tailrace_embed_file target file symbol)
  cmake_path(ABSOLUTE_PATH file)
  set(embedded ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  set(embed ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Embed.cmake)
  add_custom_command(OUTPUT ${embedded}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${file} -DOUTPUT=${embedded} -DSYMBOL=${symbol} -P ${embed}
    DEPENDS ${file} ${embed} VERBATIM)
  target_sources(${target} PRIVATE ${embedded})
  # The target may belong to another folder, whose rules do not include the command above.
  get_target_property(home ${target} SOURCE_DIR)
  if(NOT home STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    add_custom_target(embed_${symbol} DEPENDS ${embedded})
    add_dependencies(${target} embed_${symbol})
  endif()
endfunction()

# tailrace_embed_kernels(TARGET PTX SYMBOL)
#
# Defines `const tr_gpu_code SYMBOL` in TARGET, for TR_BUILTIN.
function(tailrace_embed_kernels target ptx symbol)
  cmake_path(ABSOLUTE_PATH ptx)
  tailrace_embed_file(${target} ${ptx} ${symbol}_ptx)
  set(assembled NULL)
  if(TAILRACE_HAVE_CUDA)
    _tailrace_nvcc_flags(flags)
    set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.fatbin)
    add_custom_command(OUTPUT ${fatbin}
      COMMAND ${TAILRACE_NVCC} -fatbin ${flags} -o ${fatbin} ${ptx} DEPENDS ${ptx} VERBATIM)
    tailrace_embed_file(${target} ${fatbin} ${symbol}_fatbin)
    set(assembled &${symbol}_fatbin)
  endif()

  set(definition ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  file(CONFIGURE OUTPUT ${definition} CONTENT [[
#include "kernels/builtin.h"
extern const void *const ${symbol}_ptx, *const ${symbol}_fatbin;
const tr_gpu_code ${symbol} = {&${symbol}_ptx, ${assembled}};
]])
  target_sources(${target} PRIVATE ${definition})
endfunction()

# tailrace_add_gpu_module(TARGET SOURCE NAME)
#
# Builds lib/NAME from a .cu file that needs the CUDA runtime, which is linked into it.
function(tailrace_add_gpu_module target source name)
  _tailrace_nvcc_flags(flags PTX)
  cmake_path(ABSOLUTE_PATH source)
  set(module ${PROJECT_BINARY_DIR}/lib/${name})
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${name}.d)
  # The device link is not needed, and it races under --threads: nvcc starts one nvlink for each
  # architecture, and gives them all the same temporary file to write.
  add_custom_command(OUTPUT ${module}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/lib
    COMMAND ${TAILRACE_NVCC} -shared --no-device-link --threads=0 -O2 -std=c++17 ${flags}
      -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include
      -Xcompiler=-fPIC,-fvisibility=hidden -Xlinker=--exclude-libs=ALL
      -MD -MF ${depfile} -o ${module} ${source}
    DEPENDS ${source} DEPFILE ${depfile} VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${module})
endfunction()
