// Times the candidate kernels of a model on a GPU.
//
// Given `tune`, the CUDA target makes a trial engine, in which a product that the timing cache
// lacks is launched once in each promising way. The tuner needs only that engine's step times.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_TUNING_TUNER_H
#define THIMBLE_BUILDER_TARGETS_CUDA_TUNING_TUNER_H

#include "builder/ir/work.h"

#include <thimble/builder.h>

// A trial step's kernel is called TRIAL_PREFIX, the problem, TILING_SEPARATOR and the tiling.
#define TRIAL_PREFIX "trial of "
#define TILING_SEPARATOR " in "

typedef void BuildEngine(void *user, const thimble_build_options *options, const char *engine_path);

// Builds a trial engine, adds its winners to the timing cache, and then builds the real one.
void build_tuned(Work *work, const thimble_build_options *options, const char *engine_path,
                 BuildEngine *build, void *user);

#endif
