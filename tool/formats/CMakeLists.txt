# The formats that only the command reads. The others are part of the library.
add_library(tailrace_formats STATIC picture.c y4m.c)
target_include_directories(tailrace_formats PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tailrace_formats PUBLIC tailrace_internal)
