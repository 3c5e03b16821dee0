// Tensors, on the host or on a GPU.
#ifndef THIMBLE_LIBONNXRUNTIME_VALUE_H
#define THIMBLE_LIBONNXRUNTIME_VALUE_H

#include "memory_info.h"

#include <stdatomic.h>

struct OrtValue {
    atomic_int holders; // a binding and its caller may each have it
    thimble_type type;
    OrtMemoryInfo memory;
    void *data;
    size_t bytes;
    OrtAllocator *allocator; // frees `data`, unless that is the caller's or follows `dims`
    size_t rank;
    int64_t dims[];
};

// The inputs of a run.
typedef struct RunFeed {
    const char *const *names;
    const OrtValue *const *values; // NULL leaves an optional input out
    size_t count;
} RunFeed;

// NULL if there is none.
const OrtValue *fed_value(const RunFeed *feed, const char *name);

OrtStatus *value_create(const OrtMemoryInfo *memory, thimble_type type, const thimble_shape *shape,
                        OrtValue **value);
OrtStatus *value_copy(const OrtValue *source, const OrtMemoryInfo *memory, OrtValue **copy);
OrtValue *value_hold(const OrtValue *value);
void ReleaseValue(OrtValue *value);

bool value_has_shape(const OrtValue *value, const thimble_shape *shape);
// As an engine takes it for this input.
OrtStatus *value_view(const OrtValue *value, const thimble_port *input, thimble_tensor *tensor);

#endif
