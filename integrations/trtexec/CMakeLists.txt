file(GLOB sources ${rescan} *.c ${system}/*.c)
add_executable(thimble-trtexec ${sources})
target_include_directories(thimble-trtexec PRIVATE .)
target_link_libraries(thimble-trtexec PRIVATE cli_parts)
