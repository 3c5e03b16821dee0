// The CUDA back end, for one architecture.
#include "builder/ir/group.h"
#include "builder/support/folders.h"
#include "builder/targets/cuda/algorithms/algorithms.h"
#include "builder/targets/cuda/chains/chain_form.h"
#include "builder/targets/cuda/compiler/nvrtc_search.h"
#include "builder/targets/cuda/lower.h"
#include "builder/targets/cuda/products/chunks.h"
#include "builder/targets/cuda/statistics/statistics.h"
#include "builder/targets/lower_plugin.h"
#include "builder/targets/targets.h"

typedef struct CudaTarget {
    Target base;
    Graph *graph;
    GpuChoice gpu;
    DeviceTraits device;
    const char *cache_directory;
    KernelSet kernels;
    TimingCache timings;
    bool is_trial;
} CudaTarget;

static bool can_read(const Target *target, const Node *node, OperandSide side,
                     const Expr *operand) {
    return product_can_read(&((const CudaTarget *)target)->device, node, side, operand);
}

static bool gains_by_absorbing(const Target *target, const Node *conv, const Expr *operand) {
    return product_gains_by_absorbing(&((const CudaTarget *)target)->device, conv, operand);
}

static bool can_fuse(const Target *target, const Node *group) {
    if (group->group->kind == GROUP_PROJECTION) {
        return projection_fits(group);
    }
    if (group->group->kind == GROUP_EXCITATION) {
        return excitation_fits(&((const CudaTarget *)target)->device, group);
    }
    return attention_fits(&((const CudaTarget *)target)->device, group);
}

static double chain_saving(const Target *target, const ConvChain *chain) {
    const DeviceTraits *device = &((const CudaTarget *)target)->device;
    return (take_chain_apart(chain, &(ChainForm){0}) ? depthwise_chain_saving
                                                     : dense_chain_saving)(device, chain);
}

// A band must keep every multiprocessor busy.
static BandLimits band_limits(int64_t multiprocessors) {
    enum {
        FEWEST_MULTIPROCESSORS = 16,
        ELEMENTS_FOR_EACH = 128 << 10,
        ROWS_FOR_FEW = 256,
        ROWS_FOR_MANY = 1024
    };
    bool has_many = multiprocessors > FEWEST_MULTIPROCESSORS;
    return (BandLimits){ELEMENTS_FOR_EACH * (has_many ? multiprocessors : FEWEST_MULTIPROCESSORS),
                        has_many ? ROWS_FOR_MANY : ROWS_FOR_FEW};
}

static void lower_map(const Lowering *lowering, const Node *map) {
    const Expr *is_needed = expr_not(attention_takes_over(lowering, map));
    const Lowering needed = lowering_if(lowering, is_needed);
    if (!expr_is(is_needed, 0)) {
        lower_with_statistics(expr_is(is_needed, 1) ? lowering : &needed, map);
    }
}

static void lower(Target *target, PlanBuilder *plan, const Node *node) {
    CudaTarget *cuda = (CudaTarget *)target;
    Lowering lowering = {.graph = cuda->graph,
                         .plan = plan,
                         .device = &cuda->device,
                         .kernels = &cuda->kernels,
                         .timings = &cuda->timings,
                         .is_trial = cuda->is_trial};
    if (node->opaque && node->opaque->algorithm) {
        cuda_lower_algorithm(&lowering, node);
    } else if (node->opaque) {
        cuda_lower_plugin(&lowering, node);
    } else if (node->group && node->group->kind == GROUP_CONV_CHAIN) {
        const ConvChain chain = conv_chain_of(node);
        (take_chain_apart(&chain, &(ChainForm){0}) ? cuda_lower_depthwise_chain
                                                   : cuda_lower_dense_chain)(&lowering, &chain);
    } else if (node->group ? node->group->kind == GROUP_PROJECTION : node->kind == NODE_MATMUL) {
        cuda_lower_projection(&lowering, node);
    } else if (node->group && node->group->kind == GROUP_EXCITATION) {
        cuda_lower_excitation(&lowering, node);
    } else if (node->group) {
        cuda_lower_attention(&lowering, node);
    } else if (node->kind == NODE_MAP) {
        lower_map(&lowering, node);
    } else if (!try_lower_depthwise(&lowering, node)) {
        cuda_lower_product(&lowering, node);
    }
}

static void write_code(Target *target, EngineWriter *writer, PlanTarget *result) {
    CudaTarget *cuda = (CudaTarget *)target;
    Work *work = cuda->graph->work;
    CompileJob *jobs = cuda->kernels.jobs.items;
    int count = cuda->kernels.jobs.count;
    int version = cuda_compile(work, cuda->gpu, cuda->cache_directory, jobs, count);

    PlanKernel *kernels = WORK_NEW(work, PlanKernel, (size_t)count);
    for (int i = 0; i < count; i++) {
        kernels[i].entry = jobs[i].name;
        if (jobs[i].cubin_size > 0) {
            work_check(work, engine_writer_add_code(writer, jobs[i].cubin, jobs[i].cubin_size,
                                                    &kernels[i].cubin, work_error(work)));
        }
        if (jobs[i].ptx_size > 0 && !jobs[i].is_architecture_specific) {
            work_check(work, engine_writer_add_code(writer, jobs[i].ptx, jobs[i].ptx_size,
                                                    &kernels[i].ptx, work_error(work)));
        }
    }
    *result = (PlanTarget){(uint32_t)cuda->device.architecture, (uint32_t)version, (uint32_t)count,
                           kernels};
}

static int compiler_version(GpuChoice gpu) {
    Nvrtc nvrtc;
    return nvrtc_find(&nvrtc, gpu, NULL) == THIMBLE_OK ? nvrtc.version : 0;
}

Target *cuda_target_create(Graph *graph, GpuChoice gpu, const thimble_build_options *options) {
    CudaTarget *cuda = WORK_NEW(graph->work, CudaTarget, 1);
    *cuda = (CudaTarget){.base = {.device = THIMBLE_DEVICE_CUDA,
                                  .row_alignment = HALF_CHUNK,
                                  .epilogues_work_in_place = true,
                                  .weight_lanes = 1,
                                  .can_read = can_read,
                                  .packed_weight = cuda_packed_weight,
                                  .chain_saving = chain_saving,
                                  .gains_by_absorbing = gains_by_absorbing,
                                  .can_fuse = can_fuse,
                                  .lower = lower,
                                  .write_code = write_code},
                         .graph = graph,
                         .gpu = gpu,
                         .device = device_traits(gpu),
                         .cache_directory = cache_part(graph->work, options, KERNEL_PART),
                         .kernels.by_source = {graph->work},
                         .timings =
                             timing_cache_read(graph->work, options->timing_cache, options->tune),
                         .is_trial = options->tune};
    cuda->base.band_limits = band_limits(cuda->device.multiprocessors);
    timing_cache_keep_device(&cuda->timings, gpu.architecture, gpu.multiprocessors);
    if (options->portable) {
        device_make_portable(&cuda->device);
    }
    if (cuda->device.has_wgmma) {
        device_suit_compiler(&cuda->device, compiler_version(gpu));
    }
    return &cuda->base;
}
