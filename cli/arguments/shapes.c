#include "arguments/shapes.h"

#include "base/text.h"

#include <string.h>

static bool range_holds(const thimble_shape_range *range, const thimble_shape *shape) {
    for (int axis = 0; axis < shape->rank && axis < range->max.rank; axis++) {
        int64_t size = shape->dims[axis];
        int64_t most = range->max.dims[axis];
        if (size < range->min.dims[axis] || (most != THIMBLE_UNKNOWN && size > most)) {
            return false;
        }
    }
    return true;
}

// If no profile holds the shapes, any will do: the engine is going to refuse them.
static const thimble_shape_range *matching_profile(const thimble_engine_info *info,
                                                   const thimble_shape *shapes) {
    for (int profile = 0; profile < info->profile_count; profile++) {
        const thimble_shape_range *ranges = info->ranges + (ptrdiff_t)profile * info->input_count;
        bool holds = true;
        for (int i = 0; i < info->input_count; i++) {
            holds = holds && range_holds(&ranges[i], &shapes[i]);
        }
        if (holds) {
            return ranges;
        }
    }
    return info->ranges;
}

static int64_t size_of_named_axis(const thimble_engine_info *info, const thimble_shape *shapes,
                                  const char *name) {
    for (int i = 0; *name && i < info->input_count; i++) {
        const thimble_port *port = &info->inputs[i];
        for (int axis = 0; axis < shapes[i].rank && axis < port->shape.rank; axis++) {
            if (strcmp(port->dim_names[axis], name) == 0) {
                return shapes[i].dims[axis];
            }
        }
    }
    return THIMBLE_UNKNOWN;
}

void complete_shapes(const thimble_engine_info *info, ProfilePoint point, thimble_shape *shapes) {
    if (info->input_count == 0) {
        return;
    }
    const thimble_shape_range *ranges = matching_profile(info, shapes);
    for (int i = 0; i < info->input_count; i++) {
        if (shapes[i].rank != THIMBLE_UNKNOWN) {
            continue;
        }
        const thimble_port *port = &info->inputs[i];
        const thimble_shape *fallback = point == PROFILE_OPT ? &ranges[i].opt : &ranges[i].max;
        thimble_shape shape = port->shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            int64_t *size = &shape.dims[axis];
            if (*size == THIMBLE_UNKNOWN) {
                *size = size_of_named_axis(info, shapes, port->dim_names[axis]);
            }
            if (*size == THIMBLE_UNKNOWN && ranges[i].max.dims[axis] != THIMBLE_UNKNOWN) {
                *size = fallback->dims[axis];
            }
        }
        shapes[i] = shape;
    }
}

thimble_status require_known_shapes(const thimble_engine_info *info, const thimble_shape *shapes,
                                    thimble_error *error) {
    for (int i = 0; i < info->input_count; i++) {
        const thimble_port *port = &info->inputs[i];
        if (!shape_is_known(&shapes[i])) {
            return FAIL(error, THIMBLE_ERROR_SHAPE,
                        "input \"%s\" has dynamic axes, %s; choose them with --shape %s=DIMS",
                        port->name, port_shape_text(port).text, port->name);
        }
    }
    return THIMBLE_OK;
}

thimble_status find_port(const thimble_port *ports, int count, const char *name, int *index,
                         thimble_error *error) {
    for (*index = 0; *index < count; (*index)++) {
        if (strcmp(ports[*index].name, name) == 0) {
            return THIMBLE_OK;
        }
    }
    error_set(error, THIMBLE_ERROR_ARGUMENT, "there is no input \"%s\"; the model has%s", name,
              count ? "" : " none");
    Suggestion suggestion = {name};
    for (int i = 0; i < count; i++) {
        error_append(error, "%s \"%s\"", i ? "," : "", ports[i].name);
        suggestion_consider(&suggestion, ports[i].name);
    }
    suggestion_append(&suggestion, error);
    return THIMBLE_ERROR_ARGUMENT;
}
