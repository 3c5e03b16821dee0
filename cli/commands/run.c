#include "commands/commands.h"

#include "arguments/shapes.h"
#include "inference/inference.h"
#include "output/elements.h"
#include "output/log.h"
#include "output/output_folder.h"
#include "output/report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct RankedClass {
    size_t index; // in the flattened output
    double value;
} RankedClass;

typedef struct Top {
    int count;
    size_t nan_count;
    RankedClass entries[MAX_TOP + 1];
} Top;

// Largest first, and earliest first among equals. NaN has no rank.
static void find_top(const thimble_tensor *tensor, int wanted, Top *top) {
    top->count = 0;
    top->nan_count = 0;
    size_t elements = wanted > 0 ? (size_t)shape_elements(&tensor->shape) : 0;
    for (size_t index = 0; index < elements; index++) {
        double value = tensor_value(tensor, index);
        if (isnan(value)) {
            top->nan_count++;
            continue;
        }
        int place = top->count;
        for (; place > 0 && top->entries[place - 1].value < value; place--) {
            top->entries[place] = top->entries[place - 1];
        }
        top->entries[place] = (RankedClass){index, value};
        top->count += top->count < wanted;
    }
}

static void rank_output(const Output *output, int wanted, Top *top) {
    find_top(&output->tensor, wanted, top);
    if (top->nan_count > 0) {
        log_message(&LOGGER, THIMBLE_LOG_WARNING,
                    "output \"%s\" is NaN in %zu of its %lld elements, which --top leaves out; "
                    "`thimble verify` finds whether the model or the engine is the cause",
                    output->name, top->nan_count, (long long)shape_elements(&output->tensor.shape));
    }
}

static void print_output(const Output *output, const Top *top) {
    printf("  output  %s: %s %s%s%s\n", output->name, thimble_type_name(output->tensor.type),
           written_shape(&output->tensor.shape).text, output->path[0] ? " in " : "", output->path);
    if (output->picture_path) {
        printf("          as a picture in %s\n", output->picture_path);
    }
    for (int i = 0; i < top->count; i++) {
        size_t index = top->entries[i].index;
        printf("          [%zu] %s\n", index, element_text(&output->tensor, index).text);
    }
}

static void json_output(Json *json, const Output *output, const Top *top) {
    json_open_object(json, NULL);
    json_string(json, "name", output->name);
    json_string(json, "type", thimble_type_name(output->tensor.type));
    json_shape(json, "shape", &output->tensor.shape);
    json_string(json, "file", output->path[0] ? output->path : NULL);
    json_string(json, "picture", output->picture_path);
    json_open_array(json, "top");
    for (int i = 0; i < top->count; i++) {
        json_open_object(json, NULL);
        json_count(json, "index", (int64_t)top->entries[i].index);
        json_element(json, "value", &output->tensor, top->entries[i].index);
        json_close_object(json);
    }
    json_close_array(json);
    json_count(json, "top_nan_count", (int64_t)top->nan_count);
    json_close_object(json);
}

static void print_report(const Inference *inference, const Output *outputs) {
    const Options *options = inference->options;
    print_engine_heading(options->files[0], inference->info);
    for (int i = 0; i < inference->info->output_count; i++) {
        Top top;
        rank_output(&outputs[i], options->top, &top);
        print_output(&outputs[i], &top);
    }
    printf("  time    %.3f ms for this first run, after %.1f ms to load\n", inference->first_run_ms,
           inference->load_ms);
    print_inference_memory(inference);
}

static void print_json(const Inference *inference, const Output *outputs) {
    Json json = {0};
    json_open_report(&json);
    json_inference(&json, inference);
    json_open_array(&json, "outputs");
    for (int i = 0; i < inference->info->output_count; i++) {
        Top top;
        rank_output(&outputs[i], inference->options->top, &top);
        json_output(&json, &outputs[i], &top);
    }
    json_close_array(&json);
    json_close_object(&json);
}

static thimble_status deliver(Inference *inference, Output *outputs, thimble_error *error) {
    const Options *options = inference->options;
    int count = inference->info->output_count;
    for (int i = 0; i < count; i++) {
        outputs[i].name = inference->info->outputs[i].name;
        TRY(thimble_context_get_output(inference->context, i, &outputs[i].tensor, error));
    }
    for (int i = 0; i < options->output_pictures.count; i++) {
        const InputArgument *picture = &options->output_pictures.items[i];
        int index = 0;
        TRY(thimble_engine_find_output(inference->engine, picture->name, &index, error));
        outputs[index].picture_path = picture->path;
    }
    TRY(write_outputs(options, outputs, count, error));
    gauge_read(&inference->gauge);
    if (options->json) {
        print_json(inference, outputs);
    } else {
        print_report(inference, outputs);
    }
    return THIMBLE_OK;
}

thimble_status command_run(const Options *options, thimble_error *error) {
    Inference inference;
    thimble_status status = inference_run_once(&inference, options, error);
    if (status == THIMBLE_OK) {
        Output *outputs = calloc((size_t)inference.info->output_count + 1, sizeof *outputs);
        status = outputs ? deliver(&inference, outputs, error)
                         : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
        free(outputs);
    }
    inference_close(&inference);
    return status;
}
