# Run with -P: writes the header OUTPUT, whose TR_BUILD_KEY is a hash of the files in SOURCES and of
# SETTINGS. Two copies of the library share their state only if their keys are equal.

set(hashes "${SETTINGS}")
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 key "${hashes}")
string(SUBSTRING ${key} 0 32 key)
file(WRITE ${OUTPUT} "#define TR_BUILD_KEY \"${key}\"\n")
