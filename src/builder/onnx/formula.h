// The vocabulary that operators are written in: domains, small views and common arithmetic.
#ifndef THIMBLE_BUILDER_ONNX_FORMULA_H
#define THIMBLE_BUILDER_ONNX_FORMULA_H

#include "builder/ir/checks.h"
#include "builder/ir/views.h"
#include "builder/onnx/call.h"

#define EXPRS(...) ((const Expr *[]){__VA_ARGS__})
// A shape from its dimensions, and a tensor's element from its indices.
#define SHAPE(...) ((Shape){(int)COUNT_OF(EXPRS(__VA_ARGS__)), {__VA_ARGS__}})
#define LOAD(tensor, ...) expr_load((tensor), EXPRS(__VA_ARGS__))

#define PI 3.14159265358979323846

// ---- Domains ----

// A position in a tensor.
typedef struct Point {
    const Expr *at[MAX_RANK];
} Point;

// Each element's own position. Change some of its indices to read from somewhere else.
Point point_in(const Shape *shape);

// The axes of a result, and any that are reduced to get it.
typedef struct Domain {
    Graph *graph;
    int rank;
    int axis_count;
    const Expr *extents[MAX_AXES];
    uint32_t reduced;
} Domain;

// The result has size 1 on the `reduced` axes of the shape.
Domain domain_over(Graph *graph, const Shape *shape, uint32_t reduced);
// Adds a reduced axis that the result lacks, and returns its index.
const Expr *domain_add_axis(Domain *domain, const Expr *extent);
const Expr *domain_reduced_count(const Domain *domain);
const Expr *domain_reduce(const Domain *domain, Operation op, const Expr *x);
const Expr *domain_mean(const Domain *domain, const Expr *x);
Tensor *domain_compute(const Domain *domain, thimble_type type, const Expr *value);

// A bit for each axis from `first` up to, but not including, `end`.
uint32_t axis_range(int first, int end);

// ---- Maps and views ----

// Whether they have one type and one shape.
bool tensors_are_alike(const Tensor *a, const Tensor *b);
// A vector whose elements last as long as the graph.
Tensor *literal_from(Graph *graph, thimble_type type, const void *elements, int64_t count);
// A map with the type and shape of `model`.
Tensor *map_like(const Tensor *model, const Expr *value);
Tensor *map_filled(Graph *graph, thimble_type type, const Shape *shape, double value);
Tensor *map_cast(Tensor *tensor, thimble_type type);
// The element of a tensor that must broadcast to `shape` without enlarging it.
const Expr *load_stretched(const Call *call, Tensor *tensor, const Shape *shape);

Tensor *view_slice(Tensor *tensor, int axis, const Expr *begin, const Expr *extent);
// One position of an axis, without that axis.
Tensor *view_at(Tensor *tensor, int axis, int64_t position);
Tensor *view_at_size(Tensor *tensor, int axis, const Expr *position);
// Moves the first axis there.
Tensor *view_first_axis_at(Tensor *tensor, int axis);
// And the reverse.
Tensor *view_axis_first(Tensor *tensor, int axis);
// The shape with one more axis in front.
Shape stacked_shape(const Call *call, const Expr *count, const Shape *shape);
// `axes` has a bit for each axis of size 1, in the tensor or in the result.
Tensor *view_squeeze(Tensor *tensor, uint32_t axes);
Tensor *view_unsqueeze(Tensor *tensor, uint32_t axes);
Tensor *view_flat(Tensor *tensor);
// Joins tensors of one shape along a new axis.
Tensor *view_stack(const Call *call, TensorList parts, int axis);

// ---- Arithmetic ----

// The type that statistics and other values between the steps of an operator are kept in.
thimble_type wide_type(thimble_type type);
bool type_is_signed(thimble_type type);
// Infinite for floats.
const Expr *lowest_value(Graph *graph, thimble_type type);
const Expr *highest_value(Graph *graph, thimble_type type);
// Makes elements of `type` compare rightly; applied again, it gives them back. Only uint64 needs
// it, because arithmetic is signed.
const Expr *flip_for_order(const Expr *x, thimble_type type);
// An element of type `from`, converted as Cast does.
const Expr *convert_element(const Expr *x, thimble_type from, thimble_type to);
// The nearest integer of a narrow type; ties go to even.
const Expr *round_and_saturate(const Expr *x, thimble_type type);

const Expr *number_like(const Expr *x, double value);
const Expr *as_float(const Expr *x);
const Expr *scaled(const Expr *x, double factor);
const Expr *shifted(const Expr *x, double amount);
const Expr *squared(const Expr *x);
const Expr *reciprocal(const Expr *x);
const Expr *clamped(const Expr *x, const Expr *low, const Expr *high);
const Expr *is_negative(const Expr *x);
const Expr *is_nan(const Expr *x);
// Counts a negative index from the end.
const Expr *wrap_index(const Expr *index, const Expr *extent);
// Checks indices that may count from the end. See graph_check_indices.
void check_wrapping_indices(Tensor *indices, const Expr *extent, const Tensor *user);
// The same for indices whose last axis lists a position along each of `extents`.
void check_index_tuples(Tensor *indices, const Expr *const *extents, const Tensor *user);
// Checks that lengths are from 0 to `longest`. They may be NULL.
void check_lengths(Tensor *lengths, const Expr *longest, const Tensor *user);
// Quotient and remainder by a fixed divisor.
const Expr *quotient_by(const Expr *x, int64_t divisor);
const Expr *remainder_by(const Expr *x, int64_t divisor);

#endif
