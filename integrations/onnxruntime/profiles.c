#include "profiles.h"

#include "base/shape.h"
#include "base/text.h"

#include <string.h>

// What the builder assumes of an axis that has no profile.
enum {
    TYPICAL_FIRST_AXIS = 1,
    TYPICAL_OTHER_AXIS = 256,
    NO_BOUND = INT32_MAX
};

static const thimble_shape_range *find_range(const Profiles *profiles, const char *name,
                                             int profile) {
    int count = 0;
    const thimble_profile_entry *entries =
        thimble_settings_profile(profiles->stated, profile, &count);
    for (int i = 0; i < count; i++) {
        if (strcmp(entries[i].input, name) == 0) {
            return &entries[i].range;
        }
    }
    return NULL;
}

// ---- The model ----

static bool range_fits(const thimble_shape_range *range, const thimble_shape *declared) {
    int rank = declared->rank;
    bool fits = range->min.rank == rank && range->opt.rank == rank && range->max.rank == rank;
    for (int axis = 0; fits && axis < rank; axis++) {
        int64_t min = range->min.dims[axis];
        int64_t max = range->max.dims[axis];
        int64_t fixed = declared->dims[axis];
        fits = min <= range->opt.dims[axis] && range->opt.dims[axis] <= max && max <= NO_BOUND &&
               (fixed == THIMBLE_UNKNOWN || (min == fixed && max == fixed));
    }
    return fits;
}

static thimble_status check_entry(const OfferedGraph *graph, const thimble_profile_entry *entry,
                                  thimble_error *error) {
    const OfferedValue *value = find_value(graph, entry->input);
    if (!value) {
        Suggestion suggestion = {entry->input};
        for (size_t i = 0; i < graph->value_count; i++) {
            if (graph->values[i].is_graph_input) {
                suggestion_consider(&suggestion, graph->values[i].port.name);
            }
        }
        error_set(error, THIMBLE_ERROR_ARGUMENT,
                  "a profile names \"%s\", which the model does not use", entry->input);
        suggestion_append(&suggestion, error);
        return THIMBLE_ERROR_ARGUMENT;
    }
    if (!range_fits(&entry->range, &value->port.shape) &&
        !range_is_of_values(&value->port.shape, &entry->range)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "the profile of \"%s\" must fit its shape, %s, with min <= opt <= max",
                    entry->input, port_shape_text(&value->port).text);
    }
    return THIMBLE_OK;
}

static thimble_status add_leader(Profiles *profiles, Pile *pile, thimble_port port,
                                 thimble_error *error) {
    char *copy = NULL;
    TRY(pile_copy_text(pile, port.name, &copy, error));
    port.name = copy;
    for (int axis = 0; axis < port.shape.rank; axis++) {
        TRY(pile_copy_text(pile, port.dim_names[axis], &copy, error));
        port.dim_names[axis] = copy;
    }
    profiles->leaders[profiles->leader_count++] = port;
    return THIMBLE_OK;
}

thimble_status profiles_meet_model(Profiles *profiles, Pile *pile, const OfferedGraph *graph,
                                   thimble_error *error) {
    profiles->knows_model = true;
    size_t capacity = 0;
    int count = 0;
    const thimble_profile_entry *entries = NULL;
    for (int i = 0; (entries = thimble_settings_profile(profiles->stated, i, &count)); i++) {
        for (int k = 0; k < count; k++) {
            TRY(check_entry(graph, &entries[k], error));
        }
        capacity += (size_t)count;
    }
    for (size_t i = 0; i < graph->value_count; i++) {
        capacity += graph->values[i].is_graph_input;
    }
    TAKE(pile, profiles->leaders, capacity);
    for (size_t i = 0; i < graph->value_count; i++) {
        const OfferedValue *value = &graph->values[i];
        if (value->is_graph_input || find_range(profiles, value->port.name, 0)) {
            TRY(add_leader(profiles, pile, value->port, error));
        }
    }
    return THIMBLE_OK;
}

// ---- A group ----

typedef struct SeenRange {
    int64_t min;
    int64_t opt;
    int64_t max;
} SeenRange;

static SeenRange axis_of(const thimble_shape_range *range, int axis) {
    return (SeenRange){range->min.dims[axis], range->opt.dims[axis], range->max.dims[axis]};
}

// Exporters write "?" and the like for axes that have nothing in common.
static bool is_same_name(const char *a, const char *b) {
    static const char *const PLACEHOLDERS[] = {"", "?", "*", "-1", "None"};
    for (size_t i = 0; i < COUNT_OF(PLACEHOLDERS); i++) {
        if (strcmp(a, PLACEHOLDERS[i]) == 0) {
            return false;
        }
    }
    return strcmp(a, b) == 0;
}

static SeenRange follow_leaders(const Profiles *profiles, int profile, const thimble_port *port,
                                int axis) {
    for (size_t i = 0; i < profiles->leader_count; i++) {
        const thimble_port *leader = &profiles->leaders[i];
        const thimble_shape_range *stated = find_range(profiles, leader->name, profile);
        for (int k = 0; k < leader->shape.rank; k++) {
            if (stated && is_same_name(leader->dim_names[k], port->dim_names[axis])) {
                return axis_of(stated, k);
            }
        }
    }
    return (SeenRange){
        .opt = axis == 0 ? TYPICAL_FIRST_AXIS : TYPICAL_OTHER_AXIS,
        .max = NO_BOUND,
    };
}

static thimble_shape_range range_of(const Profiles *profiles, int profile,
                                    const thimble_port *port) {
    const thimble_shape_range *stated = find_range(profiles, port->name, profile);
    if (stated && range_fits(stated, &port->shape)) {
        return *stated;
    }
    thimble_shape_range range = {port->shape, port->shape, port->shape};
    for (int axis = 0; axis < port->shape.rank; axis++) {
        if (port->shape.dims[axis] == THIMBLE_UNKNOWN) {
            SeenRange sizes = follow_leaders(profiles, profile, port, axis);
            range.min.dims[axis] = sizes.min;
            range.opt.dims[axis] = sizes.opt;
            range.max.dims[axis] = sizes.max;
        }
    }
    return range;
}

// `has_values` is by input, or NULL for none.
static thimble_status add_profiles(const Profiles *profiles, NodeGroup *group,
                                   const bool *has_values, thimble_builder *builder,
                                   thimble_error *error) {
    thimble_profile_entry *entries = NULL;
    TAKE(&group->pile, entries, group->inputs.count);
    int count = 0;
    for (int profile = 0;
         profile == 0 || thimble_settings_profile(profiles->stated, profile, &count); profile++) {
        count = 0;
        for (size_t i = 0; i < group->inputs.count; i++) {
            const thimble_port *port = &group->inputs.items[i]->port;
            const thimble_shape_range *stated = find_range(profiles, port->name, profile);
            if (stated && has_values && has_values[i]) {
                entries[count++] = (thimble_profile_entry){port->name, *stated};
            } else if (!shape_is_known(&port->shape)) {
                entries[count++] =
                    (thimble_profile_entry){port->name, range_of(profiles, profile, port)};
            }
        }
        if (count > 0) {
            TRY(thimble_builder_add_profile(builder, entries, count, error));
        }
    }
    return THIMBLE_OK;
}

thimble_status profiles_apply(const Profiles *profiles, NodeGroup *group, thimble_builder *builder,
                              thimble_error *error) {
    return add_profiles(profiles, group, NULL, builder, error);
}

// ---- Sizes that come from data ----

// What is stated is about the whole model, and only a builder knows which sizes a group has.
static bool group_takes(const Profiles *profiles, NodeGroup *group, const bool *has_values) {
    thimble_builder *builder = NULL;
    bool takes = group_create_builder(group, NULL, &builder, NULL) == THIMBLE_OK &&
                 add_profiles(profiles, group, has_values, builder, NULL) == THIMBLE_OK &&
                 thimble_builder_check(builder, NULL, NULL, NULL) == THIMBLE_OK;
    thimble_builder_destroy(builder);
    return takes;
}

thimble_status profiles_apply_with_bounds(const Profiles *profiles, NodeGroup *group,
                                          thimble_builder *builder, thimble_error *error) {
    bool *has_values = NULL;
    TAKE(&group->pile, has_values, group->inputs.count);
    for (size_t i = 0; i < group->inputs.count; i++) {
        const thimble_port *port = &group->inputs.items[i]->port;
        const thimble_shape_range *stated = find_range(profiles, port->name, 0);
        has_values[i] = stated && range_is_of_values(&port->shape, stated);
        has_values[i] = has_values[i] && group_takes(profiles, group, has_values);
    }
    const char *size = NULL;
    int64_t max = 0;
    for (int i = 0; (size = thimble_settings_bound(profiles->stated, i, &max)); i++) {
        TRY(thimble_builder_offer_bound(builder, size, max, error));
    }
    return add_profiles(profiles, group, has_values, builder, error);
}
