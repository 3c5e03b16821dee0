if(SKBUILD)
  return()
endif()

find_path(ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h
  HINTS ENV ONNXRUNTIME_ROOT ${PROJECT_SOURCE_DIR}/build-tools/onnxruntime
  PATH_SUFFIXES include onnxruntime include/onnxruntime include/onnxruntime/core/session
  DOC "The folder with the C headers of ONNX Runtime 1.23 or later")
if(NOT ONNXRUNTIME_HEADERS)
  message(STATUS "The provider for ONNX Runtime is left out; docs/onnxruntime.md says how to add it")
  return()
endif()

# It has Thimble inside, so that there is one file to register.
file(GLOB sources ${rescan} *.c)
add_library(thimble-onnxruntime MODULE ${sources})
target_include_directories(thimble-onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(thimble-onnxruntime PRIVATE thimble_static)
if(NOT WIN32)
  target_link_libraries(thimble-onnxruntime PRIVATE -Wl,--exclude-libs,ALL)
endif()
set_target_properties(thimble-onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
install(TARGETS thimble-onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
