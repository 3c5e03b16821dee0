// Follows values from tensor to tensor, for the passes that decide what stays in FP32.
#ifndef THIMBLE_BUILDER_PASSES_FLOW_H
#define THIMBLE_BUILDER_PASSES_FLOW_H

#include "builder/ir/graph.h"

// Whether the property that is being followed goes from a float argument to the part's result.
typedef bool (*FlowRule)(const Expr *part, int argument);

// By tensor id. A variable stands for all the slices that write it. Nothing flows through a layer.
typedef struct Flow {
    Graph *graph;
    TensorList *sources;
    TensorList *results;
} Flow;

// A product that mixes many channels, unlike an outer product, a change of coordinates or a sum.
bool is_layer(const Node *node);
// Whether its result is at most about 1, whatever the argument.
bool is_bounded(Operation op);
// The loads and the accumulator from which `value` flows.
ExprList value_sources(const Expr *value, FlowRule rule);
// The same as tensors, for a part of the node's value.
TensorList node_sources(const Node *node, const Expr *value, FlowRule rule);
// The operation that gives `value`, behind any plain loads.
const Expr *computation_of(const Expr *value);

Flow find_flow(Graph *graph, FlowRule rule);
// A flag for each tensor id, all clear.
bool *new_marks(Graph *graph);
// Marks all that marked tensors lead to along `edges`, which are the flow's sources or its results.
// `follows` may be NULL, or refuse some edges.
void spread_marks(const Flow *flow, const TensorList *edges, bool *marks,
                  bool (*follows)(const Tensor *from, const Tensor *to, const bool *user),
                  const bool *user);

#endif
