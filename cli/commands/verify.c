#include "commands/commands.h"

#include "base/element.h"
#include "inference/verification.h"
#include "output/report.h"

#include <math.h>
#include <stdio.h>

#define MAGNIFIES                                                                                  \
    "The network magnifies rounding: the reference moves as far when its own values are rounded"

typedef struct DifferenceText {
    char text[128];
} DifferenceText;

static DifferenceText difference_text(const Difference *difference) {
    DifferenceText result = {"another type or shape"};
    if (difference->wrong_specials > 0) {
        snprintf(result.text, sizeof result.text, "NaN or infinity in %lld wrong place%s",
                 (long long)difference->wrong_specials, difference->wrong_specials > 1 ? "s" : "");
    } else if (difference->is_comparable) {
        snprintf(result.text, sizeof result.text, "an error of %.1e", difference->error);
    }
    return result;
}

static DifferenceText slice_text(const JudgedSlice *slice) {
    DifferenceText result;
    snprintf(result.text, sizeof result.text, "an error of %.1e at index %lld of axis %d",
             slice->error, (long long)slice->index, slice->axis);
    return result;
}

static void print_report(const Verification *verification) {
    const Inference *inference = &verification->inference;
    print_engine_heading(verification->run_options.files[0], inference->info);
    printf("  shapes ");
    print_shapes(inference->info, inference->shapes);
    putchar('\n');
    for (int i = 0; i < inference->info->output_count; i++) {
        const CheckedOutput *output = &verification->outputs[i];
        printf("  output  %s %s, with %s; the tolerance is %g\n", inference->info->outputs[i].name,
               output_matches(output) ? "matches" : "differs",
               difference_text(&output->difference).text, output->tolerance);
        if (output->worst.error > 0) {
            printf("          its worst channel or row has %s; the tolerance is %.2g\n",
                   slice_text(&output->worst).text, output->worst.tolerance);
        }
    }
}

static void json_difference(Json *json, const Difference *difference) {
    json_number(json, "error", difference->is_comparable ? difference->error : NAN);
    json_count(json, "wrong_specials", difference->wrong_specials);
    json_number(json, "largest", difference->largest);
}

static void json_worst(Json *json, const JudgedSlice *slice) {
    if (slice->axis < 0) {
        json_null(json, "worst");
        return;
    }
    json_open_object(json, "worst");
    json_count(json, "axis", slice->axis);
    json_count(json, "index", slice->index);
    json_number(json, "error", slice->error);
    json_number(json, "tolerance", slice->tolerance);
    json_close_object(json);
}

static void json_departure(Json *json, const Departure *departure) {
    if (!departure->is_found) {
        json_null(json, "departure");
        return;
    }
    json_open_object(json, "departure");
    json_string(json, "node", departure->node);
    json_string(json, "tensor", departure->tensor);
    json_bool(json, "overflows", departure->overflows);
    json_difference(json, &departure->difference);
    json_close_object(json);
}

static void print_json(const Verification *verification) {
    const Inference *inference = &verification->inference;
    Json json = {0};
    json_open_report(&json);
    json_bool(&json, "matches", verification->matches);
    json_engine_kind(&json, inference->info);
    json_input_shapes(&json, inference->info, inference->shapes);
    json_open_array(&json, "outputs");
    for (int i = 0; i < inference->info->output_count; i++) {
        const CheckedOutput *output = &verification->outputs[i];
        json_open_object(&json, NULL);
        json_string(&json, "name", inference->info->outputs[i].name);
        json_bool(&json, "matches", output_matches(output));
        json_number(&json, "tolerance", output->tolerance);
        json_difference(&json, &output->difference);
        json_worst(&json, &output->worst);
        json_close_object(&json);
    }
    json_close_array(&json);
    json_bool(&json, "magnifies_rounding", verification->magnifies_rounding);
    json_departure(&json, &verification->departure);
    json_close_object(&json);
}

static void explain_departure(const Verification *verification, thimble_error *error) {
    const Departure *departure = &verification->departure;
    if (departure->overflows) {
        error_append(error,
                     "The first layer to overflow is \"%s\": \"%s\" reaches %.3g, and FP16 ends at "
                     "%.0f. Build with --calibrate DIR, which finds all such layers, or with "
                     "--keep-fp32 '%s'",
                     departure->node, departure->tensor, departure->difference.largest, FLOAT16_MAX,
                     departure->node);
        return;
    }
    DifferenceText text = departure->slice.axis >= 0 ? slice_text(&departure->slice)
                                                     : difference_text(&departure->difference);
    error_append(error, "The first layer to depart is \"%s\": \"%s\" has %s. ", departure->node,
                 departure->tensor, text.text);
    const thimble_engine_info *info = verification->inference.info;
    if (verification->magnifies_rounding) {
        error_append(error, MAGNIFIES ". ");
    }
    if (info->precision != THIMBLE_PRECISION_FP32) {
        error_append(error, "Try --keep-fp32 on it and on the layers before it; --verbose lists "
                            "each layer's error");
    } else if (verification->magnifies_rounding) {
        error_append(error, "No engine can promise to be nearer; give a larger --tolerance");
    } else {
        error_append(error, "Rounding does not move the reference that far, so this is a fault in "
                            "Thimble; please report it");
    }
}

static thimble_status explain_mismatch(const Verification *verification, thimble_error *error) {
    const Options *options = verification->options;
    bool overflows = verification->overflow.status != THIMBLE_OK;
    error_set(error, THIMBLE_ERROR_ENGINE,
              overflows ? "the engine fails on these inputs. "
                        : "the engine differs from the reference interpreter. ");
    if (overflows && !verification->departure.overflows) {
        error_append(error, "Its %s", verification->overflow.message);
    } else if (verification->departure.is_found) {
        explain_departure(verification, error);
    } else if (verification->trace_problem.status != THIMBLE_OK) {
        error_append(error, "Its layers could not be traced: %s",
                     verification->trace_problem.message);
    } else if (verification->inference.info->has_int4_weights) {
        error_append(error,
                     "Each layer computes its 4-bit form rightly, so that form is too coarse. Try "
                     "--weights int8, or leave layers out with --keep-fp32");
    } else if (verification->inference.info->has_int8_weights) {
        error_append(error,
                     "Each layer computes its 8-bit form rightly, so that form is too coarse. "
                     "Calibrate on inputs like these, try another --calibration-method, or "
                     "leave layers out with --keep-fp32%s",
                     options->engine_path ? ". Or else the engine was built from other weights"
                                          : "");
    } else if (verification->magnifies_rounding) {
        error_append(error, MAGNIFIES "; give a larger --tolerance");
    } else if (options->engine_path) {
        error_append(error, "No layer of a fresh build departs, so it probably has other weights "
                            "or pinned values than these; build it again");
    } else {
        error_append(error,
                     "No layer departs from its own definition, so the cause is %s; please report "
                     "this",
                     verification->inference.info->budget != 0 ? "the budget's schedule, or fusion"
                                                               : "the fusion of layers");
    }
    return THIMBLE_ERROR_ENGINE;
}

thimble_status command_verify(const Options *options, thimble_error *error) {
    Verification verification;
    thimble_status status = verification_run(&verification, options, error);
    if (status == THIMBLE_OK) {
        if (options->json) {
            print_json(&verification);
        } else {
            print_report(&verification);
        }
        fflush(stdout); // so that the report comes before the message
        status = verification.matches ? THIMBLE_OK : explain_mismatch(&verification, error);
    }
    verification_close(&verification);
    return status;
}
