// Sizes, sinks and what marks an engine. Both libraries need these.
#ifndef THIMBLE_COMPAT_TENSORRT_VALUES_H
#define THIMBLE_COMPAT_TENSORRT_VALUES_H

#include "base/element.h"
#include "base/file.h"
#include "base/shape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <thimble/trt_runtime.h>

// SIZE_MAX if it is too large to count.
static inline size_t trt_byte_count(thimble_type type, const thimble_shape *shape) {
    size_t bytes = type_size(type);
    for (int axis = 0; axis < shape->rank; axis++) {
        bytes = __builtin_mul_overflow(bytes, shape->dims[axis], &bytes) ? SIZE_MAX : bytes;
    }
    return bytes;
}

static inline thimble_status trt_pour(const Source *source, const thimble_trt_sink *sink,
                                      thimble_error *error) {
    size_t size = (size_t)source->size;
    void *room = size == source->size ? sink->allocate(sink->user, size) : NULL;
    if (!room) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory for a copy of %" PRIu64 " bytes",
                    source->size);
    }
    return source_read(source, 0, room, size, error);
}

typedef struct HeapBytes {
    void *bytes;
    size_t size;
} HeapBytes;

// For a sink whose `user` is a HeapBytes.
static inline void *trt_allocate_on_heap(void *user, size_t size) {
    HeapBytes *heap = user;
    *heap = (HeapBytes){malloc(size), size};
    return heap->bytes;
}

// The name of the first axis of an input whose batch is implicit.
#define TRT_BATCH_AXIS "implicit batch"

static inline bool trt_has_batch_axis(const thimble_port *input) {
    return input->shape.rank > 0 && strcmp(input->dim_names[0], TRT_BATCH_AXIS) == 0;
}

// The last bytes of an engine that can be refitted. Loading ignores what follows an engine.
typedef struct RecipeTrailer {
    uint64_t start;
    char mark[16];
} RecipeTrailer;

#define RECIPE_MARK "thimble refit 1"

// 0 if the engine has no recipe.
static inline uint64_t trt_recipe_start(const Source *engine) {
    RecipeTrailer trailer;
    uint64_t end = engine->size - sizeof trailer;
    bool has_one = engine->size > sizeof trailer &&
                   source_read(engine, end, &trailer, sizeof trailer, NULL) == THIMBLE_OK &&
                   memcmp(trailer.mark, RECIPE_MARK, sizeof trailer.mark) == 0 &&
                   trailer.start < end;
    return has_one ? trailer.start : 0;
}

#endif
