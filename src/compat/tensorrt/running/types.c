// TensorRT's DataType.
#include "base/element.h"
#include "base/status.h"

#include <thimble/trt_runtime.h>

// By its value. FP8, which is 6, and all from INT4 on have no counterpart.
static const thimble_type ELEMENT_TYPES[] = {
    THIMBLE_FLOAT32, THIMBLE_FLOAT16, THIMBLE_INT8,           THIMBLE_INT32,
    THIMBLE_BOOL,    THIMBLE_UINT8,   [7] = THIMBLE_BFLOAT16, THIMBLE_INT64,
};

int thimble_trt_data_type(thimble_type type) {
    for (int i = 0; type && i < (int)COUNT_OF(ELEMENT_TYPES); i++) {
        if (ELEMENT_TYPES[i] == type) {
            return i;
        }
    }
    return -1;
}

thimble_type thimble_trt_element_type(int data_type) {
    return (size_t)data_type < COUNT_OF(ELEMENT_TYPES) ? ELEMENT_TYPES[data_type] : 0;
}

thimble_status thimble_trt_check_type(const char *tensor, thimble_type type, thimble_error *error) {
    if (thimble_trt_data_type(type) >= 0) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                "\"%s\" is %s, for which TensorRT has no DataType. Cast it in the model, or use "
                "Thimble's own API",
                tensor, type_name(type));
}
