add_library(probe_plugin MODULE probe_plugin.c)
target_include_directories(probe_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)

# A build for another system is tested through its program; see tests/platforms.
if(CMAKE_CROSSCOMPILING OR WIN32)
  return()
endif()

foreach(name locale_plugin enqueue_plugin)
  add_library(${name} MODULE ${name}.c)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
endforeach()
target_link_libraries(enqueue_plugin PRIVATE ${CMAKE_DL_LIBS})

add_executable(used_values used_values.c)
target_link_libraries(used_values PRIVATE thimble_static)
set_target_properties(used_values PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(fuzz)
if(ONNXRUNTIME_HEADERS)
  add_subdirectory(libonnxruntime)
endif()

# The fibers of the stand-in driver switch in assembly language.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  add_subdirectory(standin)
else()
  message("Notice: the tests are left out, since the stand-in GPU needs x86-64 or AArch64.")
  return()
endif()

find_path(CMOCKA_INCLUDE_DIRECTORY cmocka.h)
find_library(CMOCKA_LIBRARY cmocka)
if(NOT CMOCKA_INCLUDE_DIRECTORY OR NOT CMOCKA_LIBRARY)
  message("Notice: the C tests are left out. Install libcmocka-dev to add them.")
  return()
endif()

file(GLOB support_sources ${rescan} unit/support*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMOCKA_INCLUDE_DIRECTORY} unit standin)
target_compile_definitions(test_support PRIVATE
  TEST_KERNEL_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}/unit/kernels")
target_link_libraries(test_support PUBLIC thimble_static ${CMOCKA_LIBRARY})

# Each unit/test_*.c is a program.
file(GLOB test_sources ${rescan} unit/test_*.c)
foreach(source IN LISTS test_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_dependencies(${name} cuda-standin cuda-standin-old nvrtc-standin thimble-nvrtc)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${PROJECT_BINARY_DIR}/standin/with $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

foreach(call host_allocate host_release malloc calloc realloc strdup
             os_write os_truncate os_sync os_give_name os_rename)
  target_link_libraries(test_builder_faults PRIVATE -Wl,--wrap=${call})
  target_link_libraries(test_compat_faults PRIVATE -Wl,--wrap=${call})
endforeach()

# The runtime's fallbacks, on a driver that has only the calls of CUDA 10.2.
add_test(NAME test_cuda_runtime_on_old_driver
  COMMAND env THIMBLE_TEST_GPU=0 ${PROJECT_BINARY_DIR}/standin/with
          env LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/standin/old $<TARGET_FILE:test_cuda_runtime>)
set_tests_properties(test_cuda_runtime_on_old_driver PROPERTIES SKIP_RETURN_CODE 77)
