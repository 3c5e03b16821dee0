#include "session_options.h"

#include "api.h"
#include "base/notice.h"

#include <stdlib.h>
#include <string.h>

static OrtStatus *CreateSessionOptions(OrtSessionOptions **options) {
    ALLOCATE(*options, 0);
    (*options)->log.level = -1;
    return NULL;
}

static void ReleaseSessionOptions(OrtSessionOptions *options) {
    if (options) {
        pairs_clear(&options->provider_options);
        pairs_clear(&options->entries);
        pairs_clear(&options->axis_sizes);
        free(options);
    }
}

static OrtStatus *CloneSessionOptions(const OrtSessionOptions *source, OrtSessionOptions **result) {
    NEED(source);
    OrtSessionOptions *copy = NULL;
    ALLOCATE(copy, 0);
    *copy = *source;
    copy->provider_options = copy->entries = copy->axis_sizes = (OrtKeyValuePairs){0};
    OrtStatus *status = pairs_add_all(&copy->provider_options, &source->provider_options);
    status = status ? status : pairs_add_all(&copy->entries, &source->entries);
    status = status ? status : pairs_add_all(&copy->axis_sizes, &source->axis_sizes);
    if (status) {
        ReleaseSessionOptions(copy);
    }
    *result = status ? NULL : copy;
    return status;
}

// ---- What has an effect ----

static OrtStatus *SetIntraOpNumThreads(OrtSessionOptions *options, int threads) {
    options->threads = threads;
    return NULL;
}

static OrtStatus *DisablePerSessionThreads(OrtSessionOptions *options) {
    options->uses_global_threads = true;
    return NULL;
}

static OrtStatus *SetSessionLogId(OrtSessionOptions *options, const char *id) {
    client_log_name(&options->log, id);
    return NULL;
}

static OrtStatus *SetSessionLogSeverityLevel(OrtSessionOptions *options, int level) {
    options->log.level = level;
    return NULL;
}

static OrtStatus *SetUserLoggingFunction(OrtSessionOptions *options, OrtLoggingFunction write,
                                         void *user) {
    options->log.write = write;
    options->log.user = user;
    return NULL;
}

static OrtStatus *AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                                 int64_t size) {
    NEED(name);
    return size < 0 ? REFUSE("the size of the axis \"%s\" must not be negative", name)
                    : pairs_set_number(&options->axis_sizes, name, size);
}

static OrtStatus *SessionOptionsSetLoadCancellationFlag(OrtSessionOptions *options, bool cancels) {
    options->cancels_load = cancels;
    return NULL;
}

static OrtStatus *AddSessionConfigEntry(OrtSessionOptions *options, const char *key,
                                        const char *value) {
    return key && !key[0] ? REFUSE("an entry needs a key")
                          : pairs_set(&options->entries, key, value);
}

static OrtStatus *HasSessionConfigEntry(const OrtSessionOptions *options, const char *key,
                                        int *answer) {
    *answer = GetKeyValue(&options->entries, key) != NULL;
    return NULL;
}

static OrtStatus *GetSessionConfigEntry(const OrtSessionOptions *options, const char *key,
                                        char *text, size_t *size) {
    NEED(key);
    const char *value = GetKeyValue(&options->entries, key);
    if (!value) {
        return REFUSE("the session's options have no entry \"%s\"", key);
    }
    size_t room = *size;
    *size = strlen(value) + 1;
    if (text && room < *size) {
        return REFUSE("the entry \"%s\" needs %zu bytes, not %zu", key, *size, room);
    }
    if (text) {
        memcpy(text, value, *size);
    }
    return NULL;
}

static OrtStatus *GetSessionOptionsConfigEntries(const OrtSessionOptions *options,
                                                 OrtKeyValuePairs **entries) {
    return pairs_clone(&options->entries, entries);
}

// ---- What has none ----

static OrtStatus *EnableProfiling(OrtSessionOptions *options, const char *prefix) {
    (void)prefix;
    options->wants_profile = true;
    return NULL;
}

static OrtStatus *DisableProfiling(OrtSessionOptions *options) {
    options->wants_profile = false;
    return NULL;
}

static OrtStatus *SetOptimizedModelFilePath(OrtSessionOptions *options, const char *path) {
    options->wants_optimized_model = path && path[0];
    return NULL;
}

static OrtStatus *AddFreeDimensionOverride(OrtSessionOptions *options, const char *denotation,
                                           int64_t size) {
    (void)denotation, (void)size;
    options->overrides_denotation = true;
    return NULL;
}

void note_idle_options(const OrtSessionOptions *options, const thimble_logger *logger) {
    if (options->wants_profile) {
        give_notice(logger, "no profile is written; see `thimble bench`");
    }
    if (options->wants_optimized_model) {
        give_notice(logger, "no optimized model is written; the engine cache serves instead");
    }
    if (options->overrides_denotation) {
        give_notice(logger, "an axis that is overridden by its denotation stays dynamic; override "
                            "it by its name");
    }
}

static OrtStatus *SetSessionGraphOptimizationLevel(OrtSessionOptions *options,
                                                   GraphOptimizationLevel level) {
    (void)options;
    return (unsigned)level <= ORT_ENABLE_LAYOUT || level == ORT_ENABLE_ALL
               ? NULL
               : REFUSE("%d is no level of optimization", (int)level);
}

static OrtStatus *SetSessionExecutionMode(OrtSessionOptions *options, ExecutionMode mode) {
    options->execution_mode = mode;
    return NULL;
}

static OrtStatus *GetSessionExecutionMode(const OrtSessionOptions *options, ExecutionMode *mode) {
    *mode = options->execution_mode;
    return NULL;
}

static OrtStatus *EnableMemPattern(OrtSessionOptions *options) {
    options->has_no_memory_pattern = false;
    return NULL;
}

static OrtStatus *DisableMemPattern(OrtSessionOptions *options) {
    options->has_no_memory_pattern = true;
    return NULL;
}

static OrtStatus *GetMemPatternEnabled(const OrtSessionOptions *options, int *answer) {
    *answer = !options->has_no_memory_pattern;
    return NULL;
}

void give_session_option_calls(OrtApi *api) {
    GIVE(CreateSessionOptions);
    GIVE(CloneSessionOptions);
    GIVE(ReleaseSessionOptions);
    GIVE(SetIntraOpNumThreads);
    GIVE(DisablePerSessionThreads);
    GIVE(SetSessionLogId);
    GIVE(SetSessionLogSeverityLevel);
    GIVE(SetUserLoggingFunction);
    GIVE(AddFreeDimensionOverrideByName);
    GIVE(SessionOptionsSetLoadCancellationFlag);
    GIVE(AddSessionConfigEntry);
    GIVE(HasSessionConfigEntry);
    GIVE(GetSessionConfigEntry);
    GIVE(GetSessionOptionsConfigEntries);
    GIVE(EnableProfiling);
    GIVE(DisableProfiling);
    GIVE(SetOptimizedModelFilePath);
    GIVE(AddFreeDimensionOverride);
    GIVE(SetSessionGraphOptimizationLevel);
    GIVE(SetSessionExecutionMode);
    GIVE(EnableMemPattern);
    GIVE(DisableMemPattern);
    ACCEPT(EnableCpuMemArena);
    ACCEPT(DisableCpuMemArena);
    ACCEPT(SetSessionLogVerbosityLevel);
    ACCEPT(SetInterOpNumThreads);
    ACCEPT(SetDeterministicCompute);
    ACCEPT(SessionOptionsSetCustomCreateThreadFn);
    ACCEPT(SessionOptionsSetCustomThreadCreationOptions);
    ACCEPT(SessionOptionsSetCustomJoinThreadFn);
#if ORT_API_VERSION >= 29
    GIVE(GetSessionExecutionMode);
    GIVE(GetMemPatternEnabled);
#endif
}
