#include "inference/verification.h"

#include "arguments/port_types.h"
#include "arguments/shapes.h"
#include "base/element.h"
#include "output/log.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

// Several times the error of a deep network, and far below that of a wrong layer.
static const double FP32_TOLERANCE = 1e-4;
static const double FP16_TOLERANCE = 2e-2;
static const double BF16_TOLERANCE = 0.1;
// The reference is not quantised, or rounds a tie the other way and then drifts by whole steps.
static const double INT8_TOLERANCE = 0.08;
static const double INT4_TOLERANCE = 0.3;
static const double UNEQUAL_BYTES = 0.15;

enum {
    MOST_NOISE_SAMPLES = 4
};

static double tolerance_for(const Verification *verification, thimble_type type) {
    if (verification->options->tolerance > 0) {
        return verification->options->tolerance;
    }
    const thimble_engine_info *info = verification->inference.info;
    bool is_byte = type == THIMBLE_INT8 || type == THIMBLE_UINT8;
    if (!type_is_float(type) && !(is_byte && info->has_int8_weights)) {
        return 0;
    }
    if (info->has_int4_weights && !is_byte) {
        return INT4_TOLERANCE;
    }
    if (info->has_int8_weights) {
        return is_byte ? UNEQUAL_BYTES : INT8_TOLERANCE;
    }
    if (info->precision == THIMBLE_PRECISION_BF16 && !is_byte) {
        return BF16_TOLERANCE;
    }
    bool is_halved = info->precision == THIMBLE_PRECISION_FP16;
    return is_halved || thimble_type_size(type) == 2 ? FP16_TOLERANCE : FP32_TOLERANCE;
}

static bool stores_halves(const Verification *verification) {
    const thimble_engine_info *info = verification->inference.info;
    return info->device == THIMBLE_DEVICE_CUDA && info->precision != THIMBLE_PRECISION_FP32 &&
           info->precision != THIMBLE_PRECISION_BF16;
}

static double resolution_for(const Verification *verification, thimble_type type) {
    return stores_halves(verification) || type == THIMBLE_FLOAT16 ? 0x1p-24 : FLT_MIN;
}

// A little coarser than the engine, whose long sums round many times, and whose bytes share a
// scale.
static int significant_bits(const Verification *verification) {
    const thimble_engine_info *info = verification->inference.info;
    if (info->has_int8_weights || info->has_int4_weights) {
        return info->precision == THIMBLE_PRECISION_INT8 ? 5 : 6;
    }
    if (info->precision == THIMBLE_PRECISION_BF16) {
        return 7;
    }
    return info->precision == THIMBLE_PRECISION_FP16 ? 10 : 19;
}

// An engine lacks the inputs that were pinned when it was built; their files are for the model.
static thimble_status point_at_engine(Verification *verification, thimble_error *error) {
    const Options *options = verification->options;
    Options *run = &verification->run_options;
    run->files = (const char **)&options->engine_path;
    run->is_model = false;
    run->inputs = (Bindings){calloc((size_t)options->inputs.count + 1, sizeof(InputArgument))};
    if (!run->inputs.items) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_engine *plan = NULL;
    TRY(load_plan(options->engine_path, &plan, error));
    for (int i = 0; i < options->inputs.count; i++) {
        const InputArgument *file = &options->inputs.items[i];
        int index = 0;
        if (thimble_engine_find_input(plan, file->name, &index, NULL) == THIMBLE_OK) {
            run->inputs.items[run->inputs.count++] = *file;
        }
    }
    thimble_engine_destroy(plan);
    return THIMBLE_OK;
}

static thimble_status share_input(Verification *verification, const thimble_port *port,
                                  thimble_tensor *tensor, thimble_error *error) {
    const Options *options = verification->options;
    const Inference *inference = &verification->inference;
    int index = 0;
    if (thimble_engine_find_input(inference->engine, port->name, &index, NULL) == THIMBLE_OK) {
        *tensor = host_tensor_view(&inference->inputs[index]);
        // The engine's profiles are not rebuilt: it is traced at these shapes.
        return options->engine_path ? thimble_builder_set_shape(verification->model.builder,
                                                                port->name, &tensor->shape, error)
                                    : THIMBLE_OK;
    }
    if (find_binding(&options->pins, port->name)) {
        return THIMBLE_OK;
    }
    const char *file = find_input_file(options, port->name);
    if (!file) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the engine lacks the model's input \"%s\"; if it was pinned, give the same "
                    "value with --input %s=FILE",
                    port->name, port->name);
    }
    return model_pin(&verification->model, port->name, file, error);
}

static thimble_status open_model(Verification *verification, thimble_error *error) {
    const thimble_engine_info *info = verification->inference.info;
    const Budget none = {0, info->device, UNKNOWN_FIXED_COST};
    TRY(model_open(&verification->model, verification->options, &none, error));
    if (verification->options->engine_path) {
        TRY(adopt_port_types(verification->inference.engine, verification->model.builder, error));
    }
    int count = 0;
    const thimble_port *ports = thimble_builder_inputs(verification->model.builder, &count);
    verification->inputs = calloc((size_t)count + 1, sizeof *verification->inputs);
    verification->outputs = calloc((size_t)info->output_count + 1, sizeof *verification->outputs);
    if (!verification->inputs || !verification->outputs) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    for (int i = 0; i < count; i++) {
        TRY(share_input(verification, &ports[i], &verification->inputs[i], error));
    }
    ports = thimble_builder_optional_inputs(verification->model.builder, &count);
    for (int i = 0; i < count; i++) {
        const char *file = find_optional_file(verification->options, ports[i].name);
        TRY(file ? model_pin(&verification->model, ports[i].name, file, error) : THIMBLE_OK);
    }
    return THIMBLE_OK;
}

static CheckedOutput *output_named(const Verification *verification, const char *name) {
    int index = 0;
    thimble_status status =
        thimble_engine_find_output(verification->inference.engine, name, &index, NULL);
    return status == THIMBLE_OK ? &verification->outputs[index] : NULL;
}

static void take_reference(void *user, const thimble_layer *layer) {
    Verification *verification = user;
    verification->model_output_count++;
    CheckedOutput *output = output_named(verification, layer->name);
    thimble_tensor actual;
    if (output && !output->is_in_model &&
        thimble_context_get_output(verification->inference.context,
                                   (int)(output - verification->outputs), &actual,
                                   NULL) == THIMBLE_OK) {
        output->tolerance = tolerance_for(verification, actual.type);
        output->resolution = resolution_for(verification, actual.type);
        verification->is_out_of_memory |= !check_output(output, &actual, &layer->reference);
    }
}

static void take_noise(void *user, const thimble_layer *layer) {
    add_output_noise(output_named(user, layer->name), &layer->reference);
}

// Returns whether another sample of noise could change the verdict.
static bool judge_outputs(Verification *verification) {
    bool is_open = false;
    verification->matches = true;
    verification->magnifies_rounding = true;
    for (int i = 0; i < verification->inference.info->output_count; i++) {
        const CheckedOutput *output = &verification->outputs[i];
        if (!output_matches(output)) {
            verification->matches = false;
            verification->magnifies_rounding &= differs_by_noise(output);
            is_open |=
                is_within(&output->difference, output->tolerance) || !differs_by_noise(output);
        }
    }
    verification->magnifies_rounding &= !verification->matches;
    return is_open;
}

// The interpreter is slow, so it runs again only while there is something to explain. Rounding may
// take an index out of range, and such a sample is lost.
static void weigh_against_noise(Verification *verification) {
    for (int seed = 0; judge_outputs(verification) && seed < MOST_NOISE_SAMPLES; seed++) {
        thimble_builder_interpret_rounded(verification->model.builder, verification->inputs,
                                          significant_bits(verification), seed, take_noise,
                                          verification, NULL);
    }
}

static thimble_status check_outputs(Verification *verification, thimble_error *error) {
    const Options *options = verification->options;
    int count = verification->inference.info->output_count;
    TRY(thimble_builder_interpret(verification->model.builder, verification->inputs, take_reference,
                                  verification, error));
    if (verification->is_out_of_memory) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    bool is_same_model = verification->model_output_count == count;
    for (int i = 0; i < count; i++) {
        is_same_model &= verification->outputs[i].is_in_model;
    }
    if (!is_same_model) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the engine and %s have different outputs; give the model that it was built "
                    "from",
                    options->files[0]);
    }
    return THIMBLE_OK;
}

// Only an output's noise is known, so only its slices can be judged.
static JudgedSlice wrong_slice(const Verification *verification, const thimble_layer *layer) {
    const JudgedSlice none = {.axis = -1};
    CheckedOutput *output = output_named(verification, layer->name);
    if (!output || output->worst.error <= output->worst.tolerance ||
        verification->inference.info->has_int8_weights ||
        verification->inference.info->has_int4_weights ||
        !shapes_equal(&layer->actual.shape, &output->reference.shape)) {
        return none;
    }
    slices_compare(&output->slices, &layer->actual);
    JudgedSlice worst = worst_slice(&output->slices, output->tolerance, output->resolution);
    return worst.error > worst.tolerance ? worst : none;
}

static void check_layer(void *user, const thimble_layer *layer) {
    Verification *verification = user;
    Departure *departure = &verification->departure;
    Difference difference = measure_difference(&layer->actual, &layer->reference);
    log_message(&LOGGER, THIMBLE_LOG_VERBOSE, "%s: %s, error %.1e, reaches %.3g%s", layer->name,
                thimble_type_name(layer->stored_type), difference.error, difference.largest,
                difference.wrong_specials > 0 ? ", with wrong NaNs or infinities" : "");
    if (departure->is_found) {
        return;
    }
    bool is_near = is_within(&difference, tolerance_for(verification, layer->reference.type));
    departure->slice = is_near ? wrong_slice(verification, layer) : (JudgedSlice){.axis = -1};
    if (is_near && departure->slice.axis < 0) {
        return;
    }
    departure->is_found = true;
    departure->difference = difference;
    departure->overflows =
        layer->stored_type == THIMBLE_FLOAT16 && difference.largest > FLOAT16_MAX;
    snprintf(departure->tensor, sizeof departure->tensor, "%s", layer->name);
    snprintf(departure->node, sizeof departure->node, "%s",
             layer->node_count > 0 ? layer->nodes[layer->node_count - 1] : layer->name);
}

static void find_departure(Verification *verification) {
    thimble_build_options options = model_build_options(&verification->model);
    options.tune = false;
    options.progress = (thimble_progress){0};
    options.precision = verification->inference.info->precision;
    options.weights_int8 |=
        verification->options->engine_path && verification->inference.info->has_int8_weights;
    options.weights_int4 |=
        verification->options->engine_path && verification->inference.info->has_int4_weights;
    verification->trace_problem.status =
        thimble_builder_trace(verification->model.builder, &options, verification->inputs,
                              check_layer, verification, &verification->trace_problem);
}

// The first run ignored overflow so as to have outputs. A program's run fails even if they are
// right.
static thimble_status run_with_checks(Verification *verification, thimble_error *error) {
    const Inference *inference = &verification->inference;
    thimble_context *context = NULL;
    thimble_status status = thimble_context_create(inference->engine, NULL, &context, error);
    for (int i = 0; i < inference->input_count && status == THIMBLE_OK; i++) {
        thimble_tensor input = host_tensor_view(&inference->inputs[i]);
        bool is_given = inference->shapes[i].rank != THIMBLE_UNKNOWN;
        status = thimble_context_set_input(context, i, is_given ? &input : NULL, error);
    }
    status = status == THIMBLE_OK ? thimble_context_run(context, NULL, error) : status;
    thimble_context_destroy(context);
    if (status != THIMBLE_ERROR_OVERFLOW) {
        return status;
    }
    verification->overflow = *error;
    return THIMBLE_OK;
}

thimble_status verification_run(Verification *verification, const Options *options,
                                thimble_error *error) {
    *verification = (Verification){.options = options, .run_options = *options};
    if (options->engine_path) {
        TRY(point_at_engine(verification, error));
    }
    TRY(inference_run_once(&verification->inference, &verification->run_options, error));
    TRY(open_model(verification, error));
    TRY(check_outputs(verification, error));
    if (stores_halves(verification)) {
        TRY(run_with_checks(verification, error));
    }
    if (verification->overflow.status == THIMBLE_OK) {
        weigh_against_noise(verification);
    }
    if (!verification->matches) {
        find_departure(verification);
    }
    return THIMBLE_OK;
}

void verification_close(Verification *verification) {
    for (int i = 0; verification->outputs && i < verification->inference.info->output_count; i++) {
        release_checked_output(&verification->outputs[i]);
    }
    model_close(&verification->model);
    inference_close(&verification->inference);
    if (verification->options->engine_path) {
        free(verification->run_options.inputs.items);
    }
    free(verification->inputs);
    free(verification->outputs);
}
