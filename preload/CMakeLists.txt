# The library that `tailrace run` preloads, and the tally that the two share.

add_library(tailrace_tally STATIC tally.c)
target_include_directories(tailrace_tally PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tailrace_tally PUBLIC tailrace_internal)

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|aarch64|arm64")
  message(STATUS "Preload library: none, as it hooks dlsym on x86-64 and aarch64 only")
  return()
endif()

add_library(tailrace_preload MODULE dlsym.c hooks.c loader.c offer.c variables.c)
target_link_libraries(tailrace_preload PRIVATE tailrace_tally ${CMAKE_DL_LIBS})
set(export_list ${CMAKE_CURRENT_SOURCE_DIR}/preload.map)
target_link_options(tailrace_preload PRIVATE
  LINKER:--version-script=${export_list} LINKER:-z,nodelete)
set_target_properties(tailrace_preload PROPERTIES
  OUTPUT_NAME tailrace-preload
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${export_list})
