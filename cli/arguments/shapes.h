// Shapes as the command line writes them, and choosing the ones that it leaves out.
#ifndef THIMBLE_CLI_ARGUMENTS_SHAPES_H
#define THIMBLE_CLI_ARGUMENTS_SHAPES_H

#include "base/status.h"
#include "base/values.h"

// Returned by value, so that a call can stand among the arguments of printf.
typedef struct ShapeText {
    char text[THIMBLE_MAX_RANK * 32];
} ShapeText;

// As shape_parse reads it, with "?" for an unknown size.
ShapeText written_shape(const thimble_shape *shape);
// Dynamic axes go by their names: "[batch, 3, 224, 224]".
ShapeText port_shape_text(const thimble_port *port);

bool shapes_equal(const thimble_shape *a, const thimble_shape *b);
bool shape_is_known(const thimble_shape *shape);
// THIMBLE_UNKNOWN if a size is unknown or the product is too large.
int64_t shape_elements(const thimble_shape *shape);

// Completes one shape for each of the engine's inputs, where those not chosen yet have a rank of
// THIMBLE_UNKNOWN. An axis follows a chosen axis of the same name, or else the first profile that
// holds the chosen shapes. An axis that nothing bounds stays THIMBLE_UNKNOWN.
typedef enum ProfilePoint {
    PROFILE_OPT,
    PROFILE_MAX
} ProfilePoint;

void complete_shapes(const thimble_engine_info *info, ProfilePoint point, thimble_shape *shapes);
// Fails, asking for --shape, if an axis is still unknown.
thimble_status require_known_shapes(const thimble_engine_info *info, const thimble_shape *shapes,
                                    thimble_error *error);

// On failure the message lists the inputs that exist.
thimble_status find_port(const thimble_port *ports, int count, const char *name, int *index,
                         thimble_error *error);

#endif
