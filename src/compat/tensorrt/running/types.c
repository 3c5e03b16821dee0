// TensorRT's DataType and ErrorCode.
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

const char *thimble_trt_describe_format(thimble_type type) {
#define LINEAR(name) "Row major linear " name " format (kLINEAR)"
    static const char *const TEXTS[COUNT_OF(ELEMENT_TYPES)] = {
        LINEAR("FP32"), LINEAR("FP16"),  LINEAR("INT8"),       LINEAR("INT32"),
        LINEAR("BOOL"), LINEAR("UINT8"), [7] = LINEAR("BF16"), LINEAR("INT64")};
    int data_type = thimble_trt_data_type(type);
    return data_type < 0 ? NULL : TEXTS[data_type];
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

int thimble_trt_error_code(thimble_status status) {
    enum {
        SUCCESS,
        UNSPECIFIED_ERROR,
        INTERNAL_ERROR,
        INVALID_ARGUMENT,
        INVALID_CONFIG,
        FAILED_ALLOCATION,
        FAILED_INITIALIZATION,
        FAILED_EXECUTION,
        FAILED_COMPUTATION
    };
    switch (status) {
    case THIMBLE_OK:
        return SUCCESS;
    case THIMBLE_ERROR_INTERNAL:
        return INTERNAL_ERROR;
    case THIMBLE_ERROR_ARGUMENT:
    case THIMBLE_ERROR_SHAPE:
    case THIMBLE_ERROR_ENGINE:
    case THIMBLE_ERROR_MODEL:
        return INVALID_ARGUMENT;
    case THIMBLE_ERROR_UNSUPPORTED:
    case THIMBLE_ERROR_NEEDS_PIN:
    case THIMBLE_ERROR_NEEDS_SHAPE:
        return INVALID_CONFIG;
    case THIMBLE_ERROR_MEMORY:
    case THIMBLE_ERROR_OVER_CAP:
        return FAILED_ALLOCATION;
    case THIMBLE_ERROR_COMPILER:
        return FAILED_INITIALIZATION;
    case THIMBLE_ERROR_DEVICE:
    case THIMBLE_ERROR_DEVICE_LOST:
        return FAILED_EXECUTION;
    case THIMBLE_ERROR_INDEX:
    case THIMBLE_ERROR_OVERFLOW:
        return FAILED_COMPUTATION;
    default:
        return UNSPECIFIED_ERROR;
    }
}
