# The program in which the builder runs NVRTC.
add_executable(thimble-nvrtc main.c)
target_link_libraries(thimble-nvrtc PRIVATE thimble_static)
if(WIN32)
  target_link_libraries(thimble-nvrtc PRIVATE -Wl,--stack,8388608)
endif()
set_target_properties(thimble-nvrtc PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS thimble-nvrtc RUNTIME DESTINATION libexec)
