// What choosing a kernel needs to know about a GPU.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_DEVICE_H
#define THIMBLE_BUILDER_TARGETS_CUDA_DEVICE_H

#include "builder/targets/cuda/boards.h"

#include <stdbool.h>

enum {
    WARP_THREADS = 32
};

// A GPU to build for.
typedef struct GpuChoice {
    int architecture;
    int multiprocessors; // 0 if that is not known
    int driver_version;  // 11040 for CUDA 11.4; 0 if that is not known
    int ordinal;         // at which to look for such a GPU on this machine
    MemorySystem memory; // 0 if that is not known
} GpuChoice;

// The kinds of arithmetic for a GEMM.
typedef enum Family {
    FAMILY_FLOAT32,
    FAMILY_HALF2, // two halves at once, without tensor cores
    FAMILY_DP4A,  // dp4a
    FAMILY_WMMA,  // Xavier's tensor cores for INT8
    FAMILY_VOLTA, // Volta's tensor cores for FP16
    FAMILY_MMA,
    FAMILY_WGMMA,
    FAMILY_TMA,   // wgmma, in kernels/persistent_gemm.cu
    FAMILY_PATCH, // mma, in kernels/conv_patch.cu
    FAMILY_COUNT
} Family;

// Whether it is made of each thread's own multiply-adds.
static inline bool is_plain_arithmetic(Family family) {
    return family == FAMILY_FLOAT32 || family == FAMILY_HALF2 || family == FAMILY_DP4A;
}

static inline bool uses_wgmma(Family family) {
    return family == FAMILY_WGMMA || family == FAMILY_TMA;
}

// Whether it runs on the tensor cores from Turing on.
static inline bool is_turing_or_later(Family family) {
    return family == FAMILY_MMA || uses_wgmma(family) || family == FAMILY_PATCH;
}

typedef struct DeviceTraits {
    int architecture;
    int multiprocessors;
    int shared_bytes;       // the most that one block can opt in to
    int all_shared_bytes;   // of one multiprocessor
    int block_registers;    // the most that one block can have
    int floats_per_clock;   // multiply-adds of one multiprocessor
    Family half_family;     // the fastest for FP16, short of wgmma
    int products_per_clock; // that one multiprocessor sustains in it
    Family int8_family;
    bool has_async_copies;
    bool has_clusters;
    bool has_early_starts; // programmatic dependent launch
    bool has_wgmma;
    bool has_byte_wgmma;
    MemorySystem memory;
} DeviceTraits;

// Where only the architecture is known, a typical board is assumed.
DeviceTraits device_traits(GpuChoice gpu);
// For the whole GPU to read or write so many bytes. `working_set` is all the bytes that are touched
// between two uses of one of them, which decides how many the L2 still has.
double moving_clocks(const DeviceTraits *device, double bytes, double working_set);
// A cluster stays within one group of multiprocessors, so large ones leave some idle.
int multiprocessors_for_clusters(const DeviceTraits *device, int cluster_blocks);
// Leaves only what that NVRTC compiles: 12040 for 12.4.
void device_suit_compiler(DeviceTraits *device, int version);
// Leaves only what every later GPU has too.
void device_make_portable(DeviceTraits *device);

#endif
