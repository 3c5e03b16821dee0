// Finds the scales of a model's activations, by running it on samples.
#ifndef THIMBLE_BUILDER_PROBE_FIND_SCALES_H
#define THIMBLE_BUILDER_PROBE_FIND_SCALES_H

#include "builder/passes/quantize/quantization.h"
#include "builder/stages/stages.h"

// A tensor that 8 bits would harm gets no scale, and so stays float. The result is in `work`;
// it is NULL for a model that is quantised already.
const Scales *find_scales(Work *work, const Build *build);

#endif
