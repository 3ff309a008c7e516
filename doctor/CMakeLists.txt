# `tailrace doctor`. Its headers are included as "doctor/kind.h".

# What the recorder and the analysis share.
add_library(tailrace_doctor_base STATIC index.c kind.c)
target_link_libraries(tailrace_doctor_base PUBLIC tailrace_cli_common)

add_subdirectory(recorder)

add_library(tailrace_doctor STATIC
  analysis/cover.c
  analysis/diagnosis.c
  analysis/evidence.c
  analysis/explain.c
  analysis/model.c
  analysis/replay.c
  analysis/rules_copies.c
  analysis/rules_streams.c
  analysis/rules_waits.c
  machine/judge.c
  machine/survey.c
  recording.c
  report/page.c
  report/report.c
  report/words.c
  trace/collector.c
  trace/reader.c
  trace/source.c)
target_link_libraries(tailrace_doctor PUBLIC tailrace_doctor_base m PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(recording.c PROPERTIES
  COMPILE_DEFINITIONS "TR_RECORDER_PROBLEM=\"${recorder_problem}\"")

set(embed ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
foreach(part html js)
  set(input ${CMAKE_CURRENT_SOURCE_DIR}/report/page.${part})
  add_custom_command(OUTPUT page_${part}.c
    COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=page_${part}.c -DSYMBOL=tr_page_${part}
      -P ${embed}
    DEPENDS ${input} ${embed} VERBATIM)
  target_sources(tailrace_doctor PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_${part}.c)
endforeach()

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  target_compile_definitions(tailrace_doctor PRIVATE TR_HAVE_ZLIB)
  target_link_libraries(tailrace_doctor PRIVATE ZLIB::ZLIB)
else()
  message(STATUS "Doctor: cannot read gzipped traces, as zlib was not found")
endif()
