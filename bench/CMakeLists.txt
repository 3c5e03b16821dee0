add_executable(host_times host_times.c)
target_link_libraries(host_times PRIVATE thimble)
set_target_properties(host_times PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
