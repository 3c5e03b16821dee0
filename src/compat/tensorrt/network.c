#include "compat/tensorrt/network.h"

#include "compat/tensorrt/values.h"

#include <stdlib.h>
#include <string.h>

// TensorRT's nvonnxparser::ErrorCode.
enum {
    SUCCESS,
    INTERNAL_ERROR,
    MEM_ALLOC_FAILED,
    MODEL_DESERIALIZE_FAILED,
    INVALID_VALUE,
    INVALID_GRAPH,
    INVALID_NODE,
    UNSUPPORTED_GRAPH,
    UNSUPPORTED_NODE
};

int thimble_trt_parser_error_code(thimble_status status, bool is_at_node) {
    switch (status) {
    case THIMBLE_OK:
        return SUCCESS;
    case THIMBLE_ERROR_FILE:
    case THIMBLE_ERROR_MODEL:
        return is_at_node ? INVALID_NODE : MODEL_DESERIALIZE_FAILED;
    case THIMBLE_ERROR_SHAPE:
    case THIMBLE_ERROR_INDEX:
        return is_at_node ? INVALID_NODE : INVALID_GRAPH;
    case THIMBLE_ERROR_UNSUPPORTED:
    case THIMBLE_ERROR_NEEDS_PIN:
    case THIMBLE_ERROR_NEEDS_SHAPE:
        return is_at_node ? UNSUPPORTED_NODE : UNSUPPORTED_GRAPH;
    case THIMBLE_ERROR_MEMORY:
        return MEM_ALLOC_FAILED;
    case THIMBLE_ERROR_ARGUMENT:
        return INVALID_VALUE;
    default:
        return INTERNAL_ERROR;
    }
}

const thimble_shape_range *trt_find_range(const thimble_trt_profile *profile, const char *input) {
    for (int i = 0; profile && i < profile->entry_count; i++) {
        if (strcmp(profile->entries[i].input, input) == 0) {
            return &profile->entries[i].range;
        }
    }
    return NULL;
}

// The builder knows only the model's shape, and not the axes that the program has fixed since.
static thimble_status check_fits(const thimble_trt_tensor *input, const thimble_shape *shape,
                                 thimble_error *error) {
    const thimble_shape *declared = &input->shape;
    bool fits = declared->rank == THIMBLE_UNKNOWN || declared->rank == shape->rank;
    for (int axis = 0; fits && axis < declared->rank; axis++) {
        fits = declared->dims[axis] == THIMBLE_UNKNOWN || declared->dims[axis] == shape->dims[axis];
    }
    if (fits) {
        return THIMBLE_OK;
    }
    return FAIL(error, THIMBLE_ERROR_SHAPE, "input \"%s\" is %s, but a profile makes it %s",
                input->name, written_shape(declared).text, written_shape(shape).text);
}

// `entries` has room for the profile's and for every input.
static thimble_status add_entries(const thimble_trt_network *network,
                                  const thimble_trt_profile *profile,
                                  thimble_profile_entry *entries, thimble_error *error) {
    int count = 0;
    for (; count < profile->entry_count; count++) {
        entries[count] = profile->entries[count];
    }
    for (int i = 0; i < network->input_count; i++) {
        const thimble_trt_tensor *input = &network->inputs[i];
        const thimble_shape_range *range = trt_find_range(profile, input->name);
        if (range) {
            TRY(check_fits(input, &range->min, error));
            TRY(check_fits(input, &range->max, error));
        } else if (shape_is_known(&input->shape)) {
            entries[count++] =
                (thimble_profile_entry){input->name, {input->shape, input->shape, input->shape}};
        } else {
            return FAIL(error, THIMBLE_ERROR_SHAPE,
                        "input \"%s\" is dynamic, so the build needs an optimization profile, and "
                        "every profile must give it a range",
                        input->name);
        }
    }
    return count ? thimble_builder_add_profile(network->builder, entries, count, error)
                 : THIMBLE_OK;
}

static thimble_status add_profile(const thimble_trt_network *network,
                                  const thimble_trt_profile *profile, thimble_error *error) {
    thimble_profile_entry *entries =
        calloc((size_t)profile->entry_count + (size_t)network->input_count + 1, sizeof *entries);
    thimble_status status = entries ? add_entries(network, profile, entries, error)
                                    : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    free(entries);
    return status;
}

thimble_status trt_make_choices(const thimble_trt_network *network,
                                const thimble_trt_config *config, thimble_error *error) {
    for (int i = 0; i < network->input_count; i++) {
        const thimble_trt_tensor *input = &network->inputs[i];
        if (input->shape.rank > THIMBLE_MAX_RANK) {
            return FAIL(error, THIMBLE_ERROR_SHAPE, "input \"%s\" cannot have %d axes", input->name,
                        input->shape.rank);
        }
        if (input->type) {
            TRY(thimble_builder_set_input_type(network->builder, input->name, input->type, error));
        }
    }
    for (int i = 0; i < network->output_count; i++) {
        const thimble_trt_tensor *output = &network->outputs[i];
        if (output->type) {
            TRY(thimble_builder_set_output_type(network->builder, output->name, output->type,
                                                error));
        }
    }
    for (int i = 0; i < config->profile_count; i++) {
        TRY(add_profile(network, &config->profiles[i], error));
    }
    const thimble_trt_profile empty = {0};
    return config->profile_count ? THIMBLE_OK : add_profile(network, &empty, error);
}
