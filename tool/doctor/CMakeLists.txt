# `tailrace doctor`.

# What the recorder and the analysis share.
add_library(tailrace_doctor_base STATIC index.c kind.c)
target_link_libraries(tailrace_doctor_base PUBLIC tailrace_cli_common)

add_subdirectory(recorder)

add_library(tailrace_doctor STATIC
  analysis/cover.c
  analysis/diagnosis.c
  analysis/evidence.c
  analysis/explain.c
  analysis/lines.c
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
  trace/source.c
  trace/stacks.c)
target_link_libraries(tailrace_doctor PUBLIC tailrace_doctor_base m PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(recording.c PROPERTIES
  COMPILE_DEFINITIONS "TR_RECORDER_PROBLEM=\"${recorder_problem}\"")

tailrace_embed_file(tailrace_doctor report/page.html tr_page_html)
tailrace_embed_file(tailrace_doctor report/page.js tr_page_js)

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  target_compile_definitions(tailrace_doctor PRIVATE TR_HAVE_ZLIB)
  target_link_libraries(tailrace_doctor PRIVATE ZLIB::ZLIB)
else()
  message(STATUS "Doctor: cannot read gzipped traces, as zlib was not found")
endif()
