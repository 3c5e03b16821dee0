file(GLOB sources ${rescan} */*.c machine/${system}/*.c)
list(FILTER sources EXCLUDE REGEX "/(png|jpeg)\\.c$")

# All but the program's own main, so that thimble-trtexec can use the pieces too.
add_library(cli_parts STATIC ${sources})
target_include_directories(cli_parts PUBLIC .)
target_link_libraries(cli_parts PUBLIC thimble_static ${program_flags})
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(machine/shipped.c PROPERTIES COMPILE_DEFINITIONS
  "LIBRARIES_FROM_PROGRAM=\"${libraries}\";MODULE_SUFFIX=\"${CMAKE_SHARED_MODULE_SUFFIX}\"")

# The target cannot share the library's name, but the program does.
add_executable(thimble_program main.c)
set_target_properties(thimble_program PROPERTIES OUTPUT_NAME thimble)
target_link_libraries(thimble_program PRIVATE cli_parts)
# A TensorRT plugin's library must find this program's registry, and not that of libthimble.
set_target_properties(thimble_program PROPERTIES ENABLE_EXPORTS "${UNIX}")
install(TARGETS thimble_program RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})

include(${PROJECT_SOURCE_DIR}/cmake/decoders.cmake)
