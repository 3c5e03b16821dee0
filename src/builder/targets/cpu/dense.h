// Running the heart of a node by a kernel that takes only dense tensors, with maps around it.
#ifndef THIMBLE_BUILDER_TARGETS_CPU_DENSE_H
#define THIMBLE_BUILDER_TARGETS_CPU_DENSE_H

#include "builder/ir/algorithms/algorithm.h"
#include "builder/plan/plan_builder.h"

// These return false, having done nothing, if the node is not one for their kernel.
bool try_lower_pooling(PlanBuilder *plan, const Node *map);
bool try_lower_dense_matmul(PlanBuilder *plan, const Node *matmul);

bool has_windows(const Node *node);
// A row-major tensor that lives within one node's launches.
Tensor *dense_scratch(thimble_type type, const Shape *shape, Graph *graph);
// The same, filled with a value over shape_indices(shape).
Tensor *dense_copy(PlanBuilder *plan, thimble_type type, const Shape *shape, const Expr *value);
void launch_dense(PlanBuilder *plan, const AlgorithmCall *call);
// Stores the node's value, in which `result` stands for `part`, and no other part is reduced.
void finish_dense(PlanBuilder *plan, const Node *node, const Expr *part, Tensor *result);

#endif
