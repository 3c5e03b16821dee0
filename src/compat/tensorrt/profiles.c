#include "compat/tensorrt/profiles.h"

#include "compat/tensorrt/values.h"

#include <stdlib.h>
#include <string.h>

const thimble_shape_range *trt_find_range(const thimble_trt_profile *profile, const char *input) {
    for (int i = 0; profile && i < profile->entry_count; i++) {
        if (strcmp(profile->entries[i].input, input) == 0) {
            return &profile->entries[i].range;
        }
    }
    return NULL;
}

thimble_shape trt_shape_at_batch(const thimble_port *input, int64_t batch) {
    thimble_shape shape = input->shape;
    if (trt_has_batch_axis(input)) {
        shape.dims[0] = batch;
    }
    return shape;
}

// `entries` has room for the profile's and for every input.
static thimble_status add_entries(const NetworkModel *model, const thimble_trt_profile *profile,
                                  thimble_profile_entry *entries, thimble_error *error) {
    int count = 0;
    for (; count < profile->entry_count; count++) {
        entries[count] = profile->entries[count];
    }
    int input_count = 0;
    const thimble_port *inputs = thimble_builder_inputs(model->builder, &input_count);
    for (int i = 0; i < input_count; i++) {
        if (trt_find_range(profile, inputs[i].name)) {
            continue;
        }
        const thimble_shape most = trt_shape_at_batch(&inputs[i], model->max_batch);
        if (!shape_is_known(&most)) {
            return FAIL(error, THIMBLE_ERROR_SHAPE,
                        "input \"%s\" is dynamic, so the build needs an optimization profile, and "
                        "every profile must give it a range",
                        inputs[i].name);
        }
        entries[count++] = (thimble_profile_entry){inputs[i].name,
                                                   {trt_shape_at_batch(&inputs[i], 1), most, most}};
    }
    return count ? thimble_builder_add_profile(model->builder, entries, count, error) : THIMBLE_OK;
}

static thimble_status add_profile(const NetworkModel *model, const thimble_trt_profile *profile,
                                  thimble_error *error) {
    int input_count = 0;
    thimble_builder_inputs(model->builder, &input_count);
    thimble_profile_entry *entries =
        calloc((size_t)profile->entry_count + (size_t)input_count + 1, sizeof *entries);
    thimble_status status = entries ? add_entries(model, profile, entries, error)
                                    : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    free(entries);
    return status;
}

thimble_status trt_add_profiles(const NetworkModel *model, const thimble_trt_config *config,
                                thimble_error *error) {
    // As in TensorRT, an implicit batch has no profiles.
    int count = model->max_batch ? 0 : config->profile_count;
    for (int i = 0; i < count; i++) {
        TRY(add_profile(model, &config->profiles[i], error));
    }
    const thimble_trt_profile empty = {0};
    return count ? THIMBLE_OK : add_profile(model, &empty, error);
}
