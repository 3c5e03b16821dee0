#include "compat/tensorrt/profiles.h"

#include "compat/tensorrt/values.h"

#include <stdlib.h>
#include <string.h>
#include <thimble/settings.h>

static const thimble_shape_range *find_entry(const thimble_profile_entry *entries, int count,
                                             const char *input) {
    for (int i = 0; i < count; i++) {
        if (strcmp(entries[i].input, input) == 0) {
            return &entries[i].range;
        }
    }
    return NULL;
}

const thimble_shape_range *trt_find_range(const thimble_trt_profile *profile, const char *input) {
    return profile ? find_entry(profile->entries, profile->entry_count, input) : NULL;
}

thimble_shape trt_shape_at_batch(const thimble_port *input, int64_t batch) {
    thimble_shape shape = input->shape;
    if (trt_has_batch_axis(input)) {
        shape.dims[0] = batch;
    }
    return shape;
}

// The builder tells values from a shape only by their being different.
static thimble_status mark_as_values(const thimble_port *input, thimble_shape_range *range,
                                     thimble_error *error) {
    if (range->min.rank < 1 || shape_elements(&input->shape) != range->min.rank) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "a profile gives %d values of shape tensor \"%s\", whose shape is %s",
                    range->min.rank, input->name, port_shape_text(input).text);
    }
    range->min.dims[0] -= !range_is_of_values(&input->shape, range);
    return THIMBLE_OK;
}

// `entries` has room for the profile's and for every input.
static thimble_status add_entries(const NetworkModel *model, const thimble_trt_profile *profile,
                                  thimble_profile_entry *entries, thimble_error *error) {
    int count = 0;
    for (; count < profile->value_count; count++) {
        entries[count] = profile->values[count];
    }
    for (int i = 0; i < profile->entry_count; i++) {
        if (!find_entry(profile->values, profile->value_count, profile->entries[i].input)) {
            entries[count++] = profile->entries[i];
        }
    }
    int input_count = 0;
    const thimble_port *inputs = thimble_builder_inputs(model->builder, &input_count);
    for (int i = 0; i < input_count; i++) {
        for (int k = 0; k < profile->value_count; k++) {
            if (strcmp(entries[k].input, inputs[i].name) == 0) {
                TRY(mark_as_values(&inputs[i], &entries[k].range, error));
            }
        }
        if (find_entry(entries, count, inputs[i].name)) {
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
    size_t given = (size_t)profile->entry_count + (size_t)profile->value_count;
    thimble_profile_entry *entries = calloc(given + (size_t)input_count + 1, sizeof *entries);
    thimble_status status = entries ? add_entries(model, profile, entries, error)
                                    : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    free(entries);
    return status;
}

static thimble_status add_bounds(thimble_builder *builder, const char *bounds,
                                 thimble_error *error) {
    thimble_settings *settings = NULL;
    TRY(thimble_settings_create(&settings, error));
    thimble_status status = thimble_settings_set(settings, "bounds", bounds, error);
    if (status == THIMBLE_OK) {
        status = thimble_settings_apply(settings, builder, error);
    }
    thimble_settings_destroy(settings);
    return status;
}

thimble_status trt_add_profiles(const NetworkModel *model, const thimble_trt_config *config,
                                thimble_error *error) {
    if (config->bounds && config->bounds[0]) {
        TRY(add_bounds(model->builder, config->bounds, error));
    }
    // As in TensorRT, an implicit batch has no profiles.
    int count = model->max_batch ? 0 : config->profile_count;
    for (int i = 0; i < count; i++) {
        TRY(add_profile(model, &config->profiles[i], error));
    }
    const thimble_trt_profile empty = {0};
    return count ? THIMBLE_OK : add_profile(model, &empty, error);
}
