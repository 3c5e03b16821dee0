// One node while it is lowered: what an operator's function reads, and where it puts its results.
// Everything here checks what the model says, and fails with a message that names the node.
#ifndef THIMBLE_BUILDER_ONNX_CALL_H
#define THIMBLE_BUILDER_ONNX_CALL_H

#include "base/element.h"
#include "builder/ir/computed_sizes.h"
#include "builder/ir/known_elements.h"
#include "builder/onnx/operators.h"

#include <inttypes.h>

enum {
    MAX_UNROLLED_STEPS = 1024,
    MOST_STEPS_BETTER_UNROLLED = 16 // a longer loop runs as one, if it can
};

struct Call {
    Graph *graph;
    struct NameScope *scope;
    const OnnxNode *node;
    const Operator *op;
    int64_t opset;
    AttributeList attributes; // with references to a function's attributes resolved
    Tensor **inputs;          // those that the row requires are never NULL
    int input_count;
    Tensor **outputs;
    int output_count;
};

// The model is not valid.
_Noreturn void call_fail(const Call *call, const char *format, ...) PRINTF_LIKE(2);
// The model may be valid, but Thimble cannot run it.
_Noreturn void call_refuse(const Call *call, const char *format, ...) PRINTF_LIKE(2);

// ---- Inputs and outputs ----

// NULL if it is left out.
Tensor *call_input(const Call *call, int index);
// The same, for one that must have a rank from `min_rank` to `max_rank`.
Tensor *ranked_input(const Call *call, int index, int min_rank, int max_rank);
// The same, for one that must have this shape.
Tensor *shaped_input(const Call *call, int index, const Shape *shape);
// The value of an input with one element, which need not be known while building; or NULL.
const Expr *scalar_input(const Call *call, int index);
bool wants_output(const Call *call, int index);
// Does nothing if the node lacks that output.
void set_output(Call *call, int index, Tensor *value);

// These are for inputs that decide a shape or an axis. One that is left out gives an empty list.
// Values may be data, so only a dimension that checked_dim makes of them is a size. An integer
// among the sizes is one already, which may take a symbol. The others are plain numbers.
ExprList known_values(const Call *call, int index);
const Expr *known_value(const Call *call, int index);
ExprList known_sizes(const Call *call, int index);
IntegerList known_integers(const Call *call, int index);
Shape known_shape(const Call *call, int index);
const Expr *known_size(const Call *call, int index);
int64_t known_integer(const Call *call, int index);

// ---- Attributes ----

// NULL if it is absent.
const OnnxAttribute *find_attribute(const Call *call, const char *name, AttributeType type);
const OnnxAttribute *required_attribute(const Call *call, const char *name, AttributeType type);
int64_t integer_attribute(const Call *call, const char *name, int64_t fallback);
// Requires it, and that it is from 1 to MAX_DIMENSION, unless `fallback` is above 0.
int64_t count_attribute(const Call *call, const char *name, int64_t fallback);
// Only 0 and 1 will do, because runtimes disagree on what other values mean.
bool flag_attribute(const Call *call, const char *name, bool fallback);
double real_attribute(const Call *call, const char *name, double fallback);
// Requires it.
const OnnxGraph *graph_attribute(const Call *call, const char *name);
// Empty if it is absent.
IntegerList integers_attribute(const Call *call, const char *name);
// The position of a string attribute among `choices`, which end with NULL; 0 if it is absent.
int choice_attribute(const Call *call, const char *name, const char *const *choices);
// Requires it if `fallback` is 0.
thimble_type type_attribute(const Call *call, const char *name, thimble_type fallback);
// A list that was an attribute in early opsets and became an input.
IntegerList integers_from_either(const Call *call, const char *attribute, int input);
ExprList values_from_either(const Call *call, const char *attribute, int input);

// ---- Axes and sizes ----

// Counts a negative axis from the end.
int checked_axis(const Call *call, int64_t axis, int rank);
int axis_attribute(const Call *call, int64_t fallback, int rank);
// A bit for each axis; none may appear twice.
uint32_t checked_axes(const Call *call, IntegerList axes, int rank);
// Replaces the axes with checked ones, or if there are none gives the first `fallback_count`.
IntegerList axes_or_first(const Call *call, IntegerList axes, int fallback_count, int rank);
void require_rank_fits(const Call *call, int rank);
void require_count(const Call *call, int count, int expected, const char *subject);
// An integer that the model computed, as a size that is checked to be a possible dimension.
const Expr *checked_dim(const Call *call, const Expr *size);
// The value of a size that must not vary between runs.
int64_t fixed_size(const Call *call, const Expr *size, const char *subject);
// Requires that `divisor` divides the size.
const Expr *exact_quotient(const Call *call, const Expr *size, int64_t divisor,
                           const char *subject);

// ---- plugin.c ----

void lower_plugin(Call *call, const struct thimble_plugin *plugin);

// ---- Constants and inner graphs (lower.c) ----

// Whether the model's main graph has a node of this type.
bool model_has_operator(const Call *call, const char *op_type);
Tensor *lower_tensor(const Call *call, const OnnxTensor *tensor);
// Lowers a graph attribute in place, and returns a tensor for each of its outputs.
Tensor **lower_subgraph(const Call *call, const OnnxGraph *graph, Tensor *const *inputs,
                        int input_count, int output_count);

// ---- One node at a time, for a graph that is being made (lower.c) ----

typedef struct ModelLowering ModelLowering;

ModelLowering *lowering_create(const OnnxModel *model, Graph *graph);
Tensor *lower_initializer(ModelLowering *lowering, const OnnxTensor *tensor);
// Takes a value for each name that the node reads. Returns its outputs, NULL where one is left out.
Tensor **lower_alone(ModelLowering *lowering, const OnnxNode *node, NameList reads,
                     Tensor *const *values);

#endif
