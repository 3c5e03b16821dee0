// The CPU's kernel for each of format/algorithm.h.
#ifndef THIMBLE_RUNTIME_CPU_ALGORITHMS_ALGORITHMS_H
#define THIMBLE_RUNTIME_CPU_ALGORITHMS_ALGORITHMS_H

#include "runtime/cpu/launch.h"

typedef struct AlgorithmTensor {
    void *data; // NULL for an input that is left out
    thimble_type type;
} AlgorithmTensor;

typedef struct AlgorithmRun {
    Pool *pool;
    const Kernels *kernels;
    const AlgorithmTensor *inputs;
    const AlgorithmTensor *outputs;
    const Value *arguments;
    char *scratch;
    char *thread_scratch;
    size_t thread_scratch_bytes;
} AlgorithmRun;

static inline void *scratch_of_thread(const AlgorithmRun *run, int thread) {
    return run->thread_scratch + (size_t)thread * run->thread_scratch_bytes;
}

// Whether there is such a kernel, with that many tensors and arguments.
bool algorithm_has_kernel(const CpuAlgorithmHeader *header);
void run_algorithm(const HostLaunch *launch, const CpuAlgorithm *algorithm);

typedef void AlgorithmKernel(const AlgorithmRun *run);

AlgorithmKernel run_bit_cast;
AlgorithmKernel run_regions;
AlgorithmKernel run_determinant;
AlgorithmKernel run_matmul;
AlgorithmKernel run_pooling;
AlgorithmKernel run_scan;
AlgorithmKernel run_compact;
AlgorithmKernel run_scatter;
AlgorithmKernel run_top_k;
AlgorithmKernel run_nms;
AlgorithmKernel run_fourier;
AlgorithmKernel run_recurrence;

#endif
