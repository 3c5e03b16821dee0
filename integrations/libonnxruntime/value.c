#include "value.h"

#include "allocator.h"
#include "api.h"
#include "gpu_heap.h"
#include "type_info.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// ---- Making and releasing ----

static OrtStatus *measure(thimble_type type, const int64_t *dims, size_t rank, size_t *bytes) {
    *bytes = thimble_type_size(type);
    if (*bytes == 0) {
        return STATUS(ORT_NOT_IMPLEMENTED, "Thimble has no tensors of ONNX's element type %d",
                      (int)type);
    }
    if (rank > 0 && !dims) {
        return REFUSE("a tensor's shape must not be NULL");
    }
    for (size_t axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0) {
            return REFUSE("a tensor cannot have an axis of %" PRId64, dims[axis]);
        }
        if (__builtin_mul_overflow(*bytes, dims[axis], bytes) || *bytes > SIZE_MAX / 2) {
            return REFUSE("a tensor of this shape is larger than any memory");
        }
    }
    return NULL;
}

// Without `has_room` it has no data yet.
static OrtStatus *describe(const OrtMemoryInfo *memory, thimble_type type, const int64_t *dims,
                           size_t rank, bool has_room, OrtValue **result) {
    size_t bytes = 0;
    PASS_ON(measure(type, dims, rank, &bytes));
    size_t head = sizeof(OrtValue) + rank * sizeof *dims;
    OrtValue *value = malloc(head + (has_room ? HOST_ALIGNMENT + bytes : 0));
    if (!value) {
        return out_of_memory();
    }
    *value = (OrtValue){1, type, *memory, NULL, bytes, NULL, rank};
    for (size_t axis = 0; axis < rank; axis++) {
        value->dims[axis] = dims[axis];
    }
    char *end = (char *)value + head;
    value->data = has_room ? end + (0 - (uintptr_t)end) % HOST_ALIGNMENT : NULL;
    *result = value;
    return NULL;
}

static OrtStatus *CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *dims, size_t rank,
                                         ONNXTensorElementDataType type, OrtValue **result) {
    NEED(allocator);
    NEED(result);
    bool is_inline = is_host_allocator(allocator);
    OrtValue *value = NULL;
    PASS_ON(
        describe(allocator->Info(allocator), (thimble_type)type, dims, rank, is_inline, &value));
    OrtStatus *status = is_inline ? NULL : AllocatorAlloc(allocator, value->bytes, &value->data);
    if (status) {
        free(value);
        return status;
    }
    value->allocator = is_inline ? NULL : allocator;
    *result = value;
    return NULL;
}

static OrtStatus *CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *memory, void *data,
                                                 size_t room, const int64_t *dims, size_t rank,
                                                 ONNXTensorElementDataType type,
                                                 OrtValue **result) {
    NEED(memory);
    NEED(result);
    OrtValue *value = NULL;
    PASS_ON(describe(memory, (thimble_type)type, dims, rank, false, &value));
    size_t bytes = value->bytes;
    if (bytes > (data ? room : 0)) {
        free(value);
        return REFUSE("a tensor of this shape needs %zu bytes, but its buffer has %zu", bytes,
                      data ? room : 0);
    }
    value->data = data;
    *result = value;
    return NULL;
}

static OrtStatus *CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *deleter, void *data,
                                                           size_t room, const int64_t *dims,
                                                           size_t rank,
                                                           ONNXTensorElementDataType type,
                                                           OrtValue **result) {
    NEED(deleter);
    PASS_ON(CreateTensorWithDataAsOrtValue(deleter->Info(deleter), data, room, dims, rank, type,
                                           result));
    (*result)->allocator = deleter;
    return NULL;
}

static OrtStatus *create_at(const OrtMemoryInfo *memory, thimble_type type, const int64_t *dims,
                            size_t rank, OrtValue **value) {
    OrtAllocator *allocator = NULL;
    PASS_ON(allocator_of(memory, &allocator));
    return CreateTensorAsOrtValue(allocator, dims, rank, (ONNXTensorElementDataType)type, value);
}

OrtStatus *value_create(const OrtMemoryInfo *memory, thimble_type type, const thimble_shape *shape,
                        OrtValue **value) {
    return create_at(memory, type, shape->dims, (size_t)shape->rank, value);
}

OrtStatus *value_copy(const OrtValue *source, const OrtMemoryInfo *memory, OrtValue **copy) {
    OrtValue *value = NULL;
    PASS_ON(create_at(memory, source->type, source->dims, source->rank, &value));
    OrtStatus *status =
        copy_bytes(value->data, memory, source->data, &source->memory, value->bytes);
    if (status) {
        ReleaseValue(value);
        return status;
    }
    *copy = value;
    return NULL;
}

OrtValue *value_hold(const OrtValue *value) {
    OrtValue *held = (OrtValue *)value;
    held->holders++;
    return held;
}

void ReleaseValue(OrtValue *value) {
    if (value && --value->holders == 0) {
        if (value->allocator && value->data) {
            value->allocator->Free(value->allocator, value->data);
        }
        free(value);
    }
}

// ---- Reading ----

const OrtValue *fed_value(const RunFeed *feed, const char *name) {
    for (size_t i = feed->count; i-- > 0;) {
        if (strcmp(feed->names[i], name) == 0) {
            return feed->values[i];
        }
    }
    return NULL;
}

bool value_has_shape(const OrtValue *value, const thimble_shape *shape) {
    return value->rank == (size_t)shape->rank &&
           memcmp(value->dims, shape->dims, value->rank * sizeof *value->dims) == 0;
}

OrtStatus *value_view(const OrtValue *value, const thimble_port *input, thimble_tensor *tensor) {
    if (value->rank > THIMBLE_MAX_RANK) {
        return REFUSE("\"%s\" has %zu axes, and Thimble takes at most %d", input->name, value->rank,
                      THIMBLE_MAX_RANK);
    }
    *tensor = (thimble_tensor){value->type,
                               {(int)value->rank},
                               value->memory.place == PLACE_DEVICE ? THIMBLE_DEVICE : THIMBLE_HOST,
                               value->data};
    memcpy(tensor->shape.dims, value->dims, value->rank * sizeof *value->dims);
    // ONNX Runtime does not check a scalar's rank, and programs give Silero's rate with one axis.
    if (input->shape.rank == 0 && value->bytes == thimble_type_size(value->type)) {
        tensor->shape = input->shape;
    }
    return NULL;
}

static OrtStatus *IsTensor(const OrtValue *value, int *answer) {
    *answer = value != NULL;
    return NULL;
}

static OrtStatus *HasValue(const OrtValue *value, int *answer) {
    return IsTensor(value, answer);
}

static OrtStatus *IsSparseTensor(const OrtValue *value, int *answer) {
    (void)value;
    *answer = 0;
    return NULL;
}

static OrtStatus *GetValueType(const OrtValue *value, ONNXType *kind) {
    *kind = value ? ONNX_TYPE_TENSOR : ONNX_TYPE_UNKNOWN;
    return NULL;
}

static OrtStatus *GetTensorMutableData(OrtValue *value, void **data) {
    NEED(value);
    *data = value->data;
    return NULL;
}

static OrtStatus *GetTensorData(const OrtValue *value, const void **data) {
    NEED(value);
    *data = value->data;
    return NULL;
}

static OrtStatus *GetTensorSizeInBytes(const OrtValue *value, size_t *bytes) {
    NEED(value);
    *bytes = value->bytes;
    return NULL;
}

static OrtStatus *GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **memory) {
    NEED(value);
    *memory = &value->memory;
    return NULL;
}

static OrtStatus *GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **info) {
    NEED(value);
    return shape_info_of(value->type, value->dims, value->rank, info);
}

static OrtStatus *GetTypeInfo(const OrtValue *value, OrtTypeInfo **info) {
    NEED(value);
    return type_info_of(value->type, value->dims, value->rank, info);
}

static OrtStatus *GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                            ONNXTensorElementDataType *type,
                                                            const int64_t **dims, size_t *rank) {
    NEED(value);
    *type = (ONNXTensorElementDataType)value->type;
    *dims = value->rank ? value->dims : NULL;
    *rank = value->rank;
    return NULL;
}

static OrtStatus *TensorAt(OrtValue *value, const int64_t *indices, size_t count, void **element) {
    NEED(value);
    if (count != value->rank) {
        return REFUSE("a tensor of %zu axes needs as many indices, not %zu", value->rank, count);
    }
    size_t offset = 0;
    for (size_t axis = 0; axis < count; axis++) {
        if (indices[axis] < 0 || indices[axis] >= value->dims[axis]) {
            return REFUSE("index %" PRId64 " is outside axis %zu, whose size is %" PRId64,
                          indices[axis], axis, value->dims[axis]);
        }
        offset = offset * (size_t)value->dims[axis] + (size_t)indices[axis];
    }
    *element = (char *)value->data + offset * thimble_type_size(value->type);
    return NULL;
}

static OrtStatus *CopyTensors(const OrtEnv *env, const OrtValue *const *sources,
                              OrtValue *const *targets, OrtSyncStream *stream, size_t count) {
    (void)env, (void)stream;
    for (size_t i = 0; i < count; i++) {
        if (!sources[i] || !targets[i] || sources[i]->bytes != targets[i]->bytes) {
            return REFUSE("copy %zu needs two tensors of one size", i);
        }
        PASS_ON(copy_bytes(targets[i]->data, &targets[i]->memory, sources[i]->data,
                           &sources[i]->memory, sources[i]->bytes));
    }
    return NULL;
}

void give_value_calls(OrtApi *api) {
    GIVE(CreateTensorAsOrtValue);
    GIVE(CreateTensorWithDataAsOrtValue);
    GIVE(CreateTensorWithDataAndDeleterAsOrtValue);
    GIVE(ReleaseValue);
    GIVE(IsTensor);
    GIVE(HasValue);
    GIVE(IsSparseTensor);
    GIVE(GetValueType);
    GIVE(GetTensorMutableData);
    GIVE(GetTensorData);
    GIVE(GetTensorSizeInBytes);
    GIVE(GetTensorMemoryInfo);
    GIVE(GetTensorTypeAndShape);
    GIVE(GetTypeInfo);
    GIVE(GetTensorElementTypeAndShapeDataReference);
    GIVE(TensorAt);
    GIVE(CopyTensors);
}
