// Expressions: one type for dimensions, indices, sizes and the arithmetic on elements.
//
// Expressions are immutable and interned, so equal ones are the same pointer. Constructors fold
// constants, and keep integer arithmetic in a canonical form with bounds. Float arithmetic is never
// reordered.
#ifndef THIMBLE_BUILDER_IR_EXPR_H
#define THIMBLE_BUILDER_IR_EXPR_H

#include "builder/ir/work.h"
#include "format/operation.h"

typedef struct Graph Graph;
typedef struct Tensor Tensor;

enum {
    MAX_RANK = THIMBLE_MAX_RANK,
    MAX_EXPR_DEPTH = 1024,
    MAX_AXES = 16,      // of a node's domain: its output's axes, and any more that it reduces
    MAX_INDEX_AXES = 32 // back ends may use the axes above MAX_AXES for indices of their own
};

// What an expression or any part of it contains.
enum {
    HAS_SYMBOL = 1 << 0,
    HAS_REPEAT_INDEX = 1 << 1, // or another symbol that changes during a run
    HAS_LOAD = 1 << 2,         // OP_LOAD or OP_READ
    HAS_ACCUMULATOR = 1 << 3,
    HAS_REDUCTION = 1 << 4,
    HAS_FLOAT = 1 << 5,
    // The two kinds of symbol that change during a run; see computed_sizes.h.
    HAS_BOUNDED_SIZE = 1 << 6,
    HAS_UNBOUNDED_SIZE = 1 << 7
};

typedef struct Expr {
    Graph *graph;
    Operation op;
    ValueType type;
    int id;    // dense, in order of creation: arguments have smaller ids
    int depth; // 0 for a leaf
    int argument_count;
    const struct Expr *const *arguments;
    Value value;               // the constant, the symbol's number, or the index's axis
    Tensor *tensor;            // what OP_LOAD or OP_READ reads
    const struct Expr *extent; // of OP_INDEX
    int64_t min;               // bounds of an integer
    int64_t max;
    uint32_t axes;     // a bit for each axis whose index appears, within reductions too
    uint32_t contents; // HAS_ flags
} Expr;

typedef LIST(const Expr *) ExprList;

// A value for each of the first `count` symbols. Any other has its typical value, as all do where
// a pointer to this is NULL.
typedef struct SymbolValues {
    int count;
    int64_t *values;
} SymbolValues;

// ---- Leaves ----

const Expr *expr_integer(Graph *graph, int64_t value);
// A constant of any type.
const Expr *expr_number(Graph *graph, ValueType type, double value);
const Expr *expr_constant(Graph *graph, ValueType type, Value value);
// The position along `axis`, from 0 to extent - 1. Where the extent is 1, it is the constant 0.
const Expr *expr_index(int axis, const Expr *extent);
const Expr *expr_accumulator(Graph *graph, ValueType type);
// Stands for a value that a back end computes itself. The accumulator is number 0.
const Expr *expr_placeholder(Graph *graph, ValueType type, int number);
// An element; the indices must be in range.
const Expr *expr_load(Tensor *tensor, const Expr *const *indices);
// An element where `is_valid` is 1, and 0 elsewhere; there the indices may be out of range.
const Expr *expr_load_if(Tensor *tensor, const Expr *const *indices, const Expr *is_valid);
const Expr *expr_read(Tensor *tensor, const Expr *offset, const Expr *is_valid);

// ---- Operations. Arguments have one type, except for conversions and conditions. ----

// On integers, negation and absolute value are rewritten and the roundings do nothing.
const Expr *expr_unary(Operation op, const Expr *x);
// On integers, subtraction and <= are rewritten, and OP_DIVIDE and OP_REMAINDER truncate.
const Expr *expr_binary(Operation op, const Expr *a, const Expr *b);
const Expr *expr_select(const Expr *condition, const Expr *if_true, const Expr *if_false);
const Expr *expr_convert(const Expr *x, ValueType type);
// The value that an element of `type` would hold: integers wrap, and a boolean is x != 0.
// The 16-bit floats are only storage formats, so they do not round.
const Expr *expr_cast(const Expr *x, thimble_type type);
const Expr *expr_reduce(Operation op, const Expr *x);

const Expr *expr_add(const Expr *a, const Expr *b);
const Expr *expr_subtract(const Expr *a, const Expr *b);
const Expr *expr_multiply(const Expr *a, const Expr *b);
const Expr *expr_divide(const Expr *a, const Expr *b);
const Expr *expr_floor_divide(const Expr *a, const Expr *b);
const Expr *expr_ceil_divide(const Expr *a, const Expr *b);
const Expr *expr_modulo(const Expr *a, const Expr *b);
const Expr *expr_min(const Expr *a, const Expr *b);
const Expr *expr_max(const Expr *a, const Expr *b);
const Expr *expr_less(const Expr *a, const Expr *b);
const Expr *expr_less_equal(const Expr *a, const Expr *b);
const Expr *expr_equal(const Expr *a, const Expr *b);
// These three take booleans.
const Expr *expr_and(const Expr *a, const Expr *b);
const Expr *expr_or(const Expr *a, const Expr *b);
const Expr *expr_not(const Expr *x);
// x + amount and x * factor, in the type of x.
const Expr *expr_plus(const Expr *x, int64_t amount);
const Expr *expr_times(const Expr *x, int64_t factor);
// 0 <= index < extent
const Expr *expr_in_range(const Expr *index, const Expr *extent);
const Expr *expr_product(Graph *graph, const Expr *const *factors, int count);
// The same integer, with (a / b) * b + a % b joined back into a.
const Expr *expr_recombine(const Expr *x);

// ---- Questions ----

bool expr_is_constant(const Expr *x);
// Whether x is this constant, in any type.
bool expr_is(const Expr *x, double value);
// Whether x is known once the input shapes are: it has no index, load, accumulator or reduction.
bool expr_is_size(const Expr *x);
// Whether an integer is provably a multiple of `factor`.
bool expr_is_multiple(const Expr *x, int64_t factor);
// An integer size's value where the symbols have these values.
int64_t expr_evaluate(const Expr *size, const SymbolValues *symbols);
// The same at one point of a domain, with every load taken as 0.
int64_t expr_evaluate_at(const Expr *x, const SymbolValues *symbols, const int64_t *indices);
// Its value at the symbols' typical values, which the passes go by.
int64_t expr_typical(const Expr *size);
// A size that this one never exceeds, in any round of a repeat and with any data. A symbol that has
// no bound stays in it.
const Expr *expr_over_all_rounds(const Expr *size);
// Splits an integer into rest + stride * (the index of `axis`), where `rest` lacks that index and
// `stride` is a size. Returns false if it has no such form.
bool expr_split_linear(const Expr *x, int axis, const Expr **rest, const Expr **stride);
// Splits an integer sum into its terms that have an index of `axes`, and the rest.
void expr_split_terms(const Expr *x, uint32_t axes, const Expr **with_axes, const Expr **rest);

// ---- Traversal ----

// Adds the distinct parts of x that `list` lacks, arguments first, x last.
void expr_collect(const Expr *x, ExprList *list);
// The same for only the loads and reads.
void expr_collect_loads(const Expr *x, ExprList *list);

// Gets each part after its arguments were rewritten, and returns it or its replacement.
typedef const Expr *(*ExprRewriter)(const Expr *part, void *user);
const Expr *expr_rewrite(const Expr *x, ExprRewriter rewriter, void *user);
// Replaces the index of each axis below `count` with indices[axis], unless that is NULL.
const Expr *expr_substitute(const Expr *x, const Expr *const *indices, int count);
const Expr *expr_replace(const Expr *x, const Expr *from, const Expr *to);
// x where `condition` is 1 and 0 elsewhere, with no load in x performed elsewhere.
const Expr *expr_guard(const Expr *x, const Expr *condition);
// x with those of its loads that depend on `axes` performed only where `condition` is 1.
const Expr *expr_guard_loads(const Expr *x, const Expr *condition, uint32_t axes);

// Whether x differs along any of `axes`, which are the reduced ones or hold no reduction.
bool expr_varies(const Expr *x, uint32_t axes);

const char *expr_to_string(const Expr *x);
// A size in terms of the inputs' axes, as in "2*height". NULL if that is too long to take in at a
// glance, or if it changes during a run.
const char *size_formula(const Expr *size);

#endif
