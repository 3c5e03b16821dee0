// Keeps a job from replacing an ONNX model, a file that it reads, or another of its own results.
// Files go by their identity, so no link or other spelling of a path gets past it.
#ifndef THIMBLE_BASE_GUARD_H
#define THIMBLE_BASE_GUARD_H

#include "base/file.h"

// The files that a job is going to write. A zeroed Guard has none.
typedef struct Guard {
    struct GuardedFile *results;
    int count;
} Guard;

// A job names all of its results, and then what it reads. A role, such as "the engine", is for
// messages, and outlives the guard. A NULL path is ignored.
thimble_status guard_add_result(Guard *guard, const char *path, const char *role,
                                thimble_error *error);
thimble_status guard_check_input(const Guard *guard, const char *path, const char *role,
                                 thimble_error *error);
// For an open file, whose path may have come to mean another.
thimble_status guard_check_source(const Guard *guard, const Source *source, const char *role,
                                  thimble_error *error);
// Finds a result that cannot be written, before minutes are spent on it.
thimble_status guard_check_writable(const Guard *guard, thimble_error *error);
void guard_release(Guard *guard);

#endif
