include(${PROJECT_SOURCE_DIR}/cmake/onnxruntime_headers.cmake)
if(NOT ONNXRUNTIME_HEADERS)
  message("Notice: the provider for ONNX Runtime is left out. "
    "Run scripts/fetch-onnxruntime-headers.sh to add it.")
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

install(TARGETS thimble-onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
