// The values that a loop carries from round to round, in variables.
//
// How one changes shows only once the body has been lowered. So the first attempt takes it to stay
// as it is, and each that proves wrong leaves a weaker guess for the next.
#ifndef THIMBLE_BUILDER_ONNX_VALUES_CARRIED_H
#define THIMBLE_BUILDER_ONNX_VALUES_CARRIED_H

#include "builder/onnx/values/compound.h"

// What all the attempts at one loop share.
typedef struct LoopFacts {
    int first_symbol; // those before it are set before the loop
    const Expr *limit;
    bool can_end_itself;
    bool is_open_ended; // memory follows the rounds that run, and not their limit
    bool needs_attempt; // a guess has changed
    const Expr *round;  // of this attempt
} LoopFacts;

// Whether a size is the same in every round, and means the same in every attempt.
bool is_loop_invariant(const LoopFacts *loop, const Expr *size);
// Makes the loop open-ended if adding this much in each round that it might run would be too much.
void plan_for_growth(LoopFacts *loop, thimble_type type, const Shape *added);

// ---- One tensor (carried_tensor.c) ----

typedef enum AxisChange {
    AXIS_STEADY,
    AXIS_SETTLES, // in the first round, as by broadcasting
    AXIS_GROWS,   // as much in every round
    AXIS_FREE     // so each round reads it
} AxisChange;

typedef struct CarriedAxis {
    AxisChange change;
    uint32_t tried;     // a bit for each change
    const Expr *second; // its size after the first round
    const Expr *bound;  // of a free one, or NULL
    const Expr *stored; // the symbol for a free one's size in the variable
} CarriedAxis;

// Start with only `loop` and `name`.
typedef struct CarriedTensor {
    LoopFacts *loop;
    const char *name;
    CarriedAxis axes[MAX_RANK];
    bool is_rewritten; // in each round, and not only added to
    Tensor *initial;
    Tensor *variable;
    Tensor *current;
} CarriedTensor;

// In the order of an attempt: before the repeat, at the start and the end of its body, and after
// it. `next` has the type and rank of `initial`, and `rounds` may be NULL unless it is said to be
// needed.
void carry_tensor(CarriedTensor *carried, Tensor *initial);
Tensor *read_carried_tensor(CarriedTensor *carried);
void check_carried_tensor(CarriedTensor *carried, const Tensor *next);
void write_carried_tensor(const CarriedTensor *carried, Tensor *next);
bool tensor_needs_rounds(const CarriedTensor *carried);
Tensor *last_carried_tensor(const CarriedTensor *carried, const Expr *rounds);

// ---- Any value (carried.c) ----

// Start with only `loop`, `name` and `initial`.
typedef struct Carried {
    LoopFacts *loop;
    const char *name;
    Tensor *initial;
    bool is_optional; // then it is carried as a sequence of at most one item
    Packing packing;  // its type is 0 unless it is carried as a packed sequence
    int widenings;
    int part_count;
    CarriedTensor *parts;
    TensorList next;
} Carried;

void carry_value(Carried *carried);
Tensor *read_carried(Carried *carried);
// Returns false if `next` is of a kind or rank that cannot follow the initial value.
bool check_carried(Carried *carried, Tensor *next);
void write_carried(const Carried *carried);
bool value_needs_rounds(const Carried *carried);
Tensor *last_carried(const Carried *carried, const Expr *rounds);

#endif
