cmake_minimum_required(VERSION 3.10)
include(cmake/windows_compiler.cmake)
project(thimble VERSION 0.2.0 LANGUAGES C)
if(WIN32 AND NOT MINGW)
  message(FATAL_ERROR "${needs_mingw} With CMake itself, also give -G Ninja.")
endif()

option(THIMBLE_WERROR "Treat warnings as errors" OFF)
option(THIMBLE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(THIMBLE_RELEASE "Build for the packages of scripts/release.sh" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# POSIX and Linux calls, which strict C11 hides, and large files on 32-bit systems.
add_definitions(-D_GNU_SOURCE= -D_FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wno-missing-field-initializers)
if(THIMBLE_WERROR)
  add_compile_options(-Werror)
endif()
if(THIMBLE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -g -fno-omit-frame-pointer)
  link_libraries(${sanitizers})
endif()

# Sources in a folder named for a system are for that system alone.
if(WIN32)
  set(system windows)
  set(other_system posix)
  set(system_libraries -static-libgcc)
  set(program_flags -municode -Wl,--stack,8388608)
  add_definitions(-D_WIN32_WINNT=0x0A00 -DWIN32_LEAN_AND_MEAN -D__USE_MINGW_ANSI_STDIO=1)
else()
  set(system posix)
  set(other_system windows)
  find_package(Threads REQUIRED)
  set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})
endif()

# Makes a build notice added and removed files. An older CMake has to be run again by hand.
if(NOT CMAKE_VERSION VERSION_LESS 3.12)
  set(rescan CONFIGURE_DEPENDS)
endif()

# Compiles one folder of src/ once, for both the shared libraries and the static one.
function(add_part name)
  file(GLOB_RECURSE sources ${rescan} src/${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/src/${name}/(support/)?${other_system}/")
  add_library(${name}_objects OBJECT ${sources} ${ARGN})
  target_compile_definitions(${name}_objects PRIVATE THIMBLE_BUILDING)
  target_include_directories(${name}_objects PRIVATE include src)
endfunction()

set(kernel_directory ${PROJECT_SOURCE_DIR}/src/builder/targets/cuda/kernels)
file(GLOB kernel_files ${rescan} ${kernel_directory}/*)
add_custom_command(
  OUTPUT kernel_files.c
  COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${kernel_directory} -DOUTPUT=kernel_files.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake
  DEPENDS ${kernel_files} cmake/embed_kernels.cmake)

# What is in a folder of src/compat that is named running/ needs no builder, and goes with the runtime.
file(GLOB_RECURSE compat_building ${rescan} src/compat/*.c)
set(compat_running ${compat_building})
list(FILTER compat_running INCLUDE REGEX "/src/compat/[^/]+/running/")
list(FILTER compat_building EXCLUDE REGEX "/src/compat/[^/]+/running/")

add_part(base)
add_part(format)
add_part(runtime ${compat_running})
add_part(builder ${PROJECT_BINARY_DIR}/kernel_files.c ${compat_building})
include(cmake/cpu_variants.cmake OPTIONAL)
set(common_objects $<TARGET_OBJECTS:base_objects> $<TARGET_OBJECTS:format_objects>)

add_library(thimble SHARED ${common_objects} $<TARGET_OBJECTS:runtime_objects>)
target_include_directories(thimble PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(thimble PRIVATE ${system_libraries})

add_library(thimble-builder SHARED ${common_objects} $<TARGET_OBJECTS:builder_objects>)
target_link_libraries(thimble-builder PUBLIC thimble PRIVATE ${system_libraries})

set_target_properties(thimble thimble-builder PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# Both libraries with their internals visible, for the program and the C tests.
add_library(thimble_static STATIC
  ${common_objects} $<TARGET_OBJECTS:runtime_objects> $<TARGET_OBJECTS:builder_objects>)
target_include_directories(thimble_static PUBLIC include src)
target_link_libraries(thimble_static PUBLIC ${system_libraries})

# A wheel and a release need no tests or examples.
set(directories src/nvrtc_helper cli integrations/trtexec integrations/onnxruntime
                integrations/libonnxruntime python)
if(NOT SKBUILD AND NOT THIMBLE_RELEASE)
  list(APPEND directories bench examples tests)
endif()

include(GNUInstallDirs)
file(RELATIVE_PATH prefix_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_PREFIX})
set_source_files_properties(src/builder/targets/cuda/compiler/helper.c PROPERTIES
  COMPILE_DEFINITIONS PREFIX_FROM_LIBRARY="${prefix_from_library}")

enable_testing()
foreach(directory IN LISTS directories)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${directory}/CMakeLists.txt)
    add_subdirectory(${directory})
  endif()
endforeach()

include(cmake/install.cmake)
