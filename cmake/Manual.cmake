# cmake -DTAILRACE=COMMAND -DFOLDER=DIR -P Manual.cmake: has the command write its man pages.

function(write_page name)
  set(page ${FOLDER}/${name}.1)
  execute_process(COMMAND ${TAILRACE} __manual ${ARGN} OUTPUT_FILE ${page}
    COMMAND_ERROR_IS_FATAL ANY)
  file(ARCHIVE_CREATE OUTPUT ${page}.gz PATHS ${page} FORMAT raw COMPRESSION GZip)
  file(REMOVE ${page})
endfunction()

file(REMOVE_RECURSE ${FOLDER})
file(MAKE_DIRECTORY ${FOLDER})
write_page(tailrace)
execute_process(COMMAND ${TAILRACE} __words OUTPUT_VARIABLE words COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\n[a-z][^\t]*" commands "\n${words}")
foreach(command IN LISTS commands)
  string(STRIP ${command} command)
  write_page(tailrace-${command} ${command})
endforeach()
