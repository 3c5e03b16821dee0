# A client for tests/test_libonnxruntime.py, which chooses the library when it runs.
file(GLOB sources ${rescan} *.c)
add_executable(ort_client ${sources})
target_include_directories(ort_client SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(ort_client PRIVATE onnxruntime Threads::Threads)
set_target_properties(ort_client PROPERTIES
  SKIP_BUILD_RPATH ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
