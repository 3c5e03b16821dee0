// The provider's options, from those of the session.
#ifndef THIMBLE_ONNXRUNTIME_SETTINGS_H
#define THIMBLE_ONNXRUNTIME_SETTINGS_H

#include "profiles.h"

#include <thimble/onnxruntime.h>

typedef struct Settings {
    Pile pile;
    thimble_logger logger;
    thimble_settings *given;
    thimble_build_options build; // of those; its budget is for all the session's engines
    thimble_provider_choices choices;
    Profiles profiles;
} Settings;

// Release them even after a failure.
thimble_status settings_read(Settings *settings, const OrtSessionOptions *session,
                             thimble_logger logger, thimble_error *error);
void settings_release(Settings *settings);
bool is_excluded(const Settings *settings, const char *operator_name);

#endif
