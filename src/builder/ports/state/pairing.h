// Which inputs become states, and what the engine then works out by itself.
#ifndef THIMBLE_BUILDER_PORTS_STATE_PAIRING_H
#define THIMBLE_BUILDER_PORTS_STATE_PAIRING_H

#include "builder/onnx/import.h"
#include "builder/ports/choices.h"

// The choices with what their state options imply; or `given` itself if it has none. It imports the
// model apart from `graph`, to learn how each output follows from its input.
const InputChoices *settle_states(Graph *graph, const OnnxModel *model, const InputChoices *given,
                                  bool is_for_gpu);

#endif
