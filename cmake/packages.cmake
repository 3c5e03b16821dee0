# What cpack makes: an archive, and for Linux a .deb.
if(WIN32)
  set(CPACK_GENERATOR ZIP)
else()
  set(CPACK_GENERATOR TGZ)
endif()
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "ONNX inference in small, known and cappable memory")
set(CPACK_PACKAGE_VENDOR "The Thimble project")
set(CPACK_PACKAGE_CONTACT "The Thimble project")
string(TOLOWER thimble-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}
  CPACK_PACKAGE_FILE_NAME)
set(CPACK_STRIP_FILES ON)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  list(APPEND CPACK_GENERATOR DEB)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Thimble compiles ONNX models into engines, and runs them on an NVIDIA GPU or a CPU.")
  # CPack's own list would offer our libonnxruntime to packages that need the real one.
  set(control ${PROJECT_BINARY_DIR}/debian)
  set(provided "${PROJECT_VERSION_MAJOR} thimble (>= ${PROJECT_VERSION})")
  file(WRITE ${control}/shlibs "libthimble ${provided}\nlibthimble-builder ${provided}\n")
  file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
  endif()

  # These two find the libraries that the programs need, but only for the machine's own kind.
  find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
  find_program(FILE_PROGRAM file)
  if(THIMBLE_RELEASE)
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.17)")
  elseif(DPKG_SHLIBDEPS AND FILE_PROGRAM AND NOT CMAKE_CROSSCOMPILING)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  else()
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6, libpng16-16, libjpeg8 | libjpeg62-turbo")
  endif()
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libgraphicsmagick-q16-3) # opened when a picture needs it
endif()

include(CPack)
