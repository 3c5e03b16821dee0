// The provider's options, with those of the TensorRT provider and its environment variables.
#ifndef THIMBLE_ONNXRUNTIME_SETTINGS_H
#define THIMBLE_ONNXRUNTIME_SETTINGS_H

#include "profiles.h"

#define PROVIDER_NAME "ThimbleExecutionProvider"

typedef struct Settings {
    Pile pile;
    thimble_logger logger;
    thimble_build_options build; // its budget is for all the session's engines
    int fewest_nodes;            // in a group
    char *excluded_operators;    // with commas between them, or NULL
    Profiles profiles;
} Settings;

// Release the pile even after a failure.
thimble_status settings_read(Settings *settings, const OrtSessionOptions *session,
                             thimble_logger logger, thimble_error *error);
bool is_excluded(const Settings *settings, const char *operator_name);

#endif
