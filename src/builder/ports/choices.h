// The caller's choices about a model's inputs and outputs.
#ifndef THIMBLE_BUILDER_PORTS_CHOICES_H
#define THIMBLE_BUILDER_PORTS_CHOICES_H

#include "builder/ports/pixels.h"

typedef struct InputChoice {
    const thimble_port *port;
    const thimble_shape *shape;               // if it is fixed
    const thimble_tensor *pinned;             // if it is a constant
    LIST(const thimble_shape_range *) ranges; // for each profile; NULL where that leaves it out
    const PixelInput *pixels;                 // if it has a format; `port` is then of the bytes
    thimble_type model_type;                  // which the type of `port` may differ from
} InputChoice;

typedef struct OutputType {
    const char *name;
    thimble_type type;
} OutputType;

typedef struct InputChoices {
    int count;
    InputChoice *inputs;
    int profile_count;             // may be 0
    LIST(OutputType) output_types; // those that the caller chose, each output once
} InputChoices;

// With nothing chosen yet. They point to the ports.
InputChoices open_choices(Work *work, const thimble_port *ports, int count);

// Each of these fails `work` with a message for the caller.
InputChoice *find_input_choice(Work *work, const InputChoices *choices, const char *name);
void check_shape_fits(Work *work, const thimble_port *port, const thimble_shape *shape);
void check_range_fits(Work *work, const thimble_port *port, const thimble_shape_range *range);

#endif
