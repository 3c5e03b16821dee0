# The stand-ins for libcuda and NVRTC. CONTRIBUTING.md describes them. They are never installed.
set(standin_directory ${PROJECT_BINARY_DIR}/standin)
configure_file(with.in ${standin_directory}/with @ONLY)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${standin_directory})
include_directories(. ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
link_libraries(${system_libraries})

# ---- NVRTC ----

file(GLOB device_files ${rescan} device/*.cuh)
add_custom_command(
  OUTPUT device_files.c
  COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${CMAKE_CURRENT_SOURCE_DIR}/device -DOUTPUT=device_files.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake
  DEPENDS ${device_files} ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake)

# Kernels are always built by GCC, because Clang does not check the alignment of a copied struct.
set(kernel_compiler g++)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set(kernel_compiler ${CMAKE_C_COMPILER})
endif()
# They run on fibers, which the sanitizer's detection of use after return cannot follow.
if(THIMBLE_SANITIZE)
  set(kernel_flags "-g1 -fsanitize=address --param=asan-use-after-return=0")
endif()

add_library(nvrtc-standin SHARED compiler/nvrtc.c compiler/host_compiler.c device_files.c)
target_compile_definitions(nvrtc-standin PRIVATE
  HOST_COMPILER="${kernel_compiler}" HOST_SANITIZER_FLAGS="${kernel_flags}")
# The kernel cache tells compilers apart by their build ID.
target_link_libraries(nvrtc-standin PRIVATE -Wl,--build-id)

# ---- libcuda ----

# The executor does the GPU's own work, and checks addresses itself. With no sanitizer in it, fibers
# can switch without telling one.
file(GLOB executor_sources ${rescan} executor/*.c)
add_library(standin_executor OBJECT ${executor_sources} ${PROJECT_SOURCE_DIR}/src/base/element.c)
target_compile_options(standin_executor PRIVATE -O3 -fno-sanitize=all)

file(GLOB driver_sources ${rescan} driver/*.c)
list(FILTER driver_sources EXCLUDE REGEX "newer_calls\\.c$")
add_library(standin_driver OBJECT ${driver_sources} ${PROJECT_SOURCE_DIR}/src/base/posix/system.c)

set(driver_objects $<TARGET_OBJECTS:standin_driver> $<TARGET_OBJECTS:standin_executor>)
add_library(cuda-standin SHARED ${driver_objects} driver/newer_calls.c)
add_library(cuda-standin-old SHARED ${driver_objects})
set_target_properties(cuda-standin cuda-standin-old PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
set_target_properties(cuda-standin-old PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${standin_directory}/old)

# Like a real driver, it keeps its state until the process ends.
set_target_properties(cuda-standin cuda-standin-old PROPERTIES LINK_FLAGS -Wl,-z,nodelete)
