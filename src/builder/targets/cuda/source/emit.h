// Writes expressions as CUDA statements, one for each part.
//
// Callers ask for the lanes of a vector as separate scalar expressions. Neighbouring reads and
// stores that are provably aligned are then joined into wide ones, whatever pattern made them.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_EMIT_H
#define THIMBLE_BUILDER_TARGETS_CUDA_SOURCE_EMIT_H

#include "builder/targets/cuda/source/kernel.h"

enum {
    MAX_LANES = 8
};

// The axes of the indices that kernels count with, above those of any node.
enum {
    AXIS_BATCH = MAX_AXES,
    AXIS_ROW,
    AXIS_PIXEL,
    AXIS_COLUMN,
    AXIS_TERM,
    AXIS_LANE
};

// A block of a generated function, with the values that are known in it.
typedef struct Scope Scope;

// `head` declares a method of the kernel's Args, or is a statement such as `for (...)`.
Scope *open_function(Kernel *kernel, const char *head);
// For a function with a parameter `Spot spot`, whose three axes it binds.
Scope *open_spot_function(Kernel *kernel, const char *head);
Scope *open_block(Scope *outer, const char *head);
void close_scope(Scope *scope);
void emit_line(Scope *scope, const char *format, ...) PRINTF_LIKE(2);

// Names the int variable that holds an axis's index, or the value of a placeholder.
void bind_axis(Scope *scope, int axis, const char *name);
void bind_value(Scope *scope, const Expr *placeholder, const char *name);

// These take expressions whose layouts have been applied.
// Computes several values, and returns their names.
const char *const *emit_values(Scope *scope, const ExprList *values);
const char *emit_value(Scope *scope, const Expr *value);
// Puts them in the array with this name.
void emit_array(Scope *scope, const char *name, const ExprList *values);
// Computes now those parts of the values that have no index of `axes`.
void emit_invariants(Scope *scope, const ExprList *values, uint32_t axes);

typedef struct Store {
    Tensor *tensor;
    const Expr *offset;
    const Expr *value;
} Store;

typedef LIST(Store) StoreList;

// Makes the run fail if one of the values, which have these names, is finite but too large for a
// half.
void emit_overflow_check(Scope *scope, const ExprList *values, const char *const *names);
// Computes all the values before it stores any, so a map may work in place. It checks those that
// are halves by Thimble's choice.
void emit_stores(Scope *scope, const StoreList *stores);

const char *value_type_name(ValueType type);

#endif
