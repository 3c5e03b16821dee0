#include "runtime/cpu/algorithms/algorithms.h"

static const struct {
    AlgorithmKernel *run;
    uint32_t input_count;
    uint32_t output_count;
    uint32_t argument_count;
} ALGORITHMS[ALGORITHM_COUNT] = {
    [ALGORITHM_BIT_CAST] = {run_bit_cast, 1, 1, BIT_CAST_ARGUMENTS},
    [ALGORITHM_REGIONS] = {run_regions, REGIONS_INPUTS, 1, REGIONS_ARGUMENTS},
    [ALGORITHM_DETERMINANT] = {run_determinant, 1, 1, DETERMINANT_ARGUMENTS},
    [ALGORITHM_MATMUL] = {run_matmul, 2, 1, MATMUL_ARGUMENTS},
    [ALGORITHM_POOL] = {run_pooling, 2, 1, POOL_ARGUMENTS},
    [ALGORITHM_SCAN] = {run_scan, 1, 1, SCAN_ARGUMENTS},
    [ALGORITHM_COMPACT] = {run_compact, 1, 2, COMPACT_ARGUMENTS},
    [ALGORITHM_SCATTER] = {run_scatter, 3, 1, SCATTER_ARGUMENTS},
    [ALGORITHM_TOP_K] = {run_top_k, 1, 3, TOP_K_ARGUMENTS},
    [ALGORITHM_NMS] = {run_nms, NMS_INPUTS, 2, NMS_ARGUMENTS},
    [ALGORITHM_FOURIER] = {run_fourier, 2, 1, FOURIER_ARGUMENTS},
    [ALGORITHM_RECURRENCE] = {run_recurrence, RECURRENCE_INPUTS, 3, RECURRENCE_ARGUMENTS},
};

bool algorithm_has_kernel(const CpuAlgorithmHeader *header) {
    return header->kind < ALGORITHM_COUNT &&
           header->input_count == ALGORITHMS[header->kind].input_count &&
           header->output_count == ALGORITHMS[header->kind].output_count &&
           header->argument_count == ALGORITHMS[header->kind].argument_count;
}

void run_algorithm(const HostLaunch *launch, const CpuAlgorithm *algorithm) {
    const CpuAlgorithmHeader *header = algorithm->header;
    AlgorithmTensor tensors[MAX_ALGORITHM_TENSORS];
    Value arguments[MAX_ALGORITHM_ARGUMENTS];
    for (uint32_t i = 0; i < header->input_count + header->output_count; i++) {
        const CpuTensor *tensor = &algorithm->inputs[i]; // the outputs follow the inputs
        tensors[i].data =
            tensor->operand == CPU_NONE ? NULL : launch_operand(launch, tensor->operand);
        tensors[i].type = (thimble_type)tensor->element_type;
    }
    for (uint32_t i = 0; i < header->argument_count; i++) {
        arguments[i] = launch->sizes[algorithm->arguments[i]];
    }
    const AlgorithmRun run = {.pool = launch->pool,
                              .kernels = launch->kernels,
                              .inputs = tensors,
                              .outputs = tensors + header->input_count,
                              .arguments = arguments,
                              .scratch = launch_operand(launch, header->scratch),
                              .thread_scratch = launch_operand(launch, header->thread_scratch),
                              .thread_scratch_bytes =
                                  (size_t)launch_size(launch, header->thread_scratch_bytes)};
    ALGORITHMS[header->kind].run(&run);
}
