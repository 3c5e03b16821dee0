// Kernels are written as functions with constant parameters. Inlining and unrolling them turns
// their small arrays into registers.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_INLINE_H
#define THIMBLE_RUNTIME_CPU_SIMD_INLINE_H

#define INLINE static inline __attribute__((always_inline, unused))
#define OUTLINE static __attribute__((noinline))

#if defined(__SANITIZE_ADDRESS__)
#define UNROLLED // with a check on each access, unrolled kernels take minutes to compile
#elif defined(__clang__)
#define UNROLLED _Pragma("unroll")
#elif __GNUC__ >= 8
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define UNROLLED // the build gives this compiler -O3, which unrolls loops with constant counts
#endif

#endif
