# What `cmake --install` and cpack deliver. docs/installing.md lists it.
include(CMakePackageConfigHelpers)
include(cmake/static_libraries.cmake)

# ---- Libraries and headers ----

# In a folder of their own, so that they never hide TensorRT's from a program that wants those.
set(tensorrt_headers ${CMAKE_INSTALL_INCLUDEDIR}/thimble-tensorrt)
add_library(tensorrt INTERFACE)
target_include_directories(tensorrt INTERFACE $<INSTALL_INTERFACE:${tensorrt_headers}>)
target_link_libraries(tensorrt INTERFACE thimble-builder)

set_target_properties(thimble PROPERTIES EXPORT_NAME runtime)
set_target_properties(thimble-builder PROPERTIES EXPORT_NAME builder INSTALL_RPATH "$ORIGIN")
install(TARGETS thimble thimble-builder ${static_libraries} tensorrt EXPORT thimble-targets
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
  ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}
  RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/thimble DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY integrations/tensorrt/include/ DESTINATION ${tensorrt_headers})
# With this folder on the linker's path, a program's own -lnvinfer finds Thimble.
if(NOT WIN32)
  file(WRITE ${PROJECT_BINARY_DIR}/nvinfer.ld "INPUT(-lthimble-builder -lthimble)\n")
  foreach(name nvinfer nvinfer_plugin nvonnxparser nvparsers)
    install(FILES ${PROJECT_BINARY_DIR}/nvinfer.ld
      DESTINATION ${CMAKE_INSTALL_LIBDIR}/thimble-tensorrt RENAME lib${name}.so)
  endforeach()
endif()
install(FILES LICENSE NOTICE DESTINATION ${CMAKE_INSTALL_DOCDIR})
if(THIMBLE_RELEASE AND NOT WIN32)
  install(PROGRAMS scripts/board-report.sh
    DESTINATION ${CMAKE_INSTALL_BINDIR} RENAME thimble-board-report)
  install(FILES examples/digits.onnx DESTINATION ${CMAKE_INSTALL_DATADIR}/thimble)
endif()

# ---- The CMake package ----

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/thimble)
write_basic_package_version_file(thimble-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT thimble-targets NAMESPACE thimble:: DESTINATION ${package_directory})
install(FILES cmake/thimble-config.cmake ${PROJECT_BINARY_DIR}/thimble-config-version.cmake
  DESTINATION ${package_directory})

# ---- pkg-config ----

# Paths are relative to the file, so an installed tree can be moved.
function(install_pkg_config pc_name pc_description pc_requires pc_header_folder pc_libraries)
  file(RELATIVE_PATH pc_to_headers
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR}${pc_header_folder})
  if(NOT WIN32)
    set(pc_system_libraries "-lm -ldl -pthread")
  endif()
  configure_file(cmake/library.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install_pkg_config(thimble "Runs Thimble engines on a CPU or an NVIDIA GPU" "" "" -lthimble)
install_pkg_config(thimble-builder "Compiles ONNX models into Thimble engines" thimble ""
  -lthimble-builder)
install_pkg_config(thimble-tensorrt "Thimble behind TensorRT's C++ API" thimble-builder
  /thimble-tensorrt "")

# ---- Manual pages ----

# They are made from --help, so the program has to run on the machine that builds it.
function(install_manual_page target name)
  set(page ${PROJECT_BINARY_DIR}/${name}.1)
  set(frame ${PROJECT_SOURCE_DIR}/cmake/${name}.1.in)
  set(script ${PROJECT_SOURCE_DIR}/cmake/manual_page.cmake)
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${target}> -DVERSION=${PROJECT_VERSION}
            "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}"
            -DFRAME=${frame} -DOUTPUT=${page} -P ${script}
    DEPENDS ${target} ${frame} ${script}
    VERBATIM)
  add_custom_target(${name}-manual ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endfunction()

if((CMAKE_CROSSCOMPILING_EMULATOR OR NOT CMAKE_CROSSCOMPILING) AND NOT WIN32)
  install_manual_page(thimble_program thimble)
  install_manual_page(thimble-trtexec thimble-trtexec)
endif()

include(cmake/packages.cmake)
