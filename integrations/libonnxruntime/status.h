// Failures as ONNX Runtime reports them: NULL, or a status that the caller releases.
#ifndef THIMBLE_LIBONNXRUNTIME_STATUS_H
#define THIMBLE_LIBONNXRUNTIME_STATUS_H

#include "abi.h"

#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL OrtStatus *status_of(OrtErrorCode code, const char *format, ...) PRINTF_LIKE(2);
NEVER_NULL OrtStatus *status_of_error(const thimble_error *error);
NEVER_NULL OrtStatus *out_of_memory(void);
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

#define REFUSE(...) status_of(ORT_INVALID_ARGUMENT, __VA_ARGS__)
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
