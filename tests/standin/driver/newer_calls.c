// The calls that CUDA 10.2 lacks. The driver in standin/old/ is built without this file.
#include "driver/state.h"

#include <string.h>

CudaResult cuDevicePrimaryCtxRelease_v2(CudaDevice device) {
    return cuDevicePrimaryCtxRelease(device);
}

CudaResult cuGraphInstantiateWithFlags(CudaGraphExec *executable, CudaGraph graph,
                                       unsigned long long flags) {
    return flags == 0 ? cuGraphInstantiate(executable, graph, NULL, NULL, 0) : CUDA_INVALID_VALUE;
}

// Kernels run one at a time here, so a programmatic dependency is an ordinary one.
CudaResult cuGraphAddDependencies_v2(CudaGraph graph, const CudaGraphNode *from,
                                     const CudaGraphNode *to, const CudaEdge *edges, size_t count) {
    ENTER(NEEDS_INIT);
    for (size_t i = 0; i < count; i++) {
        if (edges[i].from_port != edges[i].type || edges[i].to_port != 0) {
            return MISUSE(CUDA_INVALID_VALUE, "edge %zu has ports that its type lacks", i);
        }
        CHECK(graph_add_edge(graph, from[i], to[i]));
        counts.early_starts++;
    }
    return CUDA_OK;
}

static CudaResult check_shared_percent(int id, const CudaLaunchValue *value) {
    if (id != CUDA_LAUNCH_SHARED_PERCENT || value->number < 0 || value->number > 100) {
        return MISUSE(CUDA_INVALID_VALUE, "no attribute %d can be %d here", id, value->number);
    }
    return CUDA_OK;
}

CudaResult cuGraphKernelNodeSetAttribute(CudaGraphNode node, int id, const CudaLaunchValue *value) {
    ENTER(NEEDS_INIT);
    return node ? check_shared_percent(id, value) : CUDA_INVALID_VALUE;
}

CudaResult cuLaunchKernelEx(const CudaLaunchConfig *config, CudaFunction function,
                            void **parameters, void **extra) {
    for (unsigned i = 0; i < config->attribute_count; i++) {
        const CudaLaunchAttribute *attribute = &config->attributes[i];
        if (attribute->id == CUDA_LAUNCH_STARTS_EARLY) {
            __atomic_add_fetch(&counts.early_starts, attribute->value.number, __ATOMIC_RELAXED);
        } else {
            CHECK(check_shared_percent(attribute->id, &attribute->value));
        }
    }
    return cuLaunchKernel(function, config->grid[0], config->grid[1], config->grid[2],
                          config->block[0], config->block[1], config->block[2],
                          config->shared_bytes, config->stream, parameters, extra);
}

// A kernel gets only a map's first word, so that points at one of these, which last for ever.
typedef struct KnownTensor {
    TiledTensor tensor;
    struct KnownTensor *next;
} KnownTensor;

static KnownTensor *known_tensors;

static CudaResult encode_map(CudaTensorMap *map, TiledTensor tensor, const uint64_t *extents,
                             const uint64_t *strides, const uint32_t *box, bool is_valid) {
    is_valid &= box[0] == 128 && tensor.start % 16 == 0 && tensor.rank <= (int)COUNT_OF(tensor.box);
    for (int axis = 0; is_valid && axis < tensor.rank; axis++) {
        tensor.extents[axis] = extents[axis];
        tensor.strides[axis] = axis == 0 ? 1 : strides[axis - 1];
        tensor.box[axis] = box[axis];
        is_valid = extents[axis] - 1 <= UINT32_MAX && box[axis] - 1 < 256 &&
                   (axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] >> 40 == 0));
    }
    if (!is_valid) {
        return MISUSE(CUDA_INVALID_VALUE, "this is no map of swizzled lines of 128 bytes");
    }
    KnownTensor *known = known_tensors;
    while (known && memcmp(&known->tensor, &tensor, sizeof tensor) != 0) {
        known = known->next;
    }
    if (!known) {
        known = allocate(1, sizeof *known);
        *known = (KnownTensor){tensor, known_tensors};
        known_tensors = known;
    }
    *map = (CudaTensorMap){{(uintptr_t)&known->tensor}};
    return CUDA_OK;
}

static bool is_swizzled_bytes(int type, int interleave, int swizzle, int l2_promotion, int fill) {
    return type == 0 && interleave == 0 && swizzle == 3 && l2_promotion <= 3 && fill == 0;
}

CudaResult cuTensorMapEncodeTiled(CudaTensorMap *map, int type, unsigned rank, CudaAddress start,
                                  const uint64_t *extents, const uint64_t *strides,
                                  const uint32_t *box, const uint32_t *steps, int interleave,
                                  int swizzle, int l2_promotion, int fill) {
    ENTER(NEEDS_CONTEXT);
    bool is_valid = is_swizzled_bytes(type, interleave, swizzle, l2_promotion, fill);
    for (unsigned axis = 0; axis < rank; axis++) {
        is_valid &= steps[axis] == 1;
    }
    return encode_map(map, (TiledTensor){start, .rank = (int)rank}, extents, strides, box,
                      is_valid);
}

CudaResult cuTensorMapEncodeIm2col(CudaTensorMap *map, int type, unsigned rank, CudaAddress start,
                                   const uint64_t *extents, const uint64_t *strides,
                                   const int *first_corner, const int *last_corner,
                                   uint32_t channels, uint32_t pixels, const uint32_t *steps,
                                   int interleave, int swizzle, int l2_promotion, int fill) {
    ENTER(NEEDS_CONTEXT);
    TiledTensor tensor = {start, .rank = (int)rank, .pixels = pixels};
    bool is_valid = is_swizzled_bytes(type, interleave, swizzle, l2_promotion, fill) && rank == 4 &&
                    pixels - 1 < 1024;
    for (int i = 0; i < 2; i++) {
        tensor.first_corner[i] = first_corner[i];
        tensor.last_corner[i] = last_corner[i];
        is_valid &= first_corner[i] == (int8_t)first_corner[i] &&
                    last_corner[i] == (int8_t)last_corner[i] && steps[1 + i] <= 8;
    }
    const uint32_t box[] = {channels, steps[1], steps[2], 1};
    return encode_map(map, tensor, extents, strides, box, is_valid);
}

// Every context is taken to be a green one, if a share is set.
CudaResult cuCtxGetDevResource(CudaContext context, CudaResource *resource, int type) {
    ENTER(NEEDS_INIT);
    if (!context || type != CUDA_RESOURCE_MULTIPROCESSORS) {
        return MISUSE(CUDA_INVALID_VALUE, "no context, or no such resource");
    }
    long long all = setting("MULTIPROCESSORS", 8);
    *resource = (CudaResource){type, .multiprocessors = (unsigned)setting("SHARE", all)};
    return CUDA_OK;
}
