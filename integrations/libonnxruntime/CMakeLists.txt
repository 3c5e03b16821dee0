# A libonnxruntime that is Thimble. It has Thimble inside, so that there is one file to put in place.
if(WIN32)
  return()
endif()

file(GLOB sources ${rescan} *.c)
add_library(onnxruntime SHARED ${sources})
set(folder ${PROJECT_BINARY_DIR}/onnxruntime)

# A linked program asks for the symbol version of the release that it was linked with. The loader
# wants that version declared, and then takes a symbol that has none.
set(versions "")
foreach(minor RANGE 11 60)
  foreach(patch RANGE 5)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/versions.map CONTENT "${versions}")
target_link_libraries(onnxruntime PRIVATE thimble_static -Wl,--exclude-libs,ALL
  -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map)

# Bindings close the library with sessions still open, whose threads run its code.
target_link_libraries(onnxruntime PRIVATE -Wl,-z,nodelete)

# Up to 1.18, each release had a soname of its own.
set(aliases "")
foreach(release 11.0 11.1 12.0 12.1 13.1 14.0 14.1 15.0 15.1 16.0 16.1 16.2 16.3
                17.0 17.1 17.3 18.0 18.1)
  list(APPEND aliases libonnxruntime.so.1.${release})
endforeach()
set_target_properties(onnxruntime PROPERTIES
  SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder} ALIASES "libonnxruntime.so;${aliases}")

set(destination ${CMAKE_INSTALL_LIBDIR}/thimble-onnxruntime)
foreach(alias IN LISTS aliases)
  add_custom_command(TARGET onnxruntime POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink libonnxruntime.so.1 ${folder}/${alias})
  install(FILES ${folder}/${alias} DESTINATION ${destination})
endforeach()
install(TARGETS onnxruntime LIBRARY DESTINATION ${destination})

add_library(onnxruntime-alias MODULE wheel/alias.c)
target_include_directories(onnxruntime-alias PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(onnxruntime-alias PRIVATE ${CMAKE_DL_LIBS} -Wl,--no-as-needed onnxruntime
  -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map)
set_target_properties(onnxruntime-alias PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
