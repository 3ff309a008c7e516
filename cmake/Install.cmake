# What `cmake --install` lays down. The tree can be moved, or installed under any --prefix.

foreach(bindir IN LISTS tailrace_bindirs)
  install(TARGETS tailrace_cli DESTINATION ${bindir})
endforeach()
foreach(libdir IN LISTS tailrace_libdirs)
  foreach(module tailrace_preload tailrace_recorder)
    if(TARGET ${module})
      install(TARGETS ${module} DESTINATION ${libdir})
    endif()
  endforeach()
  if(TARGET tailrace_sort_module)
    install(PROGRAMS ${PROJECT_BINARY_DIR}/lib/libtailrace-sort.so DESTINATION ${libdir})
  endif()
endforeach()
if(SKBUILD) # a wheel has nothing for C programs to build against
  return()
endif()

include(CMakePackageConfigHelpers)

install(TARGETS tailrace tailrace_static EXPORT tailrace)
install(DIRECTORY include/tailrace TYPE INCLUDE)
install(FILES CHANGELOG.md CONTRIBUTING.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tailrace)
install(EXPORT tailrace NAMESPACE tailrace:: FILE tailrace-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tailrace-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tailrace-config.cmake ${PROJECT_BINARY_DIR}/tailrace-config-version.cmake
  DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_pc
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tailrace.pc.in tailrace.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tailrace.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(completion ${PROJECT_SOURCE_DIR}/tool/completion/tailrace)
set(share ${CMAKE_INSTALL_DATAROOTDIR})
install(FILES ${completion}.bash DESTINATION ${share}/bash-completion/completions RENAME tailrace)
install(FILES ${completion}.zsh DESTINATION ${share}/zsh/site-functions RENAME _tailrace)
install(FILES ${completion}.fish DESTINATION ${share}/fish/vendor_completions.d)

if(TAILRACE_SANITIZE OR (CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR))
  message(STATUS "Man pages: none, as the command writes them and may not run here")
else()
  set(script ${PROJECT_SOURCE_DIR}/cmake/Manual.cmake)
  set(pages ${PROJECT_BINARY_DIR}/man/man1)
  add_custom_command(OUTPUT ${pages}/tailrace.1.gz
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${pages}
      "-DTAILRACE=${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:tailrace_cli>" -P ${script}
    DEPENDS tailrace_cli ${script} VERBATIM)
  add_custom_target(tailrace_manual ALL DEPENDS ${pages}/tailrace.1.gz)
  install(DIRECTORY ${pages} TYPE MAN)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()
