// Prints the GFLOP/s that one x86-64 core reaches on fused multiply-adds alone.
//
//     fma_peak avx512|avx2
#include <immintrin.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    CHAINS = 12, // independent, and enough to hide the latency on two units
    TURNS = 20 * 1000 * 1000
};

// The empty assembly keeps each chain in a register of its own, and keeps the work from being cut.
__attribute__((target("avx512f"))) static int run_avx512(void) {
    __m512 factor = _mm512_set1_ps(0.5F);
    __m512 sums[CHAINS] = {0};
    for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) {
            sums[i] = _mm512_fmadd_ps(sums[i], factor, factor);
            __asm__ volatile("" : "+v"(sums[i]));
        }
    }
    return sizeof factor / sizeof(float);
}

__attribute__((target("avx2,fma"))) static int run_avx2(void) {
    __m256 factor = _mm256_set1_ps(0.5F);
    __m256 sums[CHAINS] = {0};
    for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) {
            sums[i] = _mm256_fmadd_ps(sums[i], factor, factor);
            __asm__ volatile("" : "+x"(sums[i]));
        }
    }
    return sizeof factor / sizeof(float);
}

static double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(int count, char **arguments) {
    const char *name = count == 2 ? arguments[1] : "";
    double start = now_seconds();
    int lanes = 0;
    if (strcmp(name, "avx512") == 0 && __builtin_cpu_supports("avx512f")) {
        lanes = run_avx512();
    } else if (strcmp(name, "avx2") == 0 && __builtin_cpu_supports("fma")) {
        lanes = run_avx2();
    } else {
        fprintf(stderr, "usage: fma_peak avx512|avx2, on a processor that has it\n");
        return 2;
    }
    printf("%g\n", 2e-9 * lanes * CHAINS * TURNS / (now_seconds() - start));
    return 0;
}
