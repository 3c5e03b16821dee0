// What the options of ONNX Runtime's execution providers mean in Thimble. It is in the builder's
// library, and is for layers that stand in for ONNX Runtime or sit within it.
#ifndef THIMBLE_ONNXRUNTIME_H
#define THIMBLE_ONNXRUNTIME_H

#include <thimble/settings.h>

#ifdef __cplusplus
extern "C" {
#endif

#define THIMBLE_PROVIDER_NAME "ThimbleExecutionProvider"

// What is no option of a build.
typedef struct thimble_provider_choices {
    int64_t device_cap; // for a pool of the session's engines; 0 means none
    // For a layer that can leave nodes to another provider:
    int fewest_nodes;              // in one engine
    char excluded_operators[1024]; // with commas between them
    THIMBLE_ROOM_TO_GROW;
} thimble_provider_choices;

// Adds to `settings` what these options ask for. `provider` is Thimble's own, or the one that it
// stands in for: "TensorrtExecutionProvider", "CUDAExecutionProvider" or "CPUExecutionProvider".
// The first two also read ORT_TENSORRT_* from the environment, and all read THIMBLE_ORT_*. A key
// with a dot is one of the session's config entries: "thimble.budget" is the option "budget", and
// those of ONNX Runtime itself are passed over. An option that has no effect gets a notice, and one
// that cannot be honoured fails with THIMBLE_ERROR_UNSUPPORTED.
THIMBLE_API thimble_status thimble_provider_read_options(
    const char *provider, const char *const *keys, const char *const *values, int count,
    const thimble_logger *logger, thimble_settings *settings, thimble_provider_choices *choices,
    thimble_error *error);

// The OrtErrorCode that stands for a status.
THIMBLE_API int thimble_provider_error_code(thimble_status status);

#ifdef __cplusplus
}
#endif

#endif
