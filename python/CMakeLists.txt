# The Python module. pip builds it through scikit-build-core. A build with tests has it too, in
# python/ of the build folder, where Python's headers are found.

if(SKBUILD)
  find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
elseif(BUILD_TESTING AND NOT CMAKE_CROSSCOMPILING AND NOT TAILRACE_SANITIZE)
  find_package(Python3 3.10 COMPONENTS Interpreter Development.Module)
endif()
if(NOT Python3_Development.Module_FOUND)
  return()
endif()

file(GLOB native CONFIGURE_DEPENDS native/*.c)
add_library(tailrace_python MODULE ${native})
target_compile_definitions(tailrace_python PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(tailrace_python PRIVATE tailrace_internal Python3::Module)
set(export_list ${CMAKE_CURRENT_SOURCE_DIR}/native/native.map)
target_link_options(tailrace_python PRIVATE
  LINKER:--version-script=${export_list} LINKER:-z,nodelete)
set(package ${CMAKE_CURRENT_BINARY_DIR}/tailrace)
set_target_properties(tailrace_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${export_list})

if(SKBUILD)
  install(TARGETS tailrace_python DESTINATION tailrace)
else()
  file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tailrace CONFIGURE_DEPENDS tailrace/*.py)
  file(MAKE_DIRECTORY ${package} ${package}/torch)
  foreach(source IN LISTS sources)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tailrace/${source} ${package}/${source} SYMBOLIC)
  endforeach()
  # For `python -m tailrace`.
  add_custom_command(OUTPUT ${package}/bin/tailrace
    COMMAND ${CMAKE_COMMAND} -E make_directory ${package}/bin
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:tailrace_cli> ${package}/bin/tailrace
    VERBATIM)
  add_custom_target(tailrace_python_command ALL DEPENDS ${package}/bin/tailrace)
endif()
