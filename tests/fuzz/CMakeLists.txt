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

# An archive, from which each target takes only the parts of the program that it calls.
set(cli ${PROJECT_SOURCE_DIR}/cli)
file(GLOB program_sources ${rescan} ${cli}/*/*.c)
list(FILTER program_sources EXCLUDE REGEX "/(png|jpeg|shipped)\\.c$")
add_library(program_parts STATIC ${program_sources})
target_include_directories(program_parts PRIVATE ${cli})
target_link_libraries(program_parts PUBLIC thimble_static)

foreach(name IN LISTS fuzz_targets)
  add_executable(fuzz_${name} $<TARGET_OBJECTS:fuzz_${name}_object>)
  target_link_libraries(fuzz_${name} PRIVATE program_parts -fsanitize=fuzzer)
endforeach()
