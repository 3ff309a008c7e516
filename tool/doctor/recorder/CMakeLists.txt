# The recorder: built where CUPTI is found, in the toolkit or in pip's nvidia-cuda-cupti.
# Sets recorder_problem to why it is not, or to nothing.

set(problem "")
if(TAILRACE_HAVE_CUDA)
  execute_process(
    COMMAND python3 -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
    OUTPUT_VARIABLE pip_roots ERROR_QUIET)
  cmake_path(GET TAILRACE_NVCC PARENT_PATH nvcc_dir)
  set(roots ${CUPTI_ROOT} ${TAILRACE_CUDA_INCLUDE_DIR}/.. ${nvcc_dir}/../extras/CUPTI)
  foreach(root IN LISTS pip_roots)
    file(GLOB packages ${root}/cu[0-9]* ${root}/cuda_cupti)
    list(APPEND roots ${packages})
  endforeach()

  find_path(CUPTI_INCLUDE_DIR cupti_activity.h HINTS ${roots} PATH_SUFFIXES include)
  # The recorder does not link it, but looks for it in the same folder when it runs.
  find_library(CUPTI_LIBRARY NAMES cupti libcupti.so.13 libcupti.so.12 NAMES_PER_DIR
    HINTS ${CUPTI_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
  if(NOT CUPTI_INCLUDE_DIR OR NOT CUPTI_LIBRARY)
    set(problem "CUPTI was not found (set CUPTI_ROOT, or pip install nvidia-cuda-cupti)")
  endif()
else()
  set(problem "the CUDA toolkit, with its CUPTI, was not found or was turned off")
endif()

set(recorder_problem "${problem}" PARENT_SCOPE)
if(problem)
  message(STATUS "Doctor's recorder: none, as ${problem}")
  return()
endif()
message(STATUS "Doctor's recorder: with ${CUPTI_LIBRARY}")

add_library(tailrace_recorder MODULE
  buffers.c cupti_library.c lines.c operands.c python.c recorder.c records.c sites.c symbols.c
  trace_file.c tracks.c)
target_include_directories(tailrace_recorder SYSTEM PRIVATE
  ${CUPTI_INCLUDE_DIR} ${TAILRACE_CUDA_INCLUDE_DIR})
target_link_libraries(tailrace_recorder PRIVATE tailrace_doctor_base stdc++ ${CMAKE_DL_LIBS})
set(cupti_folder "")
if(NOT TAILRACE_PORTABLE)
  cmake_path(GET CUPTI_LIBRARY PARENT_PATH cupti_folder)
endif()
set_source_files_properties(cupti_library.c PROPERTIES
  COMPILE_DEFINITIONS "TR_CUPTI_FOLDER=\"${cupti_folder}\"")
target_link_options(tailrace_recorder PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/recorder.map LINKER:-z,nodelete)
set_target_properties(tailrace_recorder PROPERTIES
  OUTPUT_NAME tailrace-recorder
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
