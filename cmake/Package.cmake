# The Debian package: cmake --build DIR --target package

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The Tailrace project")
set(CPACK_PACKAGE_DESCRIPTION "A C library, its headers, and the tailrace command, which also
speeds up and diagnoses the copies of unchanged CUDA programs.
Without a GPU they run on the CPU.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/DebianLayout.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# Depends is what the binaries link. The driver is loaded only where there is one.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libcuda1 | libcuda.so.1")
# CPack can write these two itself, but then warns of each module, which has no soname.
set(control ${PROJECT_BINARY_DIR}/debian)
file(WRITE ${control}/shlibs "libtailrace 0 tailrace (>= ${PROJECT_VERSION})\n")
file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
