// The provider's options, from those of the session.
#ifndef THIMBLE_ONNXRUNTIME_SETTINGS_H
#define THIMBLE_ONNXRUNTIME_SETTINGS_H

#include "profiles.h"

#include <thimble/onnxruntime.h>

typedef struct ProviderSettings {
    Pile pile;
    thimble_logger logger;
    thimble_settings *given;
    thimble_build_options build; // of those; its budget is for all the session's engines
    thimble_provider_choices choices;
    Profiles profiles;
} ProviderSettings;

// Release them even after a failure.
thimble_status settings_read(ProviderSettings *settings, const OrtSessionOptions *session,
                             thimble_logger logger, thimble_error *error);
void settings_release(ProviderSettings *settings);
bool is_excluded(const ProviderSettings *settings, const char *operator_name);

#endif
