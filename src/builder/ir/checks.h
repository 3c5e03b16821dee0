// What only a run can find wrong. Each check has a slot, a scalar that stays 0 unless it fails.
//
// Indices are checked by a map of their own, whose result is the slot. Checking where they are used
// would not do: fusion lets a kernel compute elements that the model never asks for.
#ifndef THIMBLE_BUILDER_IR_CHECKS_H
#define THIMBLE_BUILDER_IR_CHECKS_H

#include "builder/ir/graph.h"
#include "format/check_slot.h"

typedef struct Check {
    PlanCheck report;

    // Of an index check, until the pass settle_checks.
    Tensor *indices;
    const Expr *first;
    const Expr *end;
    const Tensor *user; // it is needed only if this is; NULL means always
} Check;

// A slot that no node computes, for a back end to set.
Tensor *check_slot(Graph *graph, CheckKind kind, const char *node, const char *subject);
// An integer as a slot holds it, which keeps 0 for a check that passed.
const Expr *slot_code(const Expr *index);
// Makes the build or the run fail unless first <= index < end throughout `indices`. `user` is what
// has been computed with them, safely for any index; or NULL.
void graph_check_indices(Tensor *indices, const Expr *first, const Expr *end, const Tensor *user);
// Fails the build unless the slot's value is 0.
void require_check_passed(const Tensor *slot, int64_t value);

#endif
