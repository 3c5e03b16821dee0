// Kernels are written as functions with constant parameters. Inlining and unrolling them turns
// their small arrays into registers.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_INLINE_H
#define THIMBLE_RUNTIME_CPU_SIMD_INLINE_H

#if defined(__SANITIZE_ADDRESS__)
#define CHECKS_EACH_ACCESS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define CHECKS_EACH_ACCESS
#endif
#endif

#define OUTLINE static __attribute__((noinline))

#if defined(CHECKS_EACH_ACCESS)
// Expanded with a check on each access, the kernels would take minutes to compile.
#define INLINE static inline __attribute__((unused))
#define UNROLLED
#define VECTORIZED
#define VECTORIZED_INTO(joining, total)
#else
// The turns of such a loop are independent, but for the total that they are joined into.
#define PRAGMA(text) _Pragma(#text)
#define VECTORIZED PRAGMA(omp simd)
// NOLINTNEXTLINE(bugprone-macro-parentheses): a clause takes none.
#define VECTORIZED_INTO(joining, total) PRAGMA(omp simd reduction(joining : total))
#define INLINE static inline __attribute__((always_inline, unused))
#if defined(__clang__)
#define UNROLLED _Pragma("unroll")
#elif __GNUC__ >= 8
#define UNROLLED _Pragma("GCC unroll 20")
#else
#define UNROLLED // the build gives this compiler -O3, which unrolls loops with constant counts
#endif
#endif

#endif
