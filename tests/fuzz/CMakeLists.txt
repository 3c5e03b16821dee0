set(fuzz_targets model engine tensor flags)

# Every build compiles the targets, so that they stay in step with the code that they call.
foreach(name IN LISTS fuzz_targets)
  add_library(fuzz_${name}_object OBJECT fuzz_${name}.c)
  target_include_directories(fuzz_${name}_object PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/cli)
endforeach()

# Only the build of scripts/fuzz.sh links them, since that takes libFuzzer.
if(NOT CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
  return()
endif()

foreach(name IN LISTS fuzz_targets)
  add_executable(fuzz_${name} $<TARGET_OBJECTS:fuzz_${name}_object>)
  target_link_libraries(fuzz_${name} PRIVATE cli_parts -fsanitize=fuzzer)
endforeach()
