// Decides which input shapes an engine accepts, and explains why it refuses the others.
#ifndef THIMBLE_RUNTIME_SHAPES_H
#define THIMBLE_RUNTIME_SHAPES_H

#include "base/shape.h"
#include "base/status.h"
#include "runtime/sizes.h"

enum {
    ANY_PROFILE = -1
};

// With THIMBLE_UNKNOWN on dynamic axes.
thimble_shape declared_shape(const Plan *plan, const PlanPort *port);

// Turns the two fields of an options struct into a profile or ANY_PROFILE.
thimble_status profile_from_options(const Plan *plan, bool has_profile, int requested, int *profile,
                                    thimble_error *error);

// Checks what can be known from one input alone: its rank and its fixed axes.
thimble_status check_input_shape(const Plan *plan, uint32_t input, const thimble_shape *shape,
                                 thimble_error *error);

// Evaluates the sizes for one shape per input, and checks them against profiles and constraints.
thimble_status accept_shapes(Sizes *sizes, const thimble_shape *shapes, int only_profile,
                             int *profile, thimble_error *error);

// The first profile that holds the evaluated input shapes, or -1.
int find_profile(const Sizes *sizes, int only_profile);

// Evaluates the sizes at a profile's largest shapes, cut down to `limits` unless that is NULL.
// Returns false if an axis has no bound; then only the input shapes are of use.
bool evaluate_largest(Sizes *sizes, int profile, const thimble_shape *limits);

// Adds the evaluated input shapes to a message, as in "x=1x3x8x8, mask=1x8".
void append_input_shapes(const Sizes *sizes, thimble_error *error);
// Checks the constraints that are due when a run has just set this symbol.
thimble_status check_constraints_at(const Sizes *sizes, uint32_t symbol, thimble_error *error);
thimble_status check_constraint(const Sizes *sizes, const PlanConstraint *constraint,
                                thimble_error *error);

#endif
