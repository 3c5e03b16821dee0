#include "runtime/cuda/tensor_map.h"

#include "format/cuda_launch.h"

// The driver's values.
enum {
    ELEMENTS_ARE_BYTES = 0,
    NO_INTERLEAVE = 0,
    SWIZZLE_128_BYTES = 3,
    L2_FETCHES_128_BYTES = 2,
    FILL_WITH_ZEROS = 0
};

thimble_status tensor_map_encode(const Launch *launch, const uint32_t *words, CudaTensorMap *map,
                                 thimble_error *error) {
    const thimble_context *context = launch->context;
    const Sizes *sizes = &context->geometry.sizes;
    const CudaDriver *driver = context->engine->gpu.driver;
    if (!driver->cuTensorMapEncodeTiled || !driver->cuTensorMapEncodeIm2col) {
        return FAIL(error, THIMBLE_ERROR_DEVICE,
                    "the NVIDIA driver is too old for step \"%s\". Update it to CUDA 12 or later",
                    launch->step->name);
    }
    uint64_t extents[CUDA_MAP_MAX_RANK];
    uint64_t strides[CUDA_MAP_MAX_RANK];
    uint32_t box[CUDA_MAP_MAX_RANK];
    for (size_t axis = 0; axis < CUDA_MAP_MAX_RANK; axis++) {
        extents[axis] = (uint64_t)sizes_integer(sizes, words[CUDA_MAP_EXTENTS + axis]);
        strides[axis] = (uint64_t)sizes_integer(sizes, words[CUDA_MAP_STRIDES + axis]);
        box[axis] = (uint32_t)sizes_integer(sizes, words[CUDA_MAP_BOX + axis]);
    }
    int64_t operand = sizes_integer(sizes, words[CUDA_MAP_OPERAND]);
    int64_t rank = sizes_integer(sizes, words[CUDA_MAP_RANK]);
    uint32_t pixels = (uint32_t)sizes_integer(sizes, words[CUDA_MAP_PIXELS]);
    if (operand < 0 || operand >= launch->step->operand_count || rank < 1 ||
        rank > CUDA_MAP_MAX_RANK || (pixels > 0 && rank != 4)) {
        return FAIL(error, THIMBLE_ERROR_ENGINE, "step \"%s\" has an invalid tensor map",
                    launch->step->name);
    }
    CudaAddress start = (uintptr_t)context->addresses[launch->step->operands[operand]] +
                        (uint64_t)sizes_integer(sizes, words[CUDA_MAP_OFFSET]);
    int corners[4];
    for (size_t i = 0; i < COUNT_OF(corners); i++) {
        corners[i] = (int)sizes_integer(sizes, words[CUDA_MAP_CORNERS + i]);
    }
    const uint32_t steps[CUDA_MAP_MAX_RANK] = {1, pixels ? box[1] : 1, pixels ? box[2] : 1, 1, 1};
    CudaResult result =
        pixels ? driver->cuTensorMapEncodeIm2col(map, ELEMENTS_ARE_BYTES, (unsigned)rank, start,
                                                 extents, strides + 1, corners, corners + 2, box[0],
                                                 pixels, steps, NO_INTERLEAVE, SWIZZLE_128_BYTES,
                                                 L2_FETCHES_128_BYTES, FILL_WITH_ZEROS)
               : driver->cuTensorMapEncodeTiled(map, ELEMENTS_ARE_BYTES, (unsigned)rank, start,
                                                extents, strides + 1, box, steps, NO_INTERLEAVE,
                                                SWIZZLE_128_BYTES, L2_FETCHES_128_BYTES,
                                                FILL_WITH_ZEROS);
    return cuda_check(driver, result, "describe a tensor to the GPU", error);
}
