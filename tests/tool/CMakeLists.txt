foreach(folder common formats ops doctor commands)
  add_subdirectory(${folder})
endforeach()
