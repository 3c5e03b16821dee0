// Questions about nodes, and their rewriting into plainer forms.
#ifndef THIMBLE_BUILDER_IR_NODE_H
#define THIMBLE_BUILDER_IR_NODE_H

#include "builder/ir/graph.h"

const Expr *node_index(const Node *node, int axis);
// The window on an axis, with its NULLs filled in.
Window node_window(const Node *node, int axis);
// Whether it can be put in a repeat, to compute a window of its outputs in each round.
bool node_takes_windows(const Node *node);
// The repeat directly inside `outer` that holds the node, or NULL.
const Repeat *node_repeat_below(const Node *node, const Repeat *outer);
// Whether its outputs have size 1 on the reduced axes.
bool node_shrinks(const Node *node);
// The distinct loads of its values and operands.
ExprList node_loads(const Node *node);
// The distinct tensors that it reads.
TensorList node_inputs(const Node *node);
// Where the node stores an output, as an offset in elements over its domain's indices.
const Expr *node_store_offset(const Node *node, int output);
// Its domain's axes in the order that walks memory best, outermost first.
void node_loop_order(const Node *node, int *order);
// The load that touches the most elements, or NULL if it has none.
const Expr *largest_load(const Node *node);
void node_add_origins(Node *node, const Node *from);
// The product of the extents of some of its axes.
const Expr *node_extent_product(const Node *node, uint32_t axes);
// The axis of a product's domain that has its output channels or columns.
int node_channel_axis(const Node *product);
// Rewrites its values and operands.
void node_rewrite(Node *node, ExprRewriter rewriter, void *user);
// A value with its reductions written out term by term. The reduced extents are fixed.
const Expr *node_unroll(const Node *node, const Expr *value);
// What a load gives, in terms of what the tensor's producer reads. That is a map with no reduction.
const Expr *inline_load(const Expr *load);
// What a reduction starts from. Not for a variance.
const Expr *reduction_start(const Expr *reduction);

// A convolution as a product over one domain: its own axes, then the taps, then the channels of a
// group, those last being reduced. `left` includes the zero padding. A matmul is returned as it is.
Node node_as_product(const Node *node);
// Any node but a group as a map that computes the same outputs. Every back end can run that.
Node node_as_map(const Node *node);

#endif
