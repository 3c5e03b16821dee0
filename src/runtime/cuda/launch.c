#include "runtime/cuda/launch.h"

#include "runtime/cuda/tensor_map.h"
#include "runtime/cuda/upload.h"

#include <inttypes.h>

_Static_assert(sizeof(void *) == sizeof(Value), "every kernel parameter takes 8 bytes");

static const CudaLaunchAttribute EARLY = {CUDA_LAUNCH_STARTS_EARLY, {1}};
static const CudaLaunchAttribute ALL_SHARED = {CUDA_LAUNCH_SHARED_PERCENT, {100}};

static int64_t blocks_of(const Launch *launch) {
    return sizes_integer(&launch->context->geometry.sizes, launch->step->words[CUDA_WORD_BLOCKS]);
}

bool launch_is_empty(const Launch *launch) {
    return launch->step->kind != STEP_LAUNCH || blocks_of(launch) <= 0;
}

thimble_status kernel_call_describe(const Launch *launch, KernelCall *call, thimble_error *error) {
    thimble_context *context = launch->context;
    const PlanStep *step = launch->step;
    int64_t blocks = blocks_of(launch);
    if (blocks > INT32_MAX) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "step \"%s\" would need %" PRId64 " blocks, more than a GPU can launch. Use "
                    "smaller shapes",
                    step->name, blocks);
    }
    void **parameter = call->parameters;
    for (uint32_t i = 0; i < step->operand_count; i++) {
        *parameter++ = (void *)&context->addresses[step->operands[i]];
    }
    size_t first_map = step->word_count - cuda_map_count(step->words) * CUDA_MAP_WORDS;
    for (size_t i = CUDA_FIXED_WORDS; i < first_map; i++) {
        *parameter++ = &context->geometry.sizes.values[step->words[i]];
    }
    for (size_t i = 0; i < cuda_map_count(step->words); i++) {
        const uint32_t *words = step->words + first_map + i * CUDA_MAP_WORDS;
        TRY(tensor_map_encode(launch, words, &call->maps[i], error));
        *parameter++ = &call->maps[i];
    }
    if (step->words[CUDA_WORD_THREADS] & CUDA_IS_PERSISTENT) {
        blocks = (int64_t)smaller_of((size_t)blocks, (size_t)context->engine->multiprocessors);
    }
    int64_t blocks_for_each = (blocks - 1) / context->engine->multiprocessors + 1;
    call->overlap = plan_overlap(&context->engine->gpu, step->words, blocks_for_each);
    call->node = (CudaKernelNode){
        .function = cuda_function_of(context->engine, step->words[CUDA_WORD_KERNEL]),
        .grid = {(unsigned)blocks, 1, 1},
        .block = {cuda_block_threads(step->words), 1, 1},
        .shared_bytes = call->overlap.shared_bytes,
        .parameters = call->parameters};
    return THIMBLE_OK;
}

static thimble_status check_step(const Launch *launch, CudaResult result, const char *action,
                                 thimble_error *error) {
    thimble_status status = cuda_check(launch->context->engine->gpu.driver, result, action, error);
    if (status != THIMBLE_OK) {
        error_append(error, ". The step was \"%s\" (%s)", launch->step->name, launch->step->kernel);
    }
    return status;
}

static CudaResult launch_early(const CudaDriver *driver, const KernelCall *call,
                               CudaStream stream) {
    const CudaKernelNode *node = &call->node;
    const CudaLaunchAttribute attributes[] = {EARLY, ALL_SHARED};
    const CudaLaunchConfig config = {.grid = {node->grid[0], 1, 1},
                                     .block = {node->block[0], 1, 1},
                                     .shared_bytes = node->shared_bytes,
                                     .stream = stream,
                                     .attributes = attributes,
                                     .attribute_count = call->overlap.leaves_room ? 2 : 1};
    return driver->cuLaunchKernelEx(&config, node->function, node->parameters, NULL);
}

thimble_status launch_on_stream(const Launch *launch, CudaStream stream, bool follows_kernel,
                                thimble_error *error) {
    if (launch_is_empty(launch)) {
        return THIMBLE_OK;
    }
    KernelCall call;
    TRY(kernel_call_describe(launch, &call, error));
    const CudaDriver *driver = launch->context->engine->gpu.driver;
    const CudaKernelNode *node = &call.node;
    CudaResult result =
        follows_kernel && call.overlap.starts_early
            ? launch_early(driver, &call, stream)
            : driver->cuLaunchKernel(node->function, node->grid[0], 1, 1, node->block[0], 1, 1,
                                     node->shared_bytes, stream, node->parameters, NULL);
    return check_step(launch, result, "launch a kernel", error);
}

thimble_status chain_append(KernelChain *chain, const Launch *launch, thimble_error *error) {
    const CudaDriver *driver = launch->context->engine->gpu.driver;
    if (!chain->graph) {
        CudaGraph graph = NULL;
        TRY(cuda_check(driver, driver->cuGraphCreate(&graph, 0), "create a graph", error));
        chain->graph = graph;
    }
    KernelCall call;
    TRY(kernel_call_describe(launch, &call, error));
    CudaGraphNode node = NULL;
    bool is_first = chain->length == 0;
    bool overlaps = !is_first && call.overlap.starts_early;
    bool follows = !is_first && !overlaps;
    CudaResult result = driver->cuGraphAddKernelNode(
        &node, chain->graph, follows ? &chain->last : NULL, follows ? 1 : 0, &call.node);
    if (result == CUDA_OK && overlaps) {
        const CudaEdge edge = {.from_port = CUDA_PORT_PROGRAMMATIC, .type = CUDA_EDGE_PROGRAMMATIC};
        result = driver->cuGraphAddDependencies_v2(chain->graph, &chain->last, &node, &edge, 1);
    }
    if (result == CUDA_OK && call.overlap.leaves_room) {
        result = driver->cuGraphKernelNodeSetAttribute(node, ALL_SHARED.id, &ALL_SHARED.value);
    }
    TRY(check_step(launch, result, "add a kernel to a graph", error));
    chain->last = node;
    chain->length++;
    return THIMBLE_OK;
}

thimble_status chain_instantiate(KernelChain *chain, const CudaDriver *driver,
                                 thimble_error *error) {
    if (chain->length == 0) {
        return THIMBLE_OK;
    }
    CudaGraphExec executable = NULL;
    CudaResult result = driver->cuGraphInstantiateWithFlags
                            ? driver->cuGraphInstantiateWithFlags(&executable, chain->graph, 0)
                            : driver->cuGraphInstantiate(&executable, chain->graph, NULL, NULL, 0);
    TRY(cuda_check(driver, result, "instantiate a graph", error));
    chain->executable = executable;
    return THIMBLE_OK;
}

thimble_status chain_launch(const KernelChain *chain, const CudaDriver *driver, CudaStream stream,
                            thimble_error *error) {
    return cuda_check(driver, driver->cuGraphLaunch(chain->executable, stream), "launch a graph",
                      error);
}

void chain_destroy(KernelChain *chain, const CudaDriver *driver) {
    if (chain->executable) {
        driver->cuGraphExecDestroy(chain->executable);
    }
    if (chain->graph) {
        driver->cuGraphDestroy(chain->graph);
    }
    *chain = (KernelChain){0};
}
