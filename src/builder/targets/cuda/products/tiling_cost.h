// How long a product takes with a given tiling: a model that only has to put them in order.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_TILING_COST_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_TILING_COST_H

#include "builder/targets/cuda/products/tiling.h"

// In clocks of one multiprocessor.
double estimate_clocks(const Tiling *tile, const Problem *problem, const DeviceTraits *device);
// Whether a thread is expected to hold all that it needs without spilling.
bool fits_registers(const Tiling *tile, const DeviceTraits *device);

#endif
