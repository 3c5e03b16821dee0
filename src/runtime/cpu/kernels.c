#include "runtime/cpu/kernels.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

#if defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

typedef struct Features {
    unsigned eax;
    unsigned ebx;
    unsigned ecx;
    unsigned edx;
} Features;

// Older compilers have no names for most of the bits.
static Features features(unsigned leaf, unsigned subleaf) {
    Features bits = {0};
    __get_cpuid_count(leaf, subleaf, &bits.eax, &bits.ebx, &bits.ecx, &bits.edx);
    return bits;
}

// The compiler's checks include whether the system saves the wide registers.
static bool has_avx2(void) {
    return (features(1, 0).ecx & bit_F16C) && __builtin_cpu_supports("avx2") &&
           __builtin_cpu_supports("fma");
}

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx512_vnni(void) {
    const unsigned vnni = 1U << 11;
    return has_avx512() && (features(7, 0).ecx & vnni);
}

// From Zen 3 on, two adders work beside the two multiply-add units.
static bool has_spare_adders(void) {
    const unsigned zen_3 = 0x19;
    unsigned signature = features(1, 0).eax;
    unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    return __builtin_cpu_is("amd") && family >= zen_3;
}

#if defined(COMPILES_MATRIX_EXTENSIONS)
static bool has_avx512_bf16(void) {
    const unsigned bf16 = 1U << 5;
    return has_avx512_vnni() && (features(7, 1).eax & bf16);
}

// Linux saves the tiles only for a process that asks, since they enlarge a signal's frame.
static bool may_use_tiles(void) {
#if defined(__linux__)
    const long request_permission = 0x1023;
    const long tile_data = 18;
    return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
    return false;
#endif
}

static bool has_amx(void) {
    const unsigned bf16_tiles_and_int8 = 1U << 22 | 1U << 24 | 1U << 25;
    return has_avx512_bf16() && (features(7, 0).edx & bf16_tiles_and_int8) == bf16_tiles_and_int8 &&
           may_use_tiles();
}
#endif
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static bool has_dot_products(void) {
    const unsigned long dot_products = 1UL << 20; // older headers have no name for it
    return getauxval(AT_HWCAP) & dot_products;
}

#if defined(COMPILES_MATRIX_EXTENSIONS)
static bool has_fp16(void) {
    const unsigned long fp16 = 1UL << 10;
    return has_dot_products() && (getauxval(AT_HWCAP) & fp16);
}

static bool has_bf16(void) {
    const unsigned long more_capabilities = 26; // AT_HWCAP2, which glibc 2.17 lacks
    const unsigned long bf16 = 1UL << 14;
    return has_fp16() && (getauxval(more_capabilities) & bf16);
}
#endif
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
    bool (*is_quickest)(void);  // NULL if it is, wherever it runs and no earlier one does
} Variant;

// Best first.
static const Variant VARIANTS[] = {
#if defined(__x86_64__)
#if defined(COMPILES_MATRIX_EXTENSIONS)
    {&AMX_KERNELS, has_amx},
    {&AVX512_ZEN_KERNELS, has_avx512_bf16, has_spare_adders},
#endif
    {&AVX512_VNNI_KERNELS, has_avx512_vnni},
    {&AVX512_KERNELS, has_avx512},
    {&AVX2_ZEN_KERNELS, has_avx2, has_spare_adders},
    {&AVX2_KERNELS, has_avx2},
#elif defined(__aarch64__)
#if defined(COMPILES_MATRIX_EXTENSIONS) && defined(__linux__)
    {&NEON_BF16_KERNELS, has_bf16},
    {&NEON_FP16_KERNELS, has_fp16},
#endif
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
        bool is_wanted = takes_any ? !variant->is_quickest || variant->is_quickest()
                                   : strcmp(wanted, variant->kernels->name) == 0;
        if (is_wanted && is_usable(variant)) {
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
