// A tensor in host memory.
#ifndef THIMBLE_CLI_FILES_HOST_TENSOR_H
#define THIMBLE_CLI_FILES_HOST_TENSOR_H

#include "base/status.h"

// A zeroed HostTensor is empty.
typedef struct HostTensor {
    thimble_type type;
    thimble_shape shape;
    size_t elements;
    uint8_t *data;
    bool is_in_context; // the data is a context's input buffer, and is freed with that
    bool is_made_up;
} HostTensor;

// Where an input goes. Zeroed, it is memory of the program's own.
typedef struct InputHome {
    thimble_context *context;
    int index;
} InputHome;

// THIMBLE_UNKNOWN if the shape is not known, or could not fit in any memory.
int64_t tensor_bytes(thimble_type type, const thimble_shape *shape);

// The data starts undefined.
thimble_status host_tensor_allocate(HostTensor *tensor, thimble_type type,
                                    const thimble_shape *shape, thimble_error *error);
thimble_status host_tensor_allocate_in(HostTensor *tensor, InputHome home, thimble_type type,
                                       const thimble_shape *shape, thimble_error *error);
void host_tensor_release(HostTensor *tensor);
thimble_tensor host_tensor_view(const HostTensor *tensor);

// An integer is rounded, and held within its type's range.
void host_tensor_set(HostTensor *tensor, size_t index, double value);
// Makes any true byte 1, which kernels rely on. Other types are left as they are.
void host_tensor_settle_booleans(HostTensor *tensor);
// The same values every time: floats in [-1, 1), any byte for uint8, otherwise 0 and 1, which
// are valid as indices and as masks.
void host_tensor_fill_randomly(HostTensor *tensor);
// With values as a profile gives them.
void host_tensor_fill_with(HostTensor *tensor, const thimble_shape *values);

double tensor_value(const thimble_tensor *tensor, size_t index);

#endif
