#include "run_options.h"

#include "api.h"
#include "pairs.h"

#include <stdatomic.h>
#include <stdlib.h>

struct OrtRunOptions {
    atomic_bool terminates;
    OrtKeyValuePairs entries;
    // These are only given back.
    int severity;
    int verbosity;
    char *tag;
};

bool is_terminated(const OrtRunOptions *options) {
    return options && options->terminates;
}

static const char *GetRunConfigEntry(const OrtRunOptions *options, const char *key) {
    return GetKeyValue(&options->entries, key);
}

bool asks_to_shrink(const OrtRunOptions *options) {
    const char *devices =
        options ? GetRunConfigEntry(options, "memory.enable_memory_arena_shrinkage") : NULL;
    return devices && devices[0];
}

static OrtStatus *CreateRunOptions(OrtRunOptions **options) {
    ALLOCATE(*options, 0);
    (*options)->severity = -1;
    return NULL;
}

static void ReleaseRunOptions(OrtRunOptions *options) {
    if (options) {
        pairs_clear(&options->entries);
        free(options->tag);
        free(options);
    }
}

static OrtStatus *RunOptionsSetTerminate(OrtRunOptions *options) {
    options->terminates = true;
    return NULL;
}

static OrtStatus *RunOptionsUnsetTerminate(OrtRunOptions *options) {
    options->terminates = false;
    return NULL;
}

static OrtStatus *AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *value) {
    return key && !key[0] ? REFUSE("an entry needs a key")
                          : pairs_set(&options->entries, key, value);
}

static OrtStatus *RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int level) {
    options->severity = level;
    return NULL;
}

static OrtStatus *RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *level) {
    *level = options->severity;
    return NULL;
}

static OrtStatus *RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int level) {
    options->verbosity = level;
    return NULL;
}

static OrtStatus *RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *level) {
    *level = options->verbosity;
    return NULL;
}

static OrtStatus *RunOptionsSetRunTag(OrtRunOptions *options, const char *tag) {
    return set_text(&options->tag, tag);
}

static OrtStatus *RunOptionsGetRunTag(const OrtRunOptions *options, const char **tag) {
    *tag = options->tag ? options->tag : "";
    return NULL;
}

void give_run_option_calls(OrtApi *api) {
    GIVE(CreateRunOptions);
    GIVE(ReleaseRunOptions);
    GIVE(RunOptionsSetTerminate);
    GIVE(RunOptionsUnsetTerminate);
    GIVE(AddRunConfigEntry);
    GIVE(GetRunConfigEntry);
    GIVE(RunOptionsSetRunLogSeverityLevel);
    GIVE(RunOptionsGetRunLogSeverityLevel);
    GIVE(RunOptionsSetRunLogVerbosityLevel);
    GIVE(RunOptionsGetRunLogVerbosityLevel);
    GIVE(RunOptionsSetRunTag);
    GIVE(RunOptionsGetRunTag);
}
