#include "settings.h"

#include "base/text.h"

#include <string.h>

// ONNX Runtime keeps the provider's options among the session's entries.
static thimble_status read_entries(ProviderSettings *settings, const OrtKeyValuePairs *entries,
                                   thimble_error *error) {
    const char *const *keys = NULL;
    const char *const *values = NULL;
    size_t count = 0;
    ort->GetKeyValuePairs(entries, &keys, &values, &count);
    thimble_status status = thimble_provider_read_options(
        THIMBLE_PROVIDER_NAME, keys, values, (int)count, &settings->logger, settings->given,
        &settings->choices, error);
    return status == THIMBLE_ERROR_UNSUPPORTED ? THIMBLE_ERROR_ARGUMENT : status;
}

thimble_status settings_read(ProviderSettings *settings, const OrtSessionOptions *session,
                             thimble_logger logger, thimble_error *error) {
    *settings = (ProviderSettings){.logger = logger};
    TRY(thimble_settings_create(&settings->given, error));
    OrtKeyValuePairs *entries = NULL;
    ASK(GetSessionOptionsConfigEntries(session, &entries));
    thimble_status status = read_entries(settings, entries, error);
    ort->ReleaseKeyValuePairs(entries);
    settings->build = thimble_settings_build_options(settings->given);
    settings->profiles.stated = settings->given;
    return status;
}

void settings_release(ProviderSettings *settings) {
    thimble_settings_destroy(settings->given);
    pile_release(&settings->pile);
}

bool is_excluded(const ProviderSettings *settings, const char *operator_name) {
    for (const char *rest = settings->choices.excluded_operators; *rest;) {
        size_t length = strcspn(rest, ", ");
        if (length == strlen(operator_name) && starts_with(rest, operator_name)) {
            return true;
        }
        rest += length + strspn(rest + length, ", ");
    }
    return false;
}
