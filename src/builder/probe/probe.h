// An engine that the builder makes in order to run it, and never publishes.
#ifndef THIMBLE_BUILDER_PROBE_PROBE_H
#define THIMBLE_BUILDER_PROBE_PROBE_H

#include "builder/stages/stages.h"

// Writes a graph that has been through the passes to a temporary file, and loads that. The context
// lasts as long as the graph's Work.
thimble_context *open_probe(const Build *build, Graph *graph, const EngineRequest *request);
// What calibration runs: the model in FP32 on the CPU, with the build's inputs and samples.
Build calibration_build(Work *work, const Build *build);
// Runs a probe on one of the build's samples.
void run_probe_on_sample(Work *work, const Build *build, thimble_context *context, int sample);
// Adds an output that gives the tensor's values, as float32 if they are floats.
void add_probe_output(Tensor *tensor);

#endif
