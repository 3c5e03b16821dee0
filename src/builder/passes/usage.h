// What the passes share: who reads each tensor, and how large a fused node may grow.
#ifndef THIMBLE_BUILDER_PASSES_USAGE_H
#define THIMBLE_BUILDER_PASSES_USAGE_H

#include "builder/ir/graph.h"

// For each tensor id, the nodes that read it, in running order.
NodeList *find_readers(Graph *graph);
// For each tensor id, its producer's place in graph->nodes; -1 for inputs and constants.
int *find_positions(Graph *graph);

// The tensor's elements at typical shapes.
double typical_elements(const Tensor *tensor);
// Whether one map computes the tensor, with no reduction.
bool is_pointwise_result(const Tensor *tensor);
// Whether the caller or a plugin sees its memory, so that its type and layout must stay as they
// are.
bool leaves_engine(const Tensor *tensor);
// Whether it is a few quick operations, and so may be computed more than once.
bool value_is_cheap(const Expr *value);
bool value_reads(const Expr *value, const Tensor *tensor);
// Whether the node's left or right side reads the tensor.
bool is_operand_of(const Node *node, const Tensor *tensor);
// Whether a node is shallow enough to try fusing it at all.
bool is_shallow(const Node *node);
// Whether a node is small enough to be one kernel.
bool is_within_fusion_limits(const Node *node);
// An opaque node that gives integers picks among what it reads, as a suppression of boxes does.
bool picks_indices(const Node *node);

#endif
