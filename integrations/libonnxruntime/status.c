#include "api.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thimble/onnxruntime.h>

struct OrtStatus {
    OrtErrorCode code;
    const char *message;
};

OrtStatus no_memory = {ORT_FAIL, "out of memory"};

static OrtStatus *create(OrtErrorCode code, const char *message) {
    size_t size = strlen(message) + 1;
    OrtStatus *status = malloc(sizeof *status + size);
    if (status) {
        *status = (OrtStatus){code, memcpy(status + 1, message, size)};
    }
    return status;
}

static OrtStatus *CreateStatus(OrtErrorCode code, const char *message) {
    return or_no_memory(create(code, message ? message : ""));
}

OrtStatus *format_status(OrtErrorCode code, const char *format, ...) {
    thimble_error error;
    va_list list;
    va_start(list, format);
    vsnprintf(error.message, sizeof error.message, format, list);
    va_end(list);
    return create(code, error.message);
}

OrtStatus *convert_error(const thimble_error *error) {
    return create((OrtErrorCode)thimble_provider_error_code(error->status), error->message);
}

void ReleaseStatus(OrtStatus *status) {
    if (status != &no_memory) {
        free(status);
    }
}

OrtErrorCode GetErrorCode(const OrtStatus *status) {
    return status ? status->code : ORT_OK;
}

static const char *GetErrorMessage(const OrtStatus *status) {
    return status ? status->message : "";
}

OrtStatus *set_text(char **text, const char *source) {
    char *copy = source ? strdup(source) : NULL;
    if (source && !copy) {
        return &no_memory;
    }
    free(*text);
    *text = copy;
    return NULL;
}

void give_status_calls(OrtApi *api) {
    GIVE(CreateStatus);
    GIVE(GetErrorCode);
    GIVE(GetErrorMessage);
    GIVE(ReleaseStatus);
}
