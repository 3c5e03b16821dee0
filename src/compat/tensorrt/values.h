// Sizes and sinks. Both libraries need these.
#ifndef THIMBLE_COMPAT_TENSORRT_VALUES_H
#define THIMBLE_COMPAT_TENSORRT_VALUES_H

#include "base/element.h"
#include "base/file.h"
#include "base/shape.h"

#include <inttypes.h>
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
        return FAIL(error, THIMBLE_ERROR_MEMORY, "there is no room for a copy of %" PRIu64 " bytes",
                    source->size);
    }
    return source_read(source, 0, room, size, error);
}

#endif
