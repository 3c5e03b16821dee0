// The limit on computing constants while building. Without one, a file of a hundred bytes could ask
// for a sum of 2^48 terms.
//
// A step is one operation on one element. A graph starts with FOLDING_STEPS, and each element of a
// literal brings more, so that no model has too many weights to pack.
//
// The import computes small constants as it meets them, before it can know the model's total. So
// that a refusal stays quick, it has a far smaller ration, and what is beyond that is postponed
// until its end, when the total is known.
#ifndef THIMBLE_BUILDER_IR_FOLDING_H
#define THIMBLE_BUILDER_IR_FOLDING_H

#include "builder/ir/graph.h"

#define FOLDING_STEPS 0x1p34
#define IMPORT_STEPS 0x1p25

enum {
    FOLDING_STEPS_PER_WEIGHT = 1024,
    IMPORT_STEPS_PER_WEIGHT = 16,
    // A recipe evaluates those that it reads afresh, and recursively. A constant that would take
    // more than this many evaluations becomes a literal.
    MOST_RECIPES = 128
};

// What only a constant has.
typedef struct Constant {
    Source literal; // row-major elements of the tensor's type, from `literal_offset`
    uint64_t literal_offset;
    int recipe_count;  // of those that are evaluated to get its values
    bool is_postponed; // it has no values until the import ends
    bool range_is_known;
    bool has_non_finite;     // this and the next are known then
    double largest_finite;   // of its magnitudes; see constant_magnitude
    thimble_type exact_type; // of quantised weights' scales: the narrowest that holds them, or 0

    struct QuantizedMatrix *matrix; // whose words it is
    bool is_for_blocks;             // it has the scales or the zero points of such a matrix
    int field_bits;                 // if its integers are narrower than their type
    Tensor *field_bytes;            // from which they are unpacked; see bit_fields.h
} Constant;

// It is made when it is first asked for.
Constant *constant_of(const Tensor *tensor);

// Whether the constant only moves the elements of another.
bool is_view_recipe(const Tensor *tensor);
// A recipe's value, reading through those that only move elements, so that they never take memory.
const Expr *recipe_value(const Node *recipe);

// The steps that evaluating a constant takes.
double folding_steps(const Tensor *constant);
// Fails, naming the constant, if the graph has not that many steps left.
void require_folding_steps(const Tensor *constant, double steps);
// Takes a constant's steps from the import's ration, or returns false if that has too few.
bool take_import_steps(const Tensor *constant);
// Turns a recipe into a literal: at once, or at the end of the import if it is beyond the ration.
void fold_recipe(Tensor *recipe);

// These surround the import. The second fails if the constants are together beyond the limit, and
// otherwise computes those that were postponed.
void begin_postponing_constants(Graph *graph);
void finish_postponed_constants(Graph *graph);

#endif
