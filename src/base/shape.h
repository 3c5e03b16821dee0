// The public API's shapes: reading, writing and measuring them.
#ifndef THIMBLE_BASE_SHAPE_H
#define THIMBLE_BASE_SHAPE_H

#include <thimble/runtime.h>

// Returned by value, so that a call can stand among the arguments of printf.
typedef struct ShapeText {
    char text[THIMBLE_MAX_RANK * 32];
} ShapeText;

// "1x3x224x224", with X or commas too, or "scalar".
bool shape_parse(const char *text, thimble_shape *shape);
// As shape_parse reads it, with "?" for an unknown size.
ShapeText written_shape(const thimble_shape *shape);
// Dynamic axes go by their names: "[batch, 3, 224, 224]".
ShapeText port_shape_text(const thimble_port *port);

// Whether a profile's entry for an input of this shape is about its values: it has one number for
// each element, and is not the shape itself.
bool range_is_of_values(const thimble_shape *shape, const thimble_shape_range *range);
// The range that a profile gives the values of an input, or NULL.
const thimble_shape_range *stated_values(const thimble_engine_info *info, int profile, int input);

bool shapes_equal(const thimble_shape *a, const thimble_shape *b);
bool shape_is_known(const thimble_shape *shape);
// THIMBLE_UNKNOWN if a size is unknown or the product is too large.
int64_t shape_elements(const thimble_shape *shape);

#endif
