# A user's project that has only one language: -DLANGUAGE=C or CXX.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES ${LANGUAGE})

find_package(tailrace 0.1 REQUIRED)
set_source_files_properties(program.c PROPERTIES LANGUAGE ${LANGUAGE})
foreach(library tailrace tailrace_static)
  add_executable(with_${library} program.c)
  target_link_libraries(with_${library} PRIVATE tailrace::${library})
endforeach()
