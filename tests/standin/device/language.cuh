// The part of CUDA C++ that kernels may use besides ptx.cuh, for the host. Whatever is missing here
// is a compile error on purpose. No standard header is read, which keeps compiling quick.
#ifndef THIMBLE_STANDIN_LANGUAGE_CUH
#define THIMBLE_STANDIN_LANGUAGE_CUH

#include "machine.cuh"

typedef __SIZE_TYPE__ size_t;

static const Machine *machine;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the names are CUDA's.
#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __global__
// Turns `extern "C" __global__ void __launch_bounds__(T, 1) name(...)` into declarations that
// record T, and then a marker by which the compiler finds the name.
#define __launch_bounds__(threads, blocks)                                                         \
    standin_declaration_ends_here();                                                               \
    enum {                                                                                         \
        STANDIN_MOST_THREADS = (threads)                                                           \
    };                                                                                             \
    typedef void standin_entry_follows;                                                            \
    static standin_entry_follows

#define threadIdx (machine->thread)
#define blockIdx (machine->block)
#define blockDim (machine->block_size)
#define gridDim (machine->grid_size)

// ---- Vectors, aligned as on the GPU so that a misaligned access is caught ----

#define VECTOR_TYPES(name, Element)                                                                \
    struct __align__(8) name##2 {                                                                  \
        Element x, y;                                                                              \
    };                                                                                             \
    struct __align__(16) name##4 {                                                                 \
        Element x, y, z, w;                                                                        \
    };                                                                                             \
    static inline name##2 make_##name##2(Element x, Element y) {                                   \
        return {x, y};                                                                             \
    }                                                                                              \
    static inline name##4 make_##name##4(Element x, Element y, Element z, Element w) {             \
        return {x, y, z, w};                                                                       \
    }
VECTOR_TYPES(int, int)
VECTOR_TYPES(uint, unsigned)
VECTOR_TYPES(float, float)
#undef VECTOR_TYPES

template <typename Value> static inline Value __ldg(const Value *pointer) {
    return *pointer;
}

// ---- Bit casts ----

#define BIT_CAST(name, To, From)                                                                   \
    static inline To name(From from) {                                                             \
        union {                                                                                    \
            From from;                                                                             \
            To to;                                                                                 \
        } both = {from};                                                                           \
        return both.to;                                                                            \
    }
BIT_CAST(__int_as_float, float, int)
BIT_CAST(__uint_as_float, float, unsigned)
BIT_CAST(__float_as_int, int, float)
BIT_CAST(__float_as_uint, unsigned, float)
BIT_CAST(__longlong_as_double, double, long long)
BIT_CAST(__double_as_longlong, long long, double)
#undef BIT_CAST

// ---- math.h, with the overloads for float that CUDA has ----

#define MATH_1(name)                                                                               \
    extern "C" double name(double) noexcept;                                                       \
    extern "C" float name##f(float) noexcept;                                                      \
    static inline float name(float x) {                                                            \
        return name##f(x);                                                                         \
    }
#define MATH_2(name)                                                                               \
    extern "C" double name(double, double) noexcept;                                               \
    extern "C" float name##f(float, float) noexcept;                                               \
    static inline float name(float x, float y) {                                                   \
        return name##f(x, y);                                                                      \
    }
// clang-format off
MATH_1(fabs)  MATH_1(floor) MATH_1(ceil)  MATH_1(trunc) MATH_1(round) MATH_1(rint) MATH_1(nearbyint)
MATH_1(sqrt)  MATH_1(cbrt)  MATH_1(exp)   MATH_1(exp2)  MATH_1(exp10) MATH_1(expm1)
MATH_1(log)   MATH_1(log2)  MATH_1(log10) MATH_1(log1p) MATH_1(erf)   MATH_1(erfc)
MATH_1(sin)   MATH_1(cos)   MATH_1(tan)   MATH_1(asin)  MATH_1(acos)  MATH_1(atan)
MATH_1(sinh)  MATH_1(cosh)  MATH_1(tanh)  MATH_1(asinh) MATH_1(acosh) MATH_1(atanh)
MATH_1(tgamma) MATH_1(lgamma)
MATH_2(pow)   MATH_2(fmod)  MATH_2(fmin)  MATH_2(fmax)  MATH_2(atan2) MATH_2(hypot)
MATH_2(copysign) MATH_2(remainder) MATH_2(fdim) MATH_2(nextafter)
#undef MATH_1
#undef MATH_2

extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;
extern "C" double ldexp(double, int) noexcept;
extern "C" float ldexpf(float, int) noexcept;
extern "C" long long llrint(double) noexcept;
extern "C" long long llrintf(float) noexcept;
extern "C" long long llabs(long long) noexcept;

static inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
static inline float rsqrtf(float x) { return 1 / sqrtf(x); }
static inline float rsqrt(float x) { return rsqrtf(x); }
static inline double rsqrt(double x) { return 1 / sqrt(x); }
static inline float __expf(float x) { return expf(x); }

static inline int abs(int x) { return x < 0 ? -x : x; }
static inline long long abs(long long x) { return llabs(x); }
static inline float abs(float x) { return fabsf(x); }
static inline double abs(double x) { return fabs(x); }

template <typename Float> static inline bool isnan(Float x) { return __builtin_isnan(x); }
template <typename Float> static inline bool isinf(Float x) { return __builtin_isinf(x); }
template <typename Float> static inline bool isfinite(Float x) { return __builtin_isfinite(x); }
template <typename Float> static inline bool signbit(Float x) { return __builtin_signbit(x); }

// CUDA's own overloads, so that a call that is ambiguous there is ambiguous here.
#define INTEGER_MIN_MAX(Result, A, B)                                                              \
    static inline Result min(A a, B b) { return (Result)a < (Result)b ? a : b; }                   \
    static inline Result max(A a, B b) { return (Result)a > (Result)b ? a : b; }
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define SIGNED_AND_UNSIGNED_MIN_MAX(Integer)                                                       \
    INTEGER_MIN_MAX(Integer, Integer, Integer)                                                     \
    INTEGER_MIN_MAX(unsigned Integer, unsigned Integer, unsigned Integer)                          \
    INTEGER_MIN_MAX(unsigned Integer, Integer, unsigned Integer)                                   \
    INTEGER_MIN_MAX(unsigned Integer, unsigned Integer, Integer)
// NOLINTEND(bugprone-macro-parentheses)
SIGNED_AND_UNSIGNED_MIN_MAX(int)
SIGNED_AND_UNSIGNED_MIN_MAX(long)
SIGNED_AND_UNSIGNED_MIN_MAX(long long)
#undef SIGNED_AND_UNSIGNED_MIN_MAX
#undef INTEGER_MIN_MAX

static inline float min(float a, float b) { return fminf(a, b); }
static inline float max(float a, float b) { return fmaxf(a, b); }
static inline double min(double a, double b) { return fmin(a, b); }
static inline double max(double a, double b) { return fmax(a, b); }
// clang-format on

// ---- Integer atomics. Threads take turns here, so plain code will do. ----

#define ATOMIC(name, value)                                                                        \
    template <typename Integer> static inline Integer name(Integer *place, Integer operand) {      \
        static_assert((Integer)0.5 == 0, "the order of float atomics would show");                 \
        const Integer old = *place;                                                                \
        *place = (value);                                                                          \
        return old;                                                                                \
    }
ATOMIC(atomicAdd, old + operand)
ATOMIC(atomicMin, min(old, operand))
ATOMIC(atomicMax, max(old, operand))
#undef ATOMIC

static inline int atomicCAS(int *place, int expected, int value) {
    const int old = *place;
    *place = old == expected ? value : old;
    return old;
}

// Exact at the quarter turns, as on the GPU.
static inline void sincospi(double x, double *sine, double *cosine) {
    const double quadrants = rint(2 * x);
    const double rest = (x - quadrants / 2) * 3.14159265358979323846;
    const double turning[] = {sin(rest), cos(rest), -sin(rest), -cos(rest)};
    const int quadrant = isfinite(x) ? (int)fmod(quadrants, 4.0) + 4 : 0;
    *sine = turning[quadrant % 4];
    *cosine = turning[(quadrant + 1) % 4];
}

static inline void sincospif(float x, float *sine, float *cosine) {
    double both[2] = {};
    sincospi(x, &both[0], &both[1]);
    *sine = (float)both[0];
    *cosine = (float)both[1];
}

// An addition that the GPU does not fuse with a product.
static inline double __dmul_rn(double a, double b) {
    return a * b;
}

static inline float __fadd_rn(float a, float b) {
    return a + b;
}

// The GPU multiplies by a reciprocal, which is flushed to zero for the largest divisors.
static inline float __fdividef(float a, float b) {
    return fabsf(b) > 8.5070592e37F ? a * (0 / b) : a / b;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#endif
