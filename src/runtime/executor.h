// Walks the plan's tree in running order, for both back ends.
#ifndef THIMBLE_RUNTIME_EXECUTOR_H
#define THIMBLE_RUNTIME_EXECUTOR_H

#include "runtime/context.h"

// One execution of a step that does work: any but a repeat.
typedef struct Launch {
    thimble_context *context;
    const PlanStep *step;
    uint32_t number; // among the program's steps that do work; the same in each round of a repeat
    bool is_repeated;
} Launch;

typedef thimble_status LaunchVisitor(const Launch *launch, void *user, thimble_error *error);

// Calls `visit` for each launch, with the context's sizes set for that round. Stops at a failure,
// or when the context is cancelled.
thimble_status for_each_launch(thimble_context *context, LaunchVisitor *visit, void *user,
                               thimble_error *error);

#endif
