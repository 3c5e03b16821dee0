# The CPU kernels are compiled once for each instruction set, and the runtime picks one. A variant
# for another architecture compiles to nothing.
set(simd_directory ${PROJECT_SOURCE_DIR}/src/runtime/cpu/simd)

# Fused expressions round after each operation, as the model does; kernels ask for FMA by name.
target_compile_options(runtime_objects PRIVATE -ffp-contract=off)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set_source_files_properties(${simd_directory}/avx2.c PROPERTIES
    COMPILE_FLAGS "-mavx2 -mfma -mf16c")
  set_source_files_properties(${simd_directory}/avx512.c ${simd_directory}/avx512_vnni.c
    ${simd_directory}/avx512_bf16.c ${simd_directory}/amx.c PROPERTIES
    COMPILE_FLAGS "-mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  # GCC 7 does not know the extension, but its assembler does.
  set(dot_flags "-march=armv8.2-a+dotprod")
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 8)
    set(dot_flags "-DASSEMBLER_NEEDS_ARCH")
  endif()
  set_source_files_properties(${simd_directory}/neon_dot.c PROPERTIES COMPILE_FLAGS ${dot_flags})
  if(NOT CMAKE_C_COMPILER_VERSION VERSION_LESS 11)
    set_source_files_properties(${simd_directory}/neon_fp16.c ${simd_directory}/neon_bf16.c
      PROPERTIES COMPILE_FLAGS "-march=armv8.2-a+fp16+bf16")
  endif()

  # GCC orders instructions before it has assigned registers, and then spills a tile's sums.
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    set_property(SOURCE ${simd_directory}/neon.c ${simd_directory}/neon_dot.c
      ${simd_directory}/neon_fp16.c ${simd_directory}/neon_bf16.c
      APPEND_STRING PROPERTY COMPILE_FLAGS " -fno-schedule-insns")
  endif()
endif()

# Windows aligns the stack to only 16 bytes, and GCC spills wider vectors as if it were more.
if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  target_compile_options(runtime_objects PRIVATE -Wa,-muse-unaligned-vector-move)
endif()

# These let the compiler make vectors of the loops that are marked for it. None changes a result.
file(GLOB simd_sources ${simd_directory}/*.c)
set_property(SOURCE ${simd_sources} APPEND_STRING PROPERTY COMPILE_FLAGS
  " -fopenmp-simd -fno-math-errno -fno-trapping-math")
if(CMAKE_C_COMPILER_ID MATCHES "Clang")
  set_property(SOURCE ${simd_sources} APPEND_STRING PROPERTY COMPILE_FLAGS " -Wno-pass-failed")
endif()

# The kernels rely on unrolling, and GCC has had a pragma for it only since version 8.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 8)
  set_property(SOURCE ${simd_sources} APPEND_STRING PROPERTY COMPILE_FLAGS " -O3")
endif()
