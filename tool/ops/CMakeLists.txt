add_library(tailrace_ops STATIC
  address_space.c filter.c prewarm.c sort.c sort_kernel.c sort_merge.c sort_rows.c sort_runs.c
  sort_twin.c transpose.c transpose_file.c transpose_kernel.c)
tailrace_embed_kernels(tailrace_ops filter.ptx tr_filter_code)
tailrace_embed_kernels(tailrace_ops transpose.ptx tr_transpose_code)
target_link_libraries(tailrace_ops PUBLIC tailrace_formats tailrace_internal)
# At -O2, GCC vectorises no loop of unknown length.
set_source_files_properties(filter.c sort_twin.c PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)

if(TAILRACE_HAVE_CUDA)
  tailrace_add_gpu_module(tailrace_sort_module sort.cu libtailrace-sort.so)
endif()
