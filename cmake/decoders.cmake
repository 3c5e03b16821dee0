# The libraries with which cli_parts reads PNG, JPEG and .npz files.
option(THIMBLE_STATIC_DECODERS "Put libpng, libjpeg and zlib inside the programs" OFF)

# Their sonames differ between distributions, so a package that travels has to hold them.
if(THIMBLE_STATIC_DECODERS)
  list(INSERT CMAKE_FIND_LIBRARY_SUFFIXES 0 .a)
endif()

# pip runs no set-up script first, and may not install packages.
find_program(APT_GET apt-get)
if(SKBUILD AND APT_GET AND NOT CMAKE_FIND_ROOT_PATH)
  foreach(name png jpeg z minizip)
    find_library(STATIC_${name} lib${name}.a)
    if(NOT STATIC_${name})
      set(fetched ${PROJECT_BINARY_DIR}/fetched/decoders)
      execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/fetch-decoders.sh ${fetched})
      list(INSERT CMAKE_PREFIX_PATH 0 ${fetched}/usr)
      break()
    endif()
  endforeach()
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

# Few machines have minizip, so it always goes inside.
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

# The programs export their symbols. GraphicsMagick must still get the libjpeg that it was built for.
if(THIMBLE_STATIC_DECODERS AND NOT WIN32)
  foreach(name png png16 jpeg z minizip) # one at a time, since mold 1.10 hangs on a list
    target_link_libraries(cli_parts INTERFACE -Wl,--exclude-libs,lib${name}.a)
  endforeach()
endif()
