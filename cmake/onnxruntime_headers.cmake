# Sets ONNXRUNTIME_HEADERS to the folder with the C headers of ONNX Runtime 1.23 or later, if any.

function(find_onnxruntime_headers)
  find_path(ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h ${ARGN}
    PATH_SUFFIXES include onnxruntime include/onnxruntime include/onnxruntime/core/session
    DOC "The folder with the C headers of ONNX Runtime 1.23 or later")
endfunction()

# They suit every system, so a cross build takes them from outside its root too.
set(only_there NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
find_onnxruntime_headers(
  HINTS ENV ONNXRUNTIME_ROOT ${PROJECT_SOURCE_DIR}/build-tools/onnxruntime ${only_there})
find_onnxruntime_headers()

# pip runs no set-up script first.
if(SKBUILD AND NOT ONNXRUNTIME_HEADERS)
  set(fetched ${PROJECT_BINARY_DIR}/fetched/onnxruntime)
  execute_process(
    COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/onnxruntime_headers.py ${fetched})
  find_onnxruntime_headers(HINTS ${fetched} ${only_there})
endif()
