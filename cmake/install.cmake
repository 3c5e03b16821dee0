# The program, the two libraries, their headers and their pkg-config files.
include(GNUInstallDirs)

set_target_properties(thimble-builder PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS thimble thimble-builder
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
  ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}
  RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
install(DIRECTORY include/thimble DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(PROGRAMS ${PROJECT_BINARY_DIR}/thimble${CMAKE_EXECUTABLE_SUFFIX}
  DESTINATION ${CMAKE_INSTALL_BINDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# Paths are relative to the file, so an installed tree can be moved.
function(install_pkg_config pc_name pc_description pc_requires)
  file(RELATIVE_PATH pc_to_headers
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/library.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install_pkg_config(thimble "Runs Thimble engines on a CPU or an NVIDIA GPU" "")
install_pkg_config(thimble-builder "Compiles ONNX models into Thimble engines" thimble)
