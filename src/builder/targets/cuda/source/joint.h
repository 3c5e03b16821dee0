// Joins the launches of independent steps into one; see kernels/joint.cu.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_JOINT_H
#define THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_JOINT_H

#include "builder/targets/cuda/source/kernel.h"

// Is told of every launch. If this one can share the one before, it turns both arguments into the
// launch that replaces that, and returns true.
bool join_last_launch(Kernel *kernel, KernelLaunch *launch);

#endif
