#include "settings.h"

#include "arguments/wrong.h"
#include "base/text.h"
#include "console.h"
#include "switches.h"

#include <stdlib.h>
#include <string.h>

static bool has_word(const char *words, const char *word) {
    size_t length = strlen(word);
    while (*words) {
        size_t span = strcspn(words, " ");
        if (span == length && strncmp(words, word, length) == 0) {
            return true;
        }
        words += span + (words[span] == ' ');
    }
    return false;
}

static thimble_status apply(const Switch *flag, Settings *settings, char *value,
                            thimble_error *error) {
    if (flag->value_name && (!value || !*value)) {
        return WRONG(error, "%s needs a value, as in %s=%s", flag->name, flag->name,
                     flag->value_name);
    }
    if (!flag->value_name && value) {
        return WRONG(error, "%s takes no value", flag->name);
    }
    thimble_error cause;
    if (flag->parse(flag, settings, value, &cause) != THIMBLE_OK) {
        return FAIL(error, cause.status, "%s: %s", flag->name, cause.message);
    }
    return THIMBLE_OK;
}

static thimble_status parse_argument(Settings *settings, char *argument, thimble_error *error) {
    char *value = argument;
    const char *name = cut_at(&value, '=');
    name = strcmp(name, "-h") == 0 ? "--help" : name;
    Suggestion suggestion = {name};
    for (const Switch *flag = SWITCHES; flag->name; flag++) {
        if (strcmp(flag->name, name) == 0) {
            return apply(flag, settings, value, error);
        }
        suggestion_consider(&suggestion, flag->name);
    }
    // Scripts that take the core as a parameter pass -1 for none.
    if (strcmp(name, "--useDLACore") == 0 && value && strcmp(value, "-1") == 0) {
        return THIMBLE_OK;
    }
    for (const ForeignSwitches *group = FOREIGN_SWITCHES; group->names; group++) {
        if (!has_word(group->names, name)) {
            continue;
        }
        if (group->is_refused) {
            return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "%s: %s", name, group->reason);
        }
        say_warning("%s has no effect: %s", name, group->reason);
        return THIMBLE_OK;
    }
    error_set(error, THIMBLE_ERROR_ARGUMENT, "Unknown option: %s", name);
    suggestion_append(&suggestion, error);
    return THIMBLE_ERROR_ARGUMENT;
}

static thimble_status check_engine_source(const Settings *settings, thimble_error *error) {
    if (!settings->model_path && !settings->load_path) {
        return WRONG(error, "give a model with --onnx=FILE, or an engine with --loadEngine=FILE");
    }
    if (!settings->load_path) {
        return THIMBLE_OK;
    }
    if (settings->save_path) {
        return WRONG(error, "--loadEngine builds nothing, so it cannot go with --saveEngine");
    }
    if (settings->budget != 0) {
        return WRONG(error, "a budget is met while building, so --budget needs --onnx");
    }
    bool has_build_options = settings->model_path || settings->timing_cache ||
                             settings->allows_int8 || settings->calibration_cache ||
                             settings->flags != 0 || settings->scratch_limit != 0 ||
                             settings->portable;
    for (int i = 0; i < settings->item_count; i++) {
        ItemRole role = settings->items[i].role;
        has_build_options |=
            role <= ROLE_MAX_SHAPE || role == ROLE_LAYER_TYPE || role == ROLE_BOUND;
    }
    if (has_build_options) {
        say_warning("Options for building have no effect with --loadEngine");
    }
    return THIMBLE_OK;
}

static thimble_status guard_files(Settings *settings, thimble_error *error) {
    Guard *guard = &settings->guard;
    TRY(guard_add_result(guard, settings->save_path, "the engine", error));
    TRY(guard_add_result(guard, settings->times_path, "the times", error));
    TRY(guard_add_result(guard, settings->output_path, "the outputs", error));
    TRY(guard_add_result(guard, settings->profile_path, "the profile", error));
    TRY(guard_add_result(guard, settings->layers_path, "the layers", error));
    TRY(guard_check_writable(guard, error));
    TRY(guard_add_result(guard, settings->timing_cache, "the timing cache", error));
    TRY(guard_check_input(guard, settings->model_path, "the model", error));
    TRY(guard_check_input(guard, settings->load_path, "the engine", error));
    TRY(guard_check_input(guard, settings->calibration_cache, "the calibration cache", error));
    for (int i = 0; i < settings->item_count; i++) {
        const Item *item = &settings->items[i];
        if (item->role == ROLE_INPUT_FILE) {
            TRY(guard_check_input(guard, item->value, "an input", error));
        }
    }
    return plugins_check_guard(&settings->plugins, guard, error);
}

static thimble_status check_destinations(Settings *settings, thimble_error *error) {
    TRY(guard_files(settings, error));
    bool reports_runs = settings->times_path || settings->output_path || settings->profile_path ||
                        settings->dumps_output || settings->dumps_profile;
    if (settings->skips_inference && reports_runs) {
        say_warning("Inference is skipped, so there are no times, outputs or profile to report");
    }
    return THIMBLE_OK;
}

// Each item is an argument, or follows a comma.
static size_t most_items(int count, char **arguments) {
    size_t most = (size_t)count + 1;
    for (int i = 0; i < count; i++) {
        for (const char *letter = arguments[i]; *letter; letter++) {
            most += *letter == ',';
        }
    }
    return most;
}

thimble_status settings_parse(Settings *settings, int count, char **arguments,
                              thimble_error *error) {
    *settings = (Settings){
        .items = calloc(most_items(count, arguments), sizeof(Item)),
        .help = count == 0,
        .profile_count = 1,
        .optimization_level = 3,
        .streams = 1,
        .iterations = 10,
        .warm_up_ms = 200,
        .duration_seconds = 3,
        .average_runs = 10,
        .percentiles = {90, 95, 99},
        .percentile_count = 3,
    };
    if (!settings->items) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    for (int i = 0; i < count; i++) {
        TRY(parse_argument(settings, arguments[i], error));
    }
    if (settings->help) {
        return THIMBLE_OK;
    }
    TRY(check_engine_source(settings, error));
    return check_destinations(settings, error);
}

void settings_release(Settings *settings) {
    guard_release(&settings->guard);
    plugins_release(&settings->plugins);
    free(settings->items);
}
