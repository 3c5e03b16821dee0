#include "commands/commands.h"

#include "arguments/mentions.h"
#include "arguments/shapes.h"
#include "base/system.h"
#include "inference/model.h"
#include "output/report.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct Summary {
    const Options *options;
    thimble_engine *engine;
    const thimble_engine_info *info;
    double build_ms;
    int64_t file_bytes;
    int64_t start_up_peak; // if it was measured for a process budget
    thimble_shape *shapes;
    thimble_memory memory; // at `shapes`
} Summary;

// Given no shapes, the engine takes the profile's largest, which may have no bound.
static thimble_status predict_at(Summary *summary, int profile, ProfilePoint point,
                                 thimble_error *error) {
    const thimble_engine_info *info = summary->info;
    bool at_opt = point == PROFILE_OPT;
    for (int i = 0; i < info->input_count; i++) {
        const thimble_shape_range *range = &info->ranges[profile * info->input_count + i];
        at_opt = at_opt && shape_is_known(&range->max);
        summary->shapes[i] = point == PROFILE_OPT ? range->opt : range->max;
    }
    const thimble_usage usage = {
        .input_shapes = at_opt ? summary->shapes : NULL,
        .has_profile = true,
        .profile = profile,
    };
    const thimble_prediction_details details = {.input_shapes = at_opt ? NULL : summary->shapes};
    return thimble_engine_predict(summary->engine, &usage, &summary->memory, &details, error);
}

static bool opt_is_smaller(const thimble_engine_info *info, int profile) {
    bool smaller = false;
    for (int i = 0; i < info->input_count; i++) {
        const thimble_shape_range *range = &info->ranges[profile * info->input_count + i];
        if (!shape_is_known(&range->max)) {
            return false;
        }
        smaller = smaller || !shapes_equal(&range->opt, &range->max);
    }
    return smaller;
}

static void print_point(Summary *summary, int profile, ProfilePoint point) {
    thimble_error why;
    thimble_status status = predict_at(summary, profile, point, &why);
    printf("\nMemory%s", summary->info->input_count ? " at" : "");
    print_shapes(summary->info, summary->shapes);
    putchar('\n');
    if (status == THIMBLE_OK) {
        print_memory(summary->info, &summary->memory);
    } else {
        printf("  not known: %s\n", with_flags(why.message).text);
    }
}

static void print_report(Summary *summary) {
    const thimble_engine_info *info = summary->info;
    print_engine_heading(summary->options->engine_path, info);
    printf("  built   in %.2f s, %s\n", summary->build_ms / 1000,
           size_text(summary->file_bytes).text);
    print_drivers(info);
    print_budget(info);
    if (summary->start_up_peak != THIMBLE_UNKNOWN) {
        printf("          the process peaks at %s while it starts, before the engine is loaded\n",
               size_text(summary->start_up_peak).text);
    }
    print_ports(info);
    for (int profile = 0; profile < info->profile_count; profile++) {
        print_profile(info, profile);
        if (opt_is_smaller(info, profile)) {
            print_point(summary, profile, PROFILE_OPT);
        }
        print_point(summary, profile, PROFILE_MAX);
    }
}

static void json_point(Json *json, const char *key, Summary *summary, int profile,
                       ProfilePoint point) {
    if (predict_at(summary, profile, point, NULL) == THIMBLE_OK) {
        json_memory(json, key, &summary->memory);
    } else {
        json_null(json, key);
    }
}

static void print_json(Summary *summary) {
    const thimble_engine_info *info = summary->info;
    Json json = {0};
    json_open_report(&json);
    json_string(&json, "engine", summary->options->engine_path);
    json_count(&json, "file_bytes", summary->file_bytes);
    json_number(&json, "build_ms", summary->build_ms);
    json_engine_kind(&json, info);
    json_budget(&json, info);
    json_count(&json, "start_up_peak", summary->start_up_peak);
    json_ports(&json, info);
    json_open_array(&json, "profiles");
    for (int profile = 0; profile < info->profile_count; profile++) {
        json_open_object(&json, NULL);
        json_profile_ranges(&json, info, profile);
        json_point(&json, "memory_at_opt", summary, profile, PROFILE_OPT);
        json_point(&json, "memory_at_max", summary, profile, PROFILE_MAX);
        json_close_object(&json);
    }
    json_close_array(&json);
    json_close_object(&json);
}

static thimble_status summarise(Summary *summary, thimble_error *error) {
    const char *path = summary->options->engine_path;
    TRY(load_plan(path, &summary->engine, error));
    summary->info = thimble_engine_get_info(summary->engine);
    summary->shapes = calloc((size_t)summary->info->input_count + 1, sizeof *summary->shapes);
    if (!summary->shapes) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    FileFacts file;
    summary->file_bytes = os_describe_path(path, &file) ? (int64_t)file.size : THIMBLE_UNKNOWN;
    if (summary->options->json) {
        print_json(summary);
    } else {
        print_report(summary);
    }
    return THIMBLE_OK;
}

thimble_status command_build(const Options *options, thimble_error *error) {
    Budget budget;
    TRY(budget_from_options(options, &budget, error));
    double start = monotonic_milliseconds();
    Model model;
    thimble_status status = model_open(&model, options, &budget, error);
    if (status == THIMBLE_OK) {
        status = model_build(&model, options->engine_path, error);
    }
    model_close(&model);
    TRY(status);

    Summary summary = {.options = options,
                       .start_up_peak = budget.fixed.start_up_peak,
                       .build_ms = monotonic_milliseconds() - start};
    status = summarise(&summary, error);
    thimble_engine_destroy(summary.engine);
    free(summary.shapes);
    return status;
}
