// Failures as ONNX Runtime reports them: NULL, or a status that the caller releases.
#ifndef THIMBLE_LIBONNXRUNTIME_STATUS_H
#define THIMBLE_LIBONNXRUNTIME_STATUS_H

#include "abi.h"

extern OrtStatus no_memory;

// These two give NULL if there is no memory. Use the wrappers below.
OrtStatus *format_status(OrtErrorCode code, const char *format, ...) PRINTF_LIKE(2);
OrtStatus *convert_error(const thimble_error *error);

// Inline, so that static analysis sees that a failure is never NULL.
static inline OrtStatus *out_of_memory(void) {
    return &no_memory;
}

static inline OrtStatus *or_no_memory(OrtStatus *status) {
    return status ? status : &no_memory;
}

static inline OrtStatus *status_of_error(const thimble_error *error) {
    return or_no_memory(convert_error(error));
}

#define STATUS(code, ...) or_no_memory(format_status((code), __VA_ARGS__))

OrtErrorCode GetErrorCode(const OrtStatus *status);
void ReleaseStatus(OrtStatus *status);

// Returns from the calling function if `call` gives a status.
#define PASS_ON(call)                                                                              \
    do {                                                                                           \
        OrtStatus *passed_status = (call);                                                         \
        if (passed_status) {                                                                       \
            return passed_status;                                                                  \
        }                                                                                          \
    } while (0)

// The same for one of Thimble's calls, which is given `&error`.
#define CALL(call)                                                                                 \
    do {                                                                                           \
        thimble_error error;                                                                       \
        if ((call) != THIMBLE_OK) {                                                                \
            return status_of_error(&error);                                                        \
        }                                                                                          \
    } while (0)

#define REFUSE(...) STATUS(ORT_INVALID_ARGUMENT, __VA_ARGS__)
#define NEED(pointer)                                                                              \
    do {                                                                                           \
        if (!(pointer)) {                                                                          \
            return REFUSE("%s: `" #pointer "` must not be NULL", __func__);                        \
        }                                                                                          \
    } while (0)

// Points `pointer` at `count` zeroed items, and one more, or returns.
#define ALLOCATE(pointer, count)                                                                   \
    do {                                                                                           \
        (pointer) = calloc((size_t)(count) + 1, sizeof *(pointer));                                \
        if (!(pointer)) {                                                                          \
            return out_of_memory();                                                                \
        }                                                                                          \
    } while (0)

// Replaces `*text` by a copy of `source`, or by NULL.
OrtStatus *set_text(char **text, const char *source);

#endif
