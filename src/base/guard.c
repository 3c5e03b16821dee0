#include "base/guard.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

// A file, or for one that is yet to be, the nearest folder that exists and the path from there.
typedef struct Identity {
    uint64_t volume;
    uint64_t number;
    const char *rest;
} Identity;

typedef struct GuardedFile {
    char *path;
    const char *role;
    Identity identity;
} GuardedFile;

static Identity identify(const char *path) {
    FileFacts facts;
    const char *rest = path + strlen(path);
    Path known = path_format("%s", path);
    while (!os_describe_path(known.text, &facts) && rest > path) {
        known = path_format("%.*s", (int)(rest - path) - 1, path);
        rest = path + (path_base_name(known.text) - known.text);
        known = path_format("%.*s.", (int)(rest - path), path);
    }
    return (Identity){facts.volume, facts.number, rest};
}

// ONNX's writers start with ir_version, and go on to the producer, a description or the graph. By
// its name, anything else is a model too, unless it is empty or an engine.
static bool is_onnx_model(const char *path) {
    static const char TAGS_AFTER_VERSION[] = "\x12\x1a\x22\x28\x32\x3a\x42";
    enum {
        VERSION_TAG = 0x08,
        LATEST_VERSION = 63
    };
    char start[8] = "";
    Source source = {0};
    if (source_open(&source, path, NULL) != THIMBLE_OK) {
        return path_exists(path) && !path_is_directory(path) && has_extension(path, ".onnx");
    }
    size_t size = source.size < sizeof start - 1 ? (size_t)source.size : sizeof start - 1;
    source_read(&source, 0, start, size, NULL);
    source_close(&source);
    bool has_version = start[0] == VERSION_TAG && start[1] > 0 && start[1] <= LATEST_VERSION;
    return (has_version && start[2] && strchr(TAGS_AFTER_VERSION, start[2])) ||
           (has_extension(path, ".onnx") && size > 0 && !starts_with(start, "THIMBLE"));
}

static thimble_status check_distinct(const Guard *guard, Identity other, const char *other_path,
                                     const char *other_role, thimble_error *error) {
    for (int i = 0; i < guard->count; i++) {
        const GuardedFile *result = &guard->results[i];
        if (result->identity.volume == other.volume && result->identity.number == other.number &&
            strcmp(result->identity.rest, other.rest) == 0) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                        "writing %s to %s would replace %s (%s); choose another path", result->role,
                        result->path, other_role, other_path);
        }
    }
    return THIMBLE_OK;
}

thimble_status guard_add_result(Guard *guard, const char *path, const char *role,
                                thimble_error *error) {
    if (!path) {
        return THIMBLE_OK;
    }
    if (is_onnx_model(path)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "writing %s to %s would replace an ONNX model; choose another path", role,
                    path);
    }
    // Once its folder is made, such a path could lead anywhere.
    if (strstr(identify(path).rest, "/../")) {
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot write %s: a folder before .. is missing",
                    path);
    }
    TRY(guard_check_input(guard, path, role, error));
    GuardedFile *results = realloc(guard->results, ((size_t)guard->count + 1) * sizeof *results);
    guard->results = results ? results : guard->results;
    char *copy = results ? strdup(path) : NULL;
    if (!copy) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    results[guard->count++] = (GuardedFile){copy, role, identify(copy)};
    return THIMBLE_OK;
}

thimble_status guard_check_input(const Guard *guard, const char *path, const char *role,
                                 thimble_error *error) {
    bool can_clash = guard->count > 0 && path;
    return can_clash ? check_distinct(guard, identify(path), path, role, error) : THIMBLE_OK;
}

thimble_status guard_check_source(const Guard *guard, const Source *source, const char *role,
                                  thimble_error *error) {
    FileFacts facts;
    if (!source->is_file || !os_describe(source->descriptor, &facts)) {
        return THIMBLE_OK;
    }
    const Identity identity = {facts.volume, facts.number, ""};
    return check_distinct(guard, identity, source->name, role, error);
}

thimble_status guard_check_writable(const Guard *guard, thimble_error *error) {
    for (int i = 0; i < guard->count; i++) {
        OutputFile trial;
        TRY(output_file_open(&trial, guard->results[i].path, error));
        output_file_discard(&trial);
    }
    return THIMBLE_OK;
}

void guard_release(Guard *guard) {
    for (int i = 0; i < guard->count; i++) {
        free(guard->results[i].path);
    }
    free(guard->results);
    *guard = (Guard){0};
}
