# The library: compiled once, and linked both shared and static. It needs libc alone.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_objects OBJECT ${sources})
add_subdirectory(base)
add_subdirectory(kernels)
target_include_directories(tailrace_objects PRIVATE ${PROJECT_SOURCE_DIR}/include .)

add_library(tailrace SHARED $<TARGET_OBJECTS:tailrace_objects>)
add_library(tailrace_static STATIC $<TARGET_OBJECTS:tailrace_objects>)
foreach(library tailrace tailrace_static)
  add_library(tailrace::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME tailrace
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()

set(export_list ${CMAKE_CURRENT_SOURCE_DIR}/tailrace.map)
set_target_properties(tailrace PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${export_list})
# nodelete: worker threads run the library's code for as long as the process lives.
target_link_options(tailrace PRIVATE
  LINKER:--version-script=${export_list} LINKER:-z,nodelete LINKER:-Bsymbolic-functions)

# For the project's own command and tests, which may use the internal headers.
add_library(tailrace_internal INTERFACE)
target_include_directories(tailrace_internal INTERFACE .)
target_link_libraries(tailrace_internal INTERFACE tailrace_static Threads::Threads)
