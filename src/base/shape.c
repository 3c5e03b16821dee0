#include "base/shape.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool shape_parse(const char *text, thimble_shape *shape) {
    *shape = (thimble_shape){0};
    if (strcmp(text, "scalar") == 0) {
        return true;
    }
    const char *separators = strchr(text, ',') ? "," : "xX";
    while (shape->rank < THIMBLE_MAX_RANK && *text >= '0' && *text <= '9') {
        char *end = NULL;
        errno = 0;
        shape->dims[shape->rank++] = strtoll(text, &end, 10);
        if (errno != 0 || *end == '\0' || !strchr(separators, *end)) {
            return errno == 0 && *end == '\0';
        }
        text = end + 1;
    }
    return false;
}

static void append_axis(ShapeText *result, const char *separator, int64_t size, const char *name) {
    size_t used = strlen(result->text);
    char *end = result->text + used;
    size_t room = sizeof result->text - used;
    if (size >= 0) {
        snprintf(end, room, "%s%" PRId64, separator, size);
    } else {
        snprintf(end, room, "%s%.28s", separator, name && *name ? name : "?");
    }
}

ShapeText written_shape(const thimble_shape *shape) {
    if (shape->rank <= 0) {
        return shape->rank == 0 ? (ShapeText){"scalar"} : (ShapeText){"any shape"};
    }
    ShapeText result = {""};
    for (int axis = 0; axis < shape->rank; axis++) {
        append_axis(&result, axis ? "x" : "", shape->dims[axis], NULL);
    }
    return result;
}

ShapeText port_shape_text(const thimble_port *port) {
    const thimble_shape *shape = &port->shape;
    if (shape->rank <= 0 || shape_is_known(shape)) {
        return written_shape(shape);
    }
    ShapeText result = {""};
    for (int axis = 0; axis < shape->rank; axis++) {
        append_axis(&result, axis ? ", " : "[", shape->dims[axis], port->dim_names[axis]);
    }
    result.text[strlen(result.text)] = ']';
    return result;
}

bool shapes_equal(const thimble_shape *a, const thimble_shape *b) {
    if (a->rank != b->rank) {
        return false;
    }
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->dims[axis] != b->dims[axis]) {
            return false;
        }
    }
    return true;
}

bool shape_is_known(const thimble_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) {
            return false;
        }
    }
    return shape->rank >= 0;
}

int64_t shape_elements(const thimble_shape *shape) {
    if (!shape_is_known(shape)) {
        return THIMBLE_UNKNOWN;
    }
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (__builtin_mul_overflow(elements, shape->dims[axis], &elements)) {
            return THIMBLE_UNKNOWN;
        }
    }
    return elements;
}

bool range_is_of_values(const thimble_shape *shape, const thimble_shape_range *range) {
    int count = range->min.rank;
    return shape->rank != THIMBLE_UNKNOWN && count >= 1 && count <= THIMBLE_MAX_RANK &&
           shape_elements(shape) == count &&
           !(shapes_equal(&range->min, shape) && shapes_equal(&range->max, shape));
}

const thimble_shape_range *stated_values(const thimble_engine_info *info, int profile, int input) {
    const thimble_shape_range *range =
        info->value_ranges ? &info->value_ranges[profile * info->input_count + input] : NULL;
    int count = range ? range->min.rank : 0;
    return count > 0 && count == shape_elements(&info->inputs[input].shape) ? range : NULL;
}
