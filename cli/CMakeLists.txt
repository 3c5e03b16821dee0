file(GLOB sources ${rescan} */*.c machine/${system}/*.c)
list(FILTER sources EXCLUDE REGEX "/(png|jpeg)\\.c$")

# All but the program's own main, so that thimble-trtexec can use the pieces too.
add_library(cli_parts STATIC ${sources})
target_include_directories(cli_parts PUBLIC .)
target_link_libraries(cli_parts PUBLIC thimble_static ${program_flags})

# The target cannot share the library's name, but the program does.
add_executable(thimble_program main.c)
set_target_properties(thimble_program PROPERTIES OUTPUT_NAME thimble)
target_link_libraries(thimble_program PRIVATE cli_parts)
# A TensorRT plugin's library must find this program's registry, and not that of libthimble.
set_target_properties(thimble_program PROPERTIES ENABLE_EXPORTS ${UNIX})
if(NOT SKBUILD)
  install(TARGETS thimble_program RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
endif()

find_package(PNG 1.6.32 QUIET) # which reads Exif data
if(PNG_FOUND)
  target_sources(cli_parts PRIVATE files/png.c)
  target_compile_definitions(cli_parts PRIVATE HAVE_PNG)
  target_link_libraries(cli_parts PRIVATE PNG::PNG)
else()
  message("Notice: thimble will not read PNG files. Install libpng-dev to add them.")
endif()

find_package(JPEG QUIET)
if(JPEG_FOUND)
  target_sources(cli_parts PRIVATE files/jpeg.c)
  target_compile_definitions(cli_parts PRIVATE HAVE_JPEG)
  target_include_directories(cli_parts SYSTEM PRIVATE ${JPEG_INCLUDE_DIR})
  target_link_libraries(cli_parts PRIVATE ${JPEG_LIBRARIES})
else()
  message("Notice: thimble will not read JPEG files. Install libjpeg-dev to add them.")
endif()

# Few machines have minizip, so it goes inside. Then a wheel needs nothing more than libpng does.
find_package(ZLIB QUIET)
find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h)
find_library(MINIZIP_LIBRARY NAMES libminizip.a minizip)
if(ZLIB_FOUND AND MINIZIP_INCLUDE_DIR AND MINIZIP_LIBRARY)
  target_compile_definitions(cli_parts PRIVATE HAVE_MINIZIP)
  target_include_directories(cli_parts SYSTEM PRIVATE ${MINIZIP_INCLUDE_DIR})
  target_link_libraries(cli_parts PRIVATE ${MINIZIP_LIBRARY} ZLIB::ZLIB)
else()
  message("Notice: thimble will not read .npz files. Install libminizip-dev to add them.")
endif()
