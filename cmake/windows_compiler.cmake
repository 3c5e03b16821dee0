# Before project(). On Windows, CMake and pip would pick MSVC, which lacks the GNU C that Thimble uses.
set(needs_mingw "On Windows, Thimble is built with mingw-w64's GCC, and not with MSVC. Install it, \
for example from MSYS2 as mingw-w64-ucrt-x86_64-gcc, and put its folder on PATH or its path in CC.")
if(CMAKE_HOST_WIN32 AND NOT CMAKE_C_COMPILER AND NOT CMAKE_TOOLCHAIN_FILE AND "$ENV{CC}" STREQUAL "")
  find_program(mingw_compiler NAMES x86_64-w64-mingw32-gcc gcc)
  if(NOT mingw_compiler)
    message(FATAL_ERROR ${needs_mingw})
  endif()
  set(CMAKE_C_COMPILER ${mingw_compiler})
endif()
