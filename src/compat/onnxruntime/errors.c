#include <thimble/onnxruntime.h>

// ONNX Runtime's numbers.
enum {
    CODE_OK = 0,
    CODE_FAIL = 1,
    CODE_INVALID_ARGUMENT = 2,
    CODE_NO_SUCH_FILE = 3,
    CODE_ENGINE_ERROR = 5,
    CODE_RUNTIME_EXCEPTION = 6,
    CODE_NOT_IMPLEMENTED = 9,
    CODE_INVALID_GRAPH = 10,
    CODE_EP_FAIL = 11
};

int thimble_provider_error_code(thimble_status status) {
    switch (status) {
    case THIMBLE_OK:
        return CODE_OK;
    case THIMBLE_ERROR_ARGUMENT:
    case THIMBLE_ERROR_SHAPE:
    case THIMBLE_ERROR_NEEDS_SHAPE:
    case THIMBLE_ERROR_INDEX:
        return CODE_INVALID_ARGUMENT;
    case THIMBLE_ERROR_FILE:
        return CODE_NO_SUCH_FILE;
    case THIMBLE_ERROR_ENGINE:
        return CODE_ENGINE_ERROR;
    case THIMBLE_ERROR_MEMORY:
    case THIMBLE_ERROR_OVERFLOW:
        return CODE_RUNTIME_EXCEPTION;
    case THIMBLE_ERROR_UNSUPPORTED:
        return CODE_NOT_IMPLEMENTED;
    case THIMBLE_ERROR_MODEL:
        return CODE_INVALID_GRAPH;
    case THIMBLE_ERROR_DEVICE:
    case THIMBLE_ERROR_DEVICE_LOST:
    case THIMBLE_ERROR_COMPILER:
        return CODE_EP_FAIL;
    default:
        return CODE_FAIL;
    }
}
