// Sums a convolution or a matmul in plain loops, far more quickly than a map of it is evaluated.
#ifndef THIMBLE_BUILDER_IR_PRODUCT_EVALUATOR_H
#define THIMBLE_BUILDER_IR_PRODUCT_EVALUATOR_H

#include "builder/ir/evaluator.h"

// Whether the node is a product of floats that evaluate_sums takes.
bool has_plain_sums(const Node *node);
// Fills in the accumulator at each point of the node's output, row-major. Sums are made in doubles.
void evaluate_sums(const Node *node, const MapInputs *inputs, float *sums);

#endif
