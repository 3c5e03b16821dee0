if(WIN32)
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(host_times host_times.c)
target_link_libraries(host_times PRIVATE thimble)

add_library(slice MODULE slice.c)
target_include_directories(slice PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(slice PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(slice PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(program soak races)
  add_executable(${program} ${program}.c workload.c)
  target_link_libraries(${program} PRIVATE thimble Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

if(ONNXRUNTIME_HEADERS)
  add_executable(drop_in_runs drop_in_runs.c)
  target_include_directories(drop_in_runs SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
  target_link_libraries(drop_in_runs PRIVATE ${CMAKE_DL_LIBS})
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_executable(fma_peak fma_peak.c)
  # GCC 7 has no pragma for unrolling, and needs this level to do it unasked.
  target_compile_options(fma_peak PRIVATE -O3 -Wno-unknown-pragmas)
endif()
