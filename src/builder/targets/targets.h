// The back ends. plan/target.h says what one is.
#ifndef THIMBLE_BUILDER_TARGETS_TARGETS_H
#define THIMBLE_BUILDER_TARGETS_TARGETS_H

#include "builder/plan/target.h"
#include "builder/targets/cuda/device.h"

Target *cpu_target_create(Graph *graph);
Target *cuda_target_create(Graph *graph, GpuChoice gpu, const thimble_build_options *options);

#endif
