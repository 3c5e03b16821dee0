// Calibration runs on the CPU, where a plugin that only enqueues work for a GPU cannot.
#ifndef THIMBLE_BUILDER_PROBE_GPU_PLUGINS_H
#define THIMBLE_BUILDER_PROBE_GPU_PLUGINS_H

#include "builder/ir/opaque_call.h"

// Gives each such node a plugin that copies its tensors to the GPU and back.
void bridge_gpu_plugins(Graph *graph, int gpu);

#endif
