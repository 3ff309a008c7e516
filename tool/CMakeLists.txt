# All that only the command links. Its headers are included from the root: "tool/common/cli.h".

foreach(folder common formats ops doctor bench commands)
  add_subdirectory(${folder})
endforeach()
