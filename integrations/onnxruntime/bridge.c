#include "bridge.h"

#include <stdio.h>
#include <stdlib.h>
#include <thimble/onnxruntime.h>

const OrtApi *ort;
static uint32_t api_version;

// Asking for an API that is too new prints a complaint, so the version comes from "1.23.0".
bool bridge_open(const OrtApiBase *base) {
    char *rest = NULL;
    unsigned long major = strtoul(base->GetVersionString(), &rest, 10);
    unsigned long minor = *rest == '.' ? strtoul(rest + 1, NULL, 10) : 0;
    api_version = major > 1 || minor > ORT_API_VERSION ? ORT_API_VERSION : (uint32_t)minor;
    ort = base->GetApi(api_version);
    return ort && api_version >= OLDEST_ORT_API;
}

thimble_status from_ort(OrtStatus *status, thimble_error *error) {
    if (!status) {
        return THIMBLE_OK;
    }
    error_set(error, THIMBLE_ERROR_MODEL, "%s", ort->GetErrorMessage(status));
    ort->ReleaseStatus(status);
    return THIMBLE_ERROR_MODEL;
}

OrtStatus *to_ort(thimble_status status, const thimble_error *error) {
    if (status == THIMBLE_OK) {
        return NULL;
    }
    char message[sizeof "Thimble: " + sizeof error->message];
    snprintf(message, sizeof message, "Thimble: %s", error->message);
    OrtErrorCode code = (OrtErrorCode)thimble_provider_error_code(status);
    // On ORT_EP_FAIL, Python would go on with another provider.
    return ort->CreateStatus(code == ORT_EP_FAIL ? ORT_FAIL : code, message);
}

static void write_message(void *logger, thimble_log_level level, const char *message) {
    static const OrtLoggingLevel LEVELS[] = {
        [THIMBLE_LOG_WARNING] = ORT_LOGGING_LEVEL_WARNING,
        [THIMBLE_LOG_INFO] = ORT_LOGGING_LEVEL_INFO,
        [THIMBLE_LOG_VERBOSE] = ORT_LOGGING_LEVEL_VERBOSE,
    };
    from_ort(
        ort->Logger_LogMessage(logger, LEVELS[level], message, ORT_TSTR("thimble"), 0, "Thimble"),
        NULL);
}

thimble_logger logger_for(const OrtLogger *logger) {
    return (thimble_logger){write_message, (void *)logger};
}

bool is_scalar(const OrtTensorTypeAndShapeInfo *without_axes) {
#if ORT_API_VERSION >= 24
    if (api_version >= 24) {
        return ort->TensorTypeAndShape_HasShape(without_axes);
    }
#endif
    (void)without_axes;
    return false;
}
