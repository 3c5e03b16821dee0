// Chooses which of an engine's architectures a GPU runs, and whether as cubins or as PTX.
#ifndef THIMBLE_RUNTIME_CUDA_TARGET_H
#define THIMBLE_RUNTIME_CUDA_TARGET_H

#include "runtime/engine.h"

thimble_status cuda_choose_code(thimble_engine *engine, const thimble_engine_options *options,
                                thimble_error *error);

// The image that a kernel of the chosen target is loaded from.
PlanImage cuda_image_of(const thimble_engine *engine, uint32_t kernel);
// Kernels that follow each other may share an image, which is then loaded once.
bool cuda_starts_module(const thimble_engine *engine, uint32_t kernel);
// The oldest that loads its code on its own GPU: 11040 for CUDA 11.4.
int cuda_oldest_driver(const PlanTarget *target);

#endif
