// The reference interpreter: the plainest way to compute a graph. It also evaluates constants.
#ifndef THIMBLE_BUILDER_IR_INTERPRETER_H
#define THIMBLE_BUILDER_IR_INTERPRETER_H

#include "builder/ir/coarsening.h"
#include "builder/ir/graph.h"

// Runs the graph, before or after the passes, on row-major host tensors in the order of
// graph->inputs. The outputs' data is in the graph's arena. Layouts, windows and stored types are
// ignored. Fails if the shapes break a constraint.
void interpret_graph(Graph *graph, const thimble_tensor *inputs, thimble_tensor *outputs);
// The same with every float32 tensor rounded.
void interpret_coarsely(Graph *graph, Coarsening coarsening, const thimble_tensor *inputs,
                        thimble_tensor *outputs);

// Gets consecutive pieces of a constant.
typedef void (*ConstantSink)(void *user, const void *elements, size_t count);
// Evaluates a constant in row-major order, as elements of `type`, a slice at a time. Fails if
// that is beyond the limit in folding.h.
void evaluate_constant(Tensor *tensor, thimble_type type, ConstantSink sink, void *user);
// Evaluates a recipe once and for all, into memory that lasts as long as the graph.
void make_literal(Tensor *recipe);
// Computes an algorithm of constants, and replaces its outputs with literals.
void fold_algorithm(const struct OpaqueCall *call, Tensor **outputs, int output_count);
// The largest finite magnitude among a constant's elements, or a bound on it.
double constant_magnitude(Tensor *tensor);

#endif
