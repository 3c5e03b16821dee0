// The values that decide a shape or an axis, and what to tell the caller if they cannot be had.
#ifndef THIMBLE_BUILDER_IR_KNOWN_ELEMENTS_H
#define THIMBLE_BUILDER_IR_KNOWN_ELEMENTS_H

#include "builder/ir/graph.h"

// Row-major, as graph_element_value gives them. Fails if their number varies, or if they
// `must_be_constant` and are not.
const Expr *const *graph_known_elements(Graph *graph, Tensor *tensor, bool must_be_constant,
                                        int *count);

// Fails because `subject`, which depends on `x`, must be known while building. The advice follows
// from what `x` depends on.
_Noreturn void refuse_unknown(const Expr *x, const char *subject);

#endif
