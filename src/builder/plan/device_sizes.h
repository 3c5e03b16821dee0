// Which of the sizes that depend on data can stay on a GPU. Kernels read such a size from device
// memory and are launched for its bound, so the run never waits for the host.
#ifndef THIMBLE_BUILDER_PLAN_DEVICE_SIZES_H
#define THIMBLE_BUILDER_PLAN_DEVICE_SIZES_H

#include "builder/ir/graph.h"

// A zeroed one keeps none there.
typedef struct DeviceSizes {
    int symbol_count;
    Tensor **holders; // for each symbol, the scalar that holds it; NULL if the host has it
    // Not 0 once a size has broken a constraint. Later kernels could then reach outside their
    // tensors, so they do nothing. NULL until a size that has constraints has been set.
    Tensor *stop;
    bool is_stopped_in_loops; // which may run no round, so `stop` must be cleared before them
    // Whether the branches around the node being lowered are taken, as far as only the GPU knows.
    // NULL for certainly.
    const Expr *is_taken;
} DeviceSizes;

// All but those that the host needs: to count a loop's rounds, to skip a large branch, to call a
// plugin, or to make room.
DeviceSizes find_device_sizes(Graph *graph);
// NULL unless `x` is a symbol that stays on the device.
Tensor *device_size_holder(const DeviceSizes *sizes, const Expr *x);
bool has_device_size(const DeviceSizes *sizes, const Expr *x);

// The node that sets such a size, made to check its constraints too and to tell the host. `told`
// becomes the slot in which it does that, or NULL in a loop, and `stop` what `sizes->stop` must be
// after it.
Node device_size_setter(const DeviceSizes *sizes, const Node *node, Tensor **told, Tensor **stop);
// A node whose result can serve as `stop` until a size sets it.
Node *device_stop_clearer(Graph *graph);

#endif
