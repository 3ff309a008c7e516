# The simulated driver and its tests. See README.md.

set(SIM_PROFILES discrete one-engine two-gpus jetson-tx2 jetson-orin jetson-thor grace-hopper
  CACHE INTERNAL "The profiles of the simulated driver")
set(driver_of_jetson-tx2 10.2)
set(driver_of_jetson-orin 12.6)

# sim_environment(PROFILE OUT): the ENVIRONMENT property that runs a test on that profile.
function(sim_environment profile out)
  if(NOT profile IN_LIST SIM_PROFILES)
    message(FATAL_ERROR "The simulated driver has no profile named ${profile}")
  endif()
  set(${out} "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/sim/${profile}" "SIMCUDA_PROFILE=${profile}"
    PARENT_SCOPE)
endfunction()

add_library(sim_headers INTERFACE)
target_include_directories(sim_headers INTERFACE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sim_headers INTERFACE ${CMAKE_DL_LIBS} Threads::Threads)

add_library(sim_objects OBJECT
  driver/call.c driver/capture.c driver/context.c driver/control.c driver/copy.c driver/device.c
  driver/event.c driver/launch.c driver/lookup.c driver/managed.c driver/memory.c driver/pages.c
  driver/pointer.c driver/region.c driver/scheduler.c driver/stream.c driver/transfer.c
  driver/module.c driver/object.c driver/virtual.c)
target_link_libraries(sim_objects PUBLIC sim_headers)
target_include_directories(sim_objects PRIVATE ${PROJECT_SOURCE_DIR}/include)

# An old driver's newer entries must be missing from dlsym, so each profile has its own library.
function(add_sim_library target profile folder)
  set(version 13.0)
  if(DEFINED driver_of_${profile})
    set(version ${driver_of_${profile}})
  endif()
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/driver/exports-${version}.map)
  add_library(${target} SHARED driver/built_for.c)
  target_compile_definitions(${target} PRIVATE SIM_BUILT_FOR="${profile}")
  target_link_libraries(${target} PRIVATE sim_objects PUBLIC sim_headers)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports} LINKER:-Bsymbolic LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${exports})
endfunction()

# Programs link to sim_driver. CMake would give them an RPATH to a library that it links by target
# or by path; with -l there is none, and LD_LIBRARY_PATH alone picks the simulator or a real driver.
add_library(sim_driver INTERFACE driver_api.h sim.h)
target_link_options(sim_driver INTERFACE -L${PROJECT_BINARY_DIR}/sim)
target_link_libraries(sim_driver INTERFACE sim_headers -l:libcuda.so.1)

add_sim_library(sim_library discrete ${PROJECT_BINARY_DIR}/sim)
add_dependencies(sim_driver sim_library)
foreach(profile IN LISTS SIM_PROFILES)
  add_sim_library(sim_library_${profile} ${profile} ${PROJECT_BINARY_DIR}/sim/${profile})
  add_dependencies(sim_driver sim_library_${profile})
endforeach()

add_library(sim_setups STATIC setups.c)
target_link_libraries(sim_setups PUBLIC sim_driver cmocka::cmocka)

add_library(sim_fixture OBJECT fixture.c)
target_link_libraries(sim_fixture PUBLIC sim_setups)
add_executable(test_sim_contract
  test_contract.c contract_capture.c contract_copies.c contract_green.c contract_memory.c
  contract_streams.c)
add_executable(test_sim_bites test_bites.c bites_memory.c bites_order.c bites_process.c)

foreach(test contract bites)
  target_link_libraries(test_sim_${test} PRIVATE sim_fixture)
  foreach(profile IN LISTS SIM_PROFILES)
    sim_environment(${profile} environment)
    add_test(NAME sim_${test}.${profile} COMMAND test_sim_${test})
    set_tests_properties(sim_${test}.${profile} PROPERTIES
      ENVIRONMENT "${environment}" LABELS sim TIMEOUT 300)
  endforeach()
endforeach()

add_test(NAME sim_contract.gpu COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../on-gpu
  ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:test_sim_contract>)
set_tests_properties(sim_contract.gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 120)
