// Finds the tensors that float16 cannot hold, by running the model on samples.
#ifndef THIMBLE_BUILDER_PROBE_CALIBRATE_H
#define THIMBLE_BUILDER_PROBE_CALIBRATE_H

#include "builder/stages/stages.h"

// `graph` has just been imported. The result is by tensor id, and lasts as long as its Work.
const bool *find_large_tensors(const Build *build, const Graph *graph);

#endif
