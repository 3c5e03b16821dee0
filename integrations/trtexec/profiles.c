#include "profiles.h"

#include "arguments/shapes.h"
#include "arguments/wrong.h"
#include "base/values.h"
#include "console.h"
#include "items.h"

#include <stdlib.h>
#include <string.h>

static void warn_of_assumed_shape(const char *input, const thimble_shape *shape) {
    say_warning("Input \"%s\" has dynamic axes and was given no shape, so it is taken to be %s",
                input, written_shape(shape).text);
}

// Leaves `entry->input` NULL if the flags say nothing about this input.
static thimble_status read_range(const Settings *settings, int profile, const char *input,
                                 thimble_profile_entry *entry, thimble_error *error) {
    const Item *min = find_item(settings, ROLE_MIN_SHAPE, profile, input);
    const Item *opt = find_item(settings, ROLE_OPT_SHAPE, profile, input);
    const Item *max = find_item(settings, ROLE_MAX_SHAPE, profile, input);
    if ((min || max) && !(min && opt && max)) {
        return WRONG(error,
                     "input \"%s\" needs all of --minShapes, --optShapes and --maxShapes in "
                     "profile %d, or --optShapes alone",
                     input, profile);
    }
    opt = opt ? opt : find_item(settings, ROLE_RUN_SHAPE, 0, input);
    *entry = (thimble_profile_entry){0};
    if (opt) {
        entry->input = input;
        entry->range.min = min ? min->shape : opt->shape;
        entry->range.opt = opt->shape;
        entry->range.max = max ? max->shape : opt->shape;
    }
    return THIMBLE_OK;
}

// A profile while it is put together: an entry for each input.
typedef struct ProfileDraft {
    const thimble_port *inputs;
    thimble_profile_entry *entries;
    int count;
} ProfileDraft;

// An axis with no range follows a given axis of the same name, and is otherwise 1.
static void assume_axis(const ProfileDraft *draft, const char *name, int axis,
                        thimble_shape_range *range) {
    range->min.dims[axis] = range->opt.dims[axis] = range->max.dims[axis] = 1;
    for (int i = 0; *name && i < draft->count; i++) {
        const thimble_profile_entry *given = &draft->entries[i];
        for (int k = 0; given->input && k < draft->inputs[i].shape.rank; k++) {
            if (strcmp(draft->inputs[i].dim_names[k], name) == 0) {
                range->min.dims[axis] = given->range.min.dims[k];
                range->opt.dims[axis] = given->range.opt.dims[k];
                range->max.dims[axis] = given->range.max.dims[k];
                return;
            }
        }
    }
}

static thimble_status assume_range(const ProfileDraft *draft, int index, thimble_error *error) {
    const thimble_port *port = &draft->inputs[index];
    if (port->shape.rank == THIMBLE_UNKNOWN) {
        return WRONG(error, "the model gives input \"%s\" no rank; give it --shapes", port->name);
    }
    thimble_shape_range range = {port->shape, port->shape, port->shape};
    for (int axis = 0; axis < port->shape.rank; axis++) {
        if (port->shape.dims[axis] == THIMBLE_UNKNOWN) {
            assume_axis(draft, port->dim_names[axis], axis, &range);
        }
    }
    if (!shape_is_known(&port->shape)) {
        warn_of_assumed_shape(port->name, &range.opt);
    }
    draft->entries[index] = (thimble_profile_entry){port->name, range};
    return THIMBLE_OK;
}

static thimble_status add_profile(const Settings *settings, int profile, const ProfileDraft *draft,
                                  thimble_builder *builder, thimble_error *error) {
    bool is_given = false;
    for (int i = 0; i < draft->count; i++) {
        TRY(read_range(settings, profile, draft->inputs[i].name, &draft->entries[i], error));
        is_given |= draft->entries[i].input != NULL;
    }
    if (!is_given && settings->profile_count > 1) {
        return WRONG(error, "profile %d has no shapes; profiles are numbered from 0, with no gaps",
                     profile);
    }
    for (int i = 0; i < draft->count; i++) {
        if (!draft->entries[i].input) {
            TRY(assume_range(draft, i, error));
        }
    }
    return thimble_builder_add_profile(builder, draft->entries, draft->count, error);
}

thimble_status add_profiles(const Settings *settings, thimble_builder *builder,
                            thimble_error *error) {
    ProfileDraft draft = {0};
    draft.inputs = thimble_builder_inputs(builder, &draft.count);
    for (int role = ROLE_MIN_SHAPE; role <= ROLE_INPUT_FILE; role++) {
        TRY(check_item_names(settings, (ItemRole)role, draft.inputs, draft.count, error));
    }
    if (draft.count == 0) {
        return THIMBLE_OK;
    }
    draft.entries = calloc((size_t)draft.count, sizeof *draft.entries);
    if (!draft.entries) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = THIMBLE_OK;
    for (int profile = 0; profile < settings->profile_count && status == THIMBLE_OK; profile++) {
        status = add_profile(settings, profile, &draft, builder, error);
    }
    free(draft.entries);
    return status;
}

thimble_status add_bounds(const Settings *settings, thimble_builder *builder,
                          thimble_error *error) {
    for (int i = 0; i < settings->item_count; i++) {
        const Item *item = &settings->items[i];
        int max = 0;
        if (item->role != ROLE_BOUND) {
            continue;
        }
        if (!count_parse(item->value, 1, INT32_MAX, &max)) {
            return WRONG(error, "--bound: \"%s\" is not a whole number above 0", item->value);
        }
        TRY(thimble_builder_set_bound(builder, item->name, max, error));
    }
    return THIMBLE_OK;
}

const thimble_shape *run_values(const Settings *settings, const thimble_engine_info *info,
                                int input) {
    const thimble_port *port = &info->inputs[input];
    const thimble_shape_range *stated = stated_values(info, settings->run_profile, input);
    const Item *item = find_item(settings, ROLE_RUN_SHAPE, 0, port->name);
    if (!item) {
        return stated ? &stated->opt : NULL;
    }
    const thimble_shape_range given = {item->shape, item->shape, item->shape};
    bool are_values =
        stated ? item->shape.rank == stated->opt.rank : range_is_of_values(&port->shape, &given);
    return are_values ? &item->shape : NULL;
}

thimble_status choose_run_shapes(const Settings *settings, const thimble_engine_info *info,
                                 thimble_shape *shapes, thimble_error *error) {
    if (settings->run_profile >= info->profile_count) {
        return WRONG(error, "--useProfile: there is no profile %d; the engine has %d, from 0",
                     settings->run_profile, info->profile_count);
    }
    TRY(check_item_names(settings, ROLE_RUN_SHAPE, info->inputs, info->input_count, error));
    TRY(check_item_names(settings, ROLE_INPUT_FILE, info->inputs, info->input_count, error));
    if (info->input_count == 0) {
        return THIMBLE_OK;
    }
    for (int i = 0; i < info->input_count; i++) {
        const Item *given = find_item(settings, ROLE_RUN_SHAPE, 0, info->inputs[i].name);
        bool is_shape = given && !run_values(settings, info, i);
        shapes[i] = is_shape ? given->shape : (thimble_shape){THIMBLE_UNKNOWN};
    }
    thimble_engine_info one_profile = *info;
    one_profile.profile_count = 1;
    one_profile.ranges += (ptrdiff_t)settings->run_profile * info->input_count;
    complete_shapes(&one_profile, PROFILE_OPT, shapes);

    // An engine from `thimble build` may have axes that no profile bounds.
    for (int i = 0; i < info->input_count; i++) {
        thimble_shape *shape = &shapes[i];
        if (!shape_is_known(shape)) {
            for (int axis = 0; axis < shape->rank; axis++) {
                shape->dims[axis] = shape->dims[axis] < 0 ? 1 : shape->dims[axis];
            }
            warn_of_assumed_shape(info->inputs[i].name, shape);
        }
    }
    return THIMBLE_OK;
}
