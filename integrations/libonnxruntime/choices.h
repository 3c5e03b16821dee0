// What a builder is told about a model's inputs: from the options, and from a run.
#ifndef THIMBLE_LIBONNXRUNTIME_CHOICES_H
#define THIMBLE_LIBONNXRUNTIME_CHOICES_H

#include "loader.h"

thimble_status give_choices(const EngineLoader *loader, thimble_builder *builder,
                            thimble_error *error);
// A budget is met for the largest shapes, so without a profile those are each run's.
bool lacks_largest_shapes(const EngineLoader *loader);

#endif
