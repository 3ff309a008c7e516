# For record.py, which looks for it beside the recorder. It is not installed.
if(TARGET tailrace_recorder)
  add_library(bare_cupti MODULE bare_cupti.c)
  target_include_directories(bare_cupti SYSTEM PRIVATE
    ${CUPTI_INCLUDE_DIR} ${TAILRACE_CUDA_INCLUDE_DIR})
  target_link_libraries(bare_cupti PRIVATE ${CUPTI_LIBRARY})
  set_target_properties(bare_cupti PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
