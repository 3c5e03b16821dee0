#include "builder/targets/cuda/source/early_start.h"

#include "builder/ir/layout.h"
#include "format/cuda_launch.h"

#include <inttypes.h>

bool is_resident_weight(const Tensor *tensor) {
    return tensor->is_constant && !tensor->is_streamed && tensor->output_index < 0;
}

// Most kernels let the next one start after their own wait. But a GEMV wants its weights several
// launches ahead, and in a decoder every step between two of them would hold it back.
static bool hands_over_at_once(const Kernel *kernel, const KernelLaunch *launch) {
    const Lowering *lowering = kernel->lowering;
    return launch->hands_over_at_once ||
           (lowering->graph->states.count > 0 && is_host_size(kernel, launch->blocks) &&
            plan_estimate(lowering->plan, launch->blocks) <= lowering->device->multiprocessors);
}

uint32_t early_start_flags(const Kernel *kernel, const KernelLaunch *launch, const Expr *blocks) {
    const Lowering *lowering = kernel->lowering;
    if (!lowering->device->has_early_starts) {
        return 0;
    }
    // Spread out, more clusters than that would need a second wave.
    bool has_room = launch->cluster_blocks <= 2 ||
                    plan_estimate(lowering->plan, blocks) <=
                        multiprocessors_for_clusters(lowering->device, launch->cluster_blocks);
    return CUDA_STARTS_EARLY | (has_room && !hands_over_at_once(kernel, launch) ? CUDA_SPREADS : 0);
}

// The first blocks, which are the likeliest to start early, each ask the L2 for a part.
static void append_prefetches(Text *source, const Kernel *kernel, const KernelLaunch *launch) {
    enum {
        MOST_BLOCKS = 32
    };
    const Lowering *lowering = kernel->lowering;
    int64_t blocks = plan_estimate(lowering->plan, launch->blocks);
    blocks = blocks < 1 ? 1 : blocks < MOST_BLOCKS ? blocks : MOST_BLOCKS;
    // Only a matmul gains by more than biases and scales. A map's large constant is even a table,
    // of which it may read little.
    double most =
        lowering->device->memory.cache_bytes / (kernel->node->kind == NODE_MATMUL ? 8 : 2048);
    for (int i = 0; i < kernel->tensors.count; i++) {
        const Tensor *tensor = kernel->tensors.items[i];
        int64_t bytes = is_resident_weight(tensor) ? tensor_most_bytes(tensor)->max : 0;
        if (bytes >= 16 && (double)bytes <= most) {
            text_append(source, "    prefetch_share<%" PRId64 ", %" PRId64 ">(t%d, blockIdx.x);\n",
                        bytes, blocks, i);
        }
    }
}

void append_early_work(Text *source, const Kernel *kernel, const KernelLaunch *launch) {
    if (hands_over_at_once(kernel, launch)) {
        text_append(source, "    let_next_kernel_start();\n");
    } else {
        append_prefetches(source, kernel, launch);
    }
}
