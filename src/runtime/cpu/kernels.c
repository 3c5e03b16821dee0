#include "runtime/cpu/kernels.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

// The compiler's checks include whether the system saves the wide registers.
static bool has_avx2(void) {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    return has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx512_vnni(void) {
    const unsigned vnni = 1U << 11; // older compilers have no name for it
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    return has_avx512() && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & vnni);
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static bool has_dot_products(void) {
    const unsigned long dot_products = 1UL << 20; // older headers have no name for it
    return getauxval(AT_HWCAP) & dot_products;
}
#elif defined(__aarch64__)
static bool has_dot_products(void) {
#if defined(__ARM_FEATURE_DOTPROD)
    return true;
#else
    return false;
#endif
}
#endif

typedef struct Variant {
    const Kernels *kernels;
    bool (*is_supported)(void); // NULL if every processor of this architecture runs it
} Variant;

// Best first.
static const Variant VARIANTS[] = {
#if defined(__x86_64__)
    {&AVX512_VNNI_KERNELS, has_avx512_vnni},
    {&AVX512_KERNELS, has_avx512},
    {&AVX2_KERNELS, has_avx2},
#elif defined(__aarch64__)
    {&NEON_DOT_KERNELS, has_dot_products},
    {&NEON_KERNELS, NULL},
#endif
    {&SCALAR_KERNELS, NULL},
};

static bool is_usable(const Variant *variant) {
    return !variant->is_supported || variant->is_supported();
}

thimble_status choose_kernels(const Kernels **kernels, thimble_error *error) {
    const char *wanted = getenv("THIMBLE_CPU");
    bool takes_any = !wanted || !*wanted;
    for (size_t i = 0; i < COUNT_OF(VARIANTS); i++) {
        const Variant *variant = &VARIANTS[i];
        if ((takes_any || strcmp(wanted, variant->kernels->name) == 0) && is_usable(variant)) {
            *kernels = variant->kernels;
            return THIMBLE_OK;
        }
    }
    error_set(error, THIMBLE_ERROR_ARGUMENT,
              "THIMBLE_CPU is \"%s\", which this processor does not run; unset it, or use one of:",
              wanted);
    for (size_t i = 0; i < COUNT_OF(VARIANTS); i++) {
        if (is_usable(&VARIANTS[i])) {
            error_append(error, " %s", VARIANTS[i].kernels->name);
        }
    }
    return THIMBLE_ERROR_ARGUMENT;
}
