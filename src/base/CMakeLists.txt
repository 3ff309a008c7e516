# A sanitizer's code does not mix with another build's, so it is part of the key.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/include/*.h ${PROJECT_SOURCE_DIR}/src/*.[ch])
set(script ${PROJECT_SOURCE_DIR}/cmake/BuildKey.cmake)
set(header ${CMAKE_CURRENT_BINARY_DIR}/build_key.h)
add_custom_command(OUTPUT ${header}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" "-DSETTINGS=${TAILRACE_SANITIZE}"
    -DOUTPUT=${header} -P ${script}
  DEPENDS ${sources} ${script} VERBATIM)
add_custom_target(tailrace_build_key DEPENDS ${header})
add_dependencies(tailrace_objects tailrace_build_key)
set_source_files_properties(process.c TARGET_DIRECTORY tailrace_objects
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
