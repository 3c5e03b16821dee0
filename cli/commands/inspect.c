#include "commands/commands.h"

#include "arguments/shapes.h"
#include "inference/model.h"
#include "inference/protection.h"
#include "output/report.h"
#include "page/memory_page.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct Inspection {
    const char *path;
    thimble_engine *engine;
    const thimble_engine_info *info;
    thimble_usage usage;
    thimble_shape *chosen_shapes;
    thimble_shape *input_shapes; // those that the prediction assumed
    thimble_shape *output_shapes;
    thimble_memory memory;
    int threads; // a budget may allow fewer than were asked for
} Inspection;

typedef void (*StepVisitor)(void *user, const thimble_step_info *step);

static thimble_status predict(Inspection *inspection, StepVisitor visit, void *user,
                              thimble_error *error) {
    const thimble_prediction_details details = {
        .input_shapes = inspection->input_shapes,
        .output_shapes = inspection->output_shapes,
        .visit_step = visit,
        .user = user,
        .threads = &inspection->threads,
    };
    return thimble_engine_predict(inspection->engine, &inspection->usage, &inspection->memory,
                                  &details, error);
}

static thimble_status open_engine(Inspection *inspection, thimble_error *error) {
    TRY(load_plan(inspection->path, &inspection->engine, error));
    const thimble_engine_info *info = thimble_engine_get_info(inspection->engine);
    inspection->info = info;
    size_t inputs = (size_t)info->input_count + (size_t)info->optional_input_count;
    thimble_shape *shapes = calloc(2 * inputs + (size_t)info->output_count + 1, sizeof *shapes);
    if (!shapes) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    inspection->chosen_shapes = shapes;
    inspection->input_shapes = shapes + inputs;
    inspection->output_shapes = shapes + 2 * inputs;
    return THIMBLE_OK;
}

// A shape goes to every engine that has an input of its name, and at least one must.
static thimble_status check_shape_name(const Inspection *inspections, int count, const char *name,
                                       thimble_error *error) {
    thimble_status status = THIMBLE_ERROR_ARGUMENT;
    for (int i = 0; i < count && status != THIMBLE_OK; i++) {
        const thimble_engine_info *info = inspections[i].info;
        int index = 0;
        status = find_port(info->inputs, info->input_count + info->optional_input_count, name,
                           &index, error);
    }
    return status;
}

static thimble_status choose_usage(Inspection *inspection, const Options *options,
                                   thimble_error *error) {
    const thimble_engine_info *info = inspection->info;
    thimble_shape *shapes = inspection->chosen_shapes;
    inspection->usage.threads = options->threads;
    inspection->usage.optional_input_shapes = shapes + info->input_count;
    for (int i = 0; i < info->input_count + info->optional_input_count; i++) {
        const InputArgument *given = find_binding(&options->shapes, info->inputs[i].name);
        shapes[i] = given ? given->shape : (thimble_shape){THIMBLE_UNKNOWN};
        if (given) {
            inspection->usage.input_shapes = shapes;
        }
    }
    if (!inspection->usage.input_shapes) {
        return THIMBLE_OK;
    }
    complete_shapes(info, PROFILE_MAX, shapes);
    return require_known_shapes(info, shapes, error);
}

static void print_step(void *user, const thimble_step_info *step) {
    enum {
        NAME_WIDTH = 40
    };
    int *index = user;
    printf("  %4d %10s  ", (*index)++, size_text(step->live_bytes).text);
    int width = printf("%s", step->name);
    if (step->node_count > 1) {
        width += printf(" (%d nodes)", step->node_count);
    }
    if (step->runs > 1) {
        width += printf(", %lld times", (long long)step->runs);
    }
    printf("%*s  %s\n", width < NAME_WIDTH ? NAME_WIDTH - width : 0, "", step->kernel);
}

static thimble_status print_inspection(Inspection *inspection, bool with_steps,
                                       thimble_error *error) {
    const thimble_engine_info *info = inspection->info;
    print_engine_heading(inspection->path, info);
    print_drivers(info);
    print_budget(info);
    print_ports(info);
    for (int profile = 0; profile < info->profile_count; profile++) {
        print_profile(info, profile);
    }
    if (with_steps) {
        int index = 0;
        printf("\n  %4s %10s  %-40s  %s\n", "step", "live", "name", "kernel");
        TRY(predict(inspection, print_step, &index, error));
    }
    printf("\nMemory%s", info->input_count ? " at" : "");
    print_shapes(info, inspection->input_shapes);
    if (info->device == THIMBLE_DEVICE_CPU) {
        printf(", with %d thread%s", inspection->threads, inspection->threads == 1 ? "" : "s");
    }
    putchar('\n');
    print_memory(info, &inspection->memory);
    if (info->unbounded_size_count == 0 && inspection->memory.total == THIMBLE_UNKNOWN) {
        printf("Give --shape NAME=DIMS to see the memory at one shape.\n");
    }
    return THIMBLE_OK;
}

static void json_step_object(void *json, const thimble_step_info *step) {
    json_open_object(json, NULL);
    json_step(json, step);
    json_close_object(json);
}

static thimble_status json_inspection(Json *json, Inspection *inspection, thimble_error *error) {
    const thimble_engine_info *info = inspection->info;
    json_string(json, "engine", inspection->path);
    json_engine_kind(json, info);
    json_budget(json, info);
    json_count(json, "threads", inspection->threads);
    json_ports(json, info);
    json_open_array(json, "profiles");
    for (int profile = 0; profile < info->profile_count; profile++) {
        json_open_object(json, NULL);
        json_profile_ranges(json, info, profile);
        json_close_object(json);
    }
    json_close_array(json);

    json_open_array(json, "unbounded_sizes");
    for (int i = 0; i < info->unbounded_size_count; i++) {
        json_string(json, NULL, info->unbounded_sizes[i]);
    }
    json_close_array(json);
    json_input_shapes(json, info, inspection->input_shapes);
    json_open_object(json, "output_shapes");
    for (int i = 0; i < info->output_count; i++) {
        json_shape(json, info->outputs[i].name, &inspection->output_shapes[i]);
    }
    json_close_object(json);

    json_open_array(json, "steps");
    TRY(predict(inspection, json_step_object, json, error));
    json_close_array(json);
    json_memory(json, "memory", &inspection->memory);
    return THIMBLE_OK;
}

static void add_bytes(int64_t *sum, int64_t bytes) {
    if (*sum == THIMBLE_UNKNOWN || bytes == THIMBLE_UNKNOWN ||
        __builtin_add_overflow(*sum, bytes, sum)) {
        *sum = THIMBLE_UNKNOWN;
    }
}

static thimble_memory sum_memory(const Inspection *inspections, int count) {
    thimble_memory sum = {0};
    for (int i = 0; i < count; i++) {
        const thimble_memory *memory = &inspections[i].memory;
        add_bytes(&sum.weights, memory->weights);
        add_bytes(&sum.code, memory->code);
        add_bytes(&sum.activations, memory->activations);
        add_bytes(&sum.states, memory->states);
        add_bytes(&sum.io, memory->io);
        add_bytes(&sum.bookkeeping, memory->bookkeeping);
        add_bytes(&sum.total, memory->total);
        add_bytes(&sum.host, memory->host);
        add_bytes(&sum.device, memory->device);
        add_bytes(&sum.streamed, memory->streamed);
    }
    return sum;
}

static thimble_status print_report(Inspection *inspections, int count, thimble_error *error) {
    if (count == 1) {
        return print_inspection(inspections, true, error);
    }
    for (int i = 0; i < count; i++) {
        TRY(print_inspection(&inspections[i], false, error));
        putchar('\n');
    }
    thimble_memory sum = sum_memory(inspections, count);
    printf("All %d engines, each with one context\n", count);
    print_memory(NULL, &sum);
    return THIMBLE_OK;
}

static thimble_status print_json(Inspection *inspections, int count, thimble_error *error) {
    Json json = {0};
    json_open_report(&json);
    if (count == 1) {
        TRY(json_inspection(&json, inspections, error));
    } else {
        json_open_array(&json, "engines");
        for (int i = 0; i < count; i++) {
            json_open_object(&json, NULL);
            TRY(json_inspection(&json, &inspections[i], error));
            json_close_object(&json);
        }
        json_close_array(&json);
        thimble_memory sum = sum_memory(inspections, count);
        json_memory(&json, "memory", &sum);
    }
    json_close_object(&json);
    return THIMBLE_OK;
}

static thimble_status write_page(const Inspection *inspection, const char *path,
                                 thimble_error *error) {
    const PageSubject subject = {inspection->path, inspection->engine, &inspection->usage,
                                 inspection->input_shapes, inspection->threads};
    TRY(write_memory_page(path, &subject, error));
    printf("%s: %s in all\n", path, size_text(inspection->memory.total).text);
    return THIMBLE_OK;
}

static thimble_status inspect(const Options *options, Inspection *inspections,
                              thimble_error *error) {
    int count = options->file_count;
    for (int i = 0; i < count; i++) {
        inspections[i].path = options->files[i];
        TRY(open_engine(&inspections[i], error));
    }
    for (int i = 0; i < options->shapes.count; i++) {
        TRY(check_shape_name(inspections, count, options->shapes.items[i].name, error));
    }
    for (int i = 0; i < count; i++) {
        TRY(choose_usage(&inspections[i], options, error));
        thimble_status status = predict(&inspections[i], NULL, NULL, error);
        if (status != THIMBLE_OK && count > 1) {
            error_append(error, " (in %s)", inspections[i].path);
        }
        TRY(status);
    }
    if (options->html_path && count == 1) {
        return write_page(inspections, options->html_path, error);
    }
    return options->json ? print_json(inspections, count, error)
                         : print_report(inspections, count, error);
}

thimble_status command_inspect(const Options *options, thimble_error *error) {
    TRY(check_command_files(options, NULL, 0, error));
    Inspection *inspections = calloc((size_t)options->file_count, sizeof *inspections);
    if (!inspections) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = inspect(options, inspections, error);
    for (int i = 0; i < options->file_count; i++) {
        thimble_engine_destroy(inspections[i].engine);
        free(inspections[i].chosen_shapes);
    }
    free(inspections);
    return status;
}
