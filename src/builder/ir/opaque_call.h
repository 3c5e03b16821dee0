// A node that a plugin or an algorithm computes. The passes see only what it reads and writes.
#ifndef THIMBLE_BUILDER_IR_OPAQUE_CALL_H
#define THIMBLE_BUILDER_IR_OPAQUE_CALL_H

#include "builder/ir/graph.h"

#include <thimble/plugin.h>

typedef struct PluginKernel {
    const char *source;
    const char *entry;
    const Expr *blocks;
    int threads;
    int shared_bytes;
} PluginKernel;

typedef struct OpaqueCall {
    const thimble_plugin *plugin;
    const struct Algorithm *algorithm; // in its place; each target then knows what it needs
    const char *name;                  // with its domain
    TensorList inputs;                 // NULL where the model leaves one out
    ExprList arguments;
    const Expr *cpu_scratch;
    const Expr *cpu_thread_scratch;
    const Expr *cuda_scratch;
    LIST(PluginKernel) kernels;
    void *instance; // the plugin's own, for its `configure`
} OpaqueCall;

// Adds the node, and makes its inputs and its outputs, which are new tensors, plain.
void graph_opaque_call(Graph *graph, OpaqueCall *call, Tensor *const *outputs, int output_count);
// A plain tensor that the run fills, even from a constant.
Tensor *plain_copy(Tensor *tensor);
// What a kernel is given for one of the call's tensors: itself, or a constant in its own type.
Tensor *plain_operand(Tensor *tensor);
// Adds a load of each input. Constants are left out: as with a product's weights, the back end
// packs those.
void opaque_collect_loads(const OpaqueCall *call, ExprList *loads);

#endif
