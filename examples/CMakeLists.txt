# Linked as an application would be: against the shared libraries, with only the public headers.
foreach(name classify cameras)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE thimble-builder)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

# A plugin needs only the public headers.
add_library(moving_median MODULE moving_median.c)
target_include_directories(moving_median PRIVATE ${PROJECT_SOURCE_DIR}/include)

# This one only runs an engine.
add_executable(generate generate.c)
target_link_libraries(generate PRIVATE thimble)
set_target_properties(generate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
