foreach(name copy_loop host options size sized team)
  tailrace_add_c_test(${name})
endforeach()
tailrace_add_c_test(process CUDA ON discrete gpu)

# More copies of the library for test_process to load beside its own.
add_library(plugin MODULE plugin.c)
target_link_libraries(plugin PRIVATE tailrace::tailrace_static)
add_dependencies(test_process plugin tailrace)
target_compile_definitions(test_process PRIVATE
  PLUGIN_PATH="$<TARGET_FILE:plugin>" SHARED_LIBRARY_PATH="$<TARGET_FILE:tailrace>")

tailrace_add_c_test(other_builds)
add_dependencies(test_other_builds tailrace)
target_compile_definitions(test_other_builds PRIVATE SHARED_LIBRARY_PATH="$<TARGET_FILE:tailrace>")
