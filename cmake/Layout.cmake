# Where the command and its modules are installed. Sets the lists tailrace_bindirs and
# tailrace_libdirs, and tailrace_libdir_from_bindir. The command looks there, and then in ../lib.

include(GNUInstallDirs)

if(SKBUILD)
  # The package holds them all. The environment gets a copy, as a wheel cannot hold a link: the
  # command then starts without Python, and LD_PRELOAD has a path without Python's version in it.
  set(tailrace_bindirs tailrace/bin ${SKBUILD_DATA_DIR}/bin)
  set(tailrace_libdirs tailrace/lib ${SKBUILD_DATA_DIR}/lib)
  # `pip install --target` puts bin/ beside the package, and drops lib/.
  set(tailrace_libdir_from_bindir ../tailrace/lib)
else()
  set(tailrace_bindirs ${CMAKE_INSTALL_BINDIR})
  set(tailrace_libdirs ${CMAKE_INSTALL_LIBDIR})
  file(RELATIVE_PATH tailrace_libdir_from_bindir
    ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
endif()
