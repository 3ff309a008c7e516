# Builds with this machine's GCC against an older glibc, whose root folder is in $OLD_SYSROOT:
#   cmake -B DIR --toolchain cmake/old-glibc.cmake
set(sysroot $ENV{OLD_SYSROOT})

# The headers of other libraries are still this machine's. -B and -L are needed because Debian's GCC
# looks for the start files and libc beside itself before it looks in the sysroot.
set(CMAKE_C_FLAGS_INIT "--sysroot=${sysroot} -B${sysroot}/usr/lib64 \
-idirafter /usr/include -idirafter /usr/include/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu")
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-L${sysroot}/usr/lib64 -L${sysroot}/lib64")
endforeach()
