# A test runs in places: `host`, `gpu` (the real driver), or a profile of the simulated driver.
# Its labels are `host`, `gpu` or `sim`.

find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)
add_library(cmocka::cmocka UNKNOWN IMPORTED)
set_target_properties(cmocka::cmocka PROPERTIES
  IMPORTED_LOCATION ${CMOCKA_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${CMOCKA_INCLUDE_DIR})
find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_subdirectory(sim)

# tailrace_add_test(NAME COMMAND command... [ON place...]) registers NAME.place for each place.
function(tailrace_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;ON")
  if(NOT test_ON)
    set(test_ON host)
  endif()
  foreach(place IN LISTS test_ON)
    set(command ${test_COMMAND})
    set(label ${place})
    if(place STREQUAL host)
      set(environment TAILRACE_BACKEND=host)
    elseif(place STREQUAL gpu)
      list(POP_FRONT command program)
      if(TARGET ${program})
        set(program ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}>)
      endif()
      list(PREPEND command ${PROJECT_SOURCE_DIR}/tests/on-gpu ${program})
      set(environment TAILRACE_BACKEND=cuda)
    else()
      sim_environment(${place} environment)
      list(APPEND environment TAILRACE_BACKEND=cuda)
      set(label sim)
    endif()
    add_test(NAME ${name}.${place} COMMAND ${command})
    set_tests_properties(${name}.${place} PROPERTIES
      ENVIRONMENT "${environment}" LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 300)
    # The long tests start first, so that none is left to run alone at the end.
    if(command MATCHES "pytest|compute-sanitizer")
      set_tests_properties(${name}.${place} PROPERTIES COST 60)
    endif()
  endforeach()
endfunction()

# tailrace_add_sanitizer_test(NAME TOOL [argument...]) runs test_NAME under compute-sanitizer.
find_program(COMPUTE_SANITIZER compute-sanitizer PATHS /usr/local/cuda/bin)
function(tailrace_add_sanitizer_test name tool)
  if(COMPUTE_SANITIZER)
    set(command ${COMPUTE_SANITIZER} --tool ${tool} --error-exitcode 1
      $<TARGET_FILE:test_${name}> ${ARGN})
  else()
    set(command sh -c "echo 'skipped: compute-sanitizer was not found' && exit 77")
  endif()
  tailrace_add_test(${name}_${tool} COMMAND ${command} ON gpu)
endfunction()

tailrace_add_test(layers
  COMMAND ${CMAKE_COMMAND} -E env NM=${CMAKE_NM}
    "LIBRARY_OBJECTS=$<JOIN:$<TARGET_OBJECTS:tailrace_objects>,:>"
    ${Python3_EXECUTABLE} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_layers.py)

foreach(folder support base backend memory transform engine copy file async pipeline frames formats tensors snapshot weights
    fuzz tool preload python stress install release docs figures)
  add_subdirectory(${folder})
endforeach()
