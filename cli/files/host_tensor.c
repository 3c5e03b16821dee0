#include "files/host_tensor.h"

#include "arguments/shapes.h"
#include "base/element.h"
#include "base/system.h"

#include <math.h>

enum {
    CACHE_LINE = 64
};

int64_t tensor_bytes(thimble_type type, const thimble_shape *shape) {
    int64_t elements = shape_elements(shape);
    if (elements < 0 || elements > PTRDIFF_MAX / (int64_t)sizeof(double)) {
        return THIMBLE_UNKNOWN;
    }
    return elements * (int64_t)thimble_type_size(type);
}

thimble_status host_tensor_allocate(HostTensor *tensor, thimble_type type,
                                    const thimble_shape *shape, thimble_error *error) {
    int64_t bytes = tensor_bytes(type, shape);
    uint8_t *data = bytes < 0 ? NULL : host_allocate(bytes ? (size_t)bytes : 1, CACHE_LINE);
    if (!data) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "there is not enough memory for %s %s",
                    thimble_type_name(type), written_shape(shape).text);
    }
    *tensor = (HostTensor){type, *shape, (size_t)shape_elements(shape), data};
    return THIMBLE_OK;
}

thimble_status host_tensor_allocate_in(HostTensor *tensor, InputHome home, thimble_type type,
                                       const thimble_shape *shape, thimble_error *error) {
    // An empty input has no buffer in a context, and readers expect a pointer.
    if (!home.context || tensor_bytes(type, shape) <= 0) {
        return host_tensor_allocate(tensor, type, shape, error);
    }
    void *data = NULL;
    TRY(thimble_context_input_buffer(home.context, home.index, shape, &data, error));
    *tensor = (HostTensor){type, *shape, (size_t)shape_elements(shape), data, true};
    return THIMBLE_OK;
}

void host_tensor_release(HostTensor *tensor) {
    if (!tensor->is_in_context) {
        host_release(tensor->data);
    }
    *tensor = (HostTensor){0};
}

thimble_tensor host_tensor_view(const HostTensor *tensor) {
    return (thimble_tensor){tensor->type, tensor->shape, THIMBLE_HOST, tensor->data};
}

static double round_within(double value, double least, double most) {
    return fmin(fmax(nearbyint(value), least), most);
}

void host_tensor_set(HostTensor *tensor, size_t index, double value) {
    const double largest_exact = 0x1p53;
    void *data = tensor->data;
    switch (tensor->type) {
    case THIMBLE_FLOAT32:
        ((float *)data)[index] = (float)value;
        break;
    case THIMBLE_FLOAT64:
        ((double *)data)[index] = value;
        break;
    case THIMBLE_FLOAT16:
        ((uint16_t *)data)[index] = float_to_float16((float)value);
        break;
    case THIMBLE_BFLOAT16:
        ((uint16_t *)data)[index] = float_to_bfloat16((float)value);
        break;
    case THIMBLE_BOOL:
        ((uint8_t *)data)[index] = (uint8_t)round_within(value, 0, 1);
        break;
    case THIMBLE_UINT8:
        ((uint8_t *)data)[index] = (uint8_t)round_within(value, 0, UINT8_MAX);
        break;
    case THIMBLE_INT8:
        ((int8_t *)data)[index] = (int8_t)round_within(value, INT8_MIN, INT8_MAX);
        break;
    case THIMBLE_UINT16:
        ((uint16_t *)data)[index] = (uint16_t)round_within(value, 0, UINT16_MAX);
        break;
    case THIMBLE_INT16:
        ((int16_t *)data)[index] = (int16_t)round_within(value, INT16_MIN, INT16_MAX);
        break;
    case THIMBLE_UINT32:
        ((uint32_t *)data)[index] = (uint32_t)round_within(value, 0, UINT32_MAX);
        break;
    case THIMBLE_INT32:
        ((int32_t *)data)[index] = (int32_t)round_within(value, INT32_MIN, INT32_MAX);
        break;
    case THIMBLE_UINT64:
        ((uint64_t *)data)[index] = (uint64_t)round_within(value, 0, largest_exact);
        break;
    case THIMBLE_INT64:
        ((int64_t *)data)[index] = (int64_t)round_within(value, -largest_exact, largest_exact);
        break;
    }
}

void host_tensor_settle_booleans(HostTensor *tensor) {
    for (size_t i = 0; tensor->type == THIMBLE_BOOL && i < tensor->elements; i++) {
        tensor->data[i] = tensor->data[i] != 0;
    }
}

void host_tensor_fill_randomly(HostTensor *tensor) {
    uint32_t state = 1;
    tensor->is_made_up = true;
    for (size_t i = 0; i < tensor->elements; i++) {
        state = state * 1664525 + 1013904223;
        double unit = state * 0x1p-32;
        if (type_is_float(tensor->type)) {
            host_tensor_set(tensor, i, 2 * unit - 1);
        } else {
            host_tensor_set(tensor, i, tensor->type == THIMBLE_UINT8 ? UINT8_MAX * unit : unit);
        }
    }
}

double tensor_value(const thimble_tensor *tensor, size_t index) {
    const void *data = tensor->data;
    switch (tensor->type) {
    case THIMBLE_FLOAT32:
        return ((const float *)data)[index];
    case THIMBLE_FLOAT64:
        return ((const double *)data)[index];
    case THIMBLE_FLOAT16:
        return float16_to_float(((const uint16_t *)data)[index]);
    case THIMBLE_BFLOAT16:
        return bfloat16_to_float(((const uint16_t *)data)[index]);
    case THIMBLE_BOOL:
    case THIMBLE_UINT8:
        return ((const uint8_t *)data)[index];
    case THIMBLE_INT8:
        return ((const int8_t *)data)[index];
    case THIMBLE_UINT16:
        return ((const uint16_t *)data)[index];
    case THIMBLE_INT16:
        return ((const int16_t *)data)[index];
    case THIMBLE_UINT32:
        return ((const uint32_t *)data)[index];
    case THIMBLE_INT32:
        return ((const int32_t *)data)[index];
    case THIMBLE_UINT64:
        return (double)((const uint64_t *)data)[index];
    case THIMBLE_INT64:
        return (double)((const int64_t *)data)[index];
    }
    return NAN;
}

void host_tensor_fill_with(HostTensor *tensor, const thimble_shape *values) {
    for (size_t i = 0; i < tensor->elements && i < (size_t)values->rank; i++) {
        host_tensor_set(tensor, i, (double)values->dims[i]);
    }
}
