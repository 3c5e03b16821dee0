// What a launch computes, as the builder shapes it before it becomes words.
#ifndef THIMBLE_BUILDER_TARGETS_CPU_FORMULA_H
#define THIMBLE_BUILDER_TARGETS_CPU_FORMULA_H

#include "builder/plan/plan_builder.h"
#include "format/cpu_launch.h"

enum {
    NO_INDEX = -1
};

// One axis of a launch.
typedef struct Axis {
    int index; // the axis of OP_INDEX that walks it, or NO_INDEX
    const Expr *extent;
    Window window; // with no NULLs
    bool is_reduced;
} Axis;

typedef struct Result {
    const Expr *value;  // with layouts applied
    const Expr *offset; // where it is stored; NULL for an operand of a product
    uint32_t buffer;
    thimble_type stored_type;
    int zero; // of a float that is stored in 8 bits, as in a CpuAccess
} Result;

typedef struct Formula {
    int result_count;
    Result results[MAX_MAP_OUTPUTS];
} Formula;

// A range of one axis, and a formula whose index on that axis starts from 0 there.
typedef struct Piece {
    const Expr *begin;
    const Expr *extent;
    Formula formula;
} Piece;

Axis axis_of_node(const Node *node, int index);
Axis whole_axis(int index, const Expr *extent);
// An axis of size 1, where a launch needs more axes than its node has.
Axis spare_axis(Graph *graph);
// Whether a launch can do without it.
bool axis_is_trivial(const Axis *axis);

Formula formula_of_operand(const Expr *value);
Formula formula_of_outputs(PlanBuilder *plan, const Node *node);
bool formula_uses(const Formula *formula, const Axis *axis);

// Whether its values use the axis only to step through memory, by a fixed stride for each read.
bool formula_is_linear(const Formula *formula, const Axis *axis);

// Whether it does arithmetic that repeats a value of each row along the columns.
bool formula_spreads_rows(const Formula *formula, const Axis *rows, const Axis *columns);

// If every formula walks memory along the two axes as it would along one, `inner` becomes that one.
bool merge_axes(Formula *formulas, int formula_count, const Axis *outer, Axis *inner);

// The same for any formula of outputs, at the price of a division. Neither axis is reduced.
bool flatten_axes(Formula *formula, const Axis *outer, Axis *inner);

// The reverse, where the formula takes the axis modulo a constant of at least `shortest`: `inner`
// gets that length, and `outer`, whose index is given, counts the periods. Returns false unless the
// formula then steps evenly along `inner`.
bool unflatten_axis(Formula *formula, Axis *outer, Axis *inner, int64_t shortest);

// Cuts an axis where the formula's conditions on it change, so that each piece of a concatenation
// or a padding reads only its own source. Returns the number of pieces, which is 1 if there is
// nothing to gain.
int split_into_pieces(const Formula *formula, const Axis *axis, Piece pieces[CPU_MAX_PIECES]);

#endif
