// Choosing the shapes that the command line leaves out.
#ifndef THIMBLE_CLI_ARGUMENTS_SHAPES_H
#define THIMBLE_CLI_ARGUMENTS_SHAPES_H

#include "base/shape.h"
#include "base/status.h"
#include "base/values.h"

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
