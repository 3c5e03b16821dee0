// The rounds of a Loop, a Scan or a SequenceMap as a repeat of the plan.
#ifndef THIMBLE_BUILDER_ONNX_OPS_REPEAT_H
#define THIMBLE_BUILDER_ONNX_OPS_REPEAT_H

#include "builder/onnx/call.h"

typedef struct RoundResults {
    Tensor **values;     // what is carried, then what is collected
    const Expr *goes_on; // which may be data; only if the rounds have a condition
} RoundResults;

typedef struct Rounds {
    const Call *call;
    const Expr *limit;  // a size
    const Expr *starts; // the condition before the first round, or NULL if they have none
    int carried;
    Tensor *const *initial;
    int collected;
    // This may be called several times.
    RoundResults (*lower)(const void *user, const Expr *round, Tensor *const *carried);
    const void *user;
} Rounds;

// Returns the last of each carried value, and then each collected one with an axis for the rounds.
Tensor **lower_rounds(const Rounds *rounds);

// A sequence with a tensor more at its end. Either may be a choice.
Tensor *with_item_added(Tensor *sequence, Tensor *item);

#endif
