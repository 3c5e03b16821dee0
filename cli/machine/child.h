// Does work in a child process, so that the memory and the libraries it takes go when it is done.
#ifndef THIMBLE_CLI_MACHINE_CHILD_H
#define THIMBLE_CLI_MACHINE_CHILD_H

#include "base/status.h"

typedef thimble_status (*ChildWork)(const void *argument, void *result, thimble_error *error);

// The child's status, message, notes and `result` come back as if it had been a call. `name` is
// for messages. A child cannot use the CUDA driver if this process has already started it.
thimble_status call_in_child(const char *name, ChildWork work, const void *argument, void *result,
                             size_t result_size, thimble_error *error);
// Likewise, for work that leaves an open file in `*descriptor`, which is a part of `result`.
thimble_status open_in_child(const char *name, ChildWork work, const void *argument, void *result,
                             size_t result_size, int *descriptor, thimble_error *error);

#endif
