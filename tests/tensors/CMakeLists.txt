tailrace_add_c_test(tensors ON host discrete jetson-orin gpu)
tailrace_add_c_test(parts ON host discrete jetson-orin gpu)
tailrace_add_c_test(open)

if(NOT CMAKE_CROSSCOMPILING)
  add_executable(resave resave.c)
  target_link_libraries(resave PRIVATE tailrace::tailrace_static)
  set(pytest ${CMAKE_COMMAND} -E env COMMAND_UNDER_TEST=$<TARGET_FILE:tailrace_cli>
    RESAVE=$<TARGET_FILE:resave> PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tool/commands
    SANITIZERS=${TAILRACE_SANITIZE}
    ${Python3_EXECUTABLE} -B -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR})
  tailrace_add_test(load COMMAND ${pytest} ON host)
  tailrace_add_test(load COMMAND ${pytest} -m "backend or gpu" ON discrete jetson-tx2)
  tailrace_add_test(load COMMAND ${pytest} -m gpu ON gpu)
endif()
