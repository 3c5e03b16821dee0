// What a thimble_builder holds.
#ifndef THIMBLE_BUILDER_API_BUILDER_H
#define THIMBLE_BUILDER_API_BUILDER_H

#include "builder/onnx/model.h"
#include "builder/ports/choices.h"

#include <thimble/graph.h>

struct thimble_builder {
    Work *work;
    thimble_graph *source;
    const OnnxModel *model;
    InputChoices choices;
    thimble_port *ports; // of the choices
    int required_count;  // of those
    const char *input_to_pin;
    const char *failed_node;
};

#endif
