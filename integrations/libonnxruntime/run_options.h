#ifndef THIMBLE_LIBONNXRUNTIME_RUN_OPTIONS_H
#define THIMBLE_LIBONNXRUNTIME_RUN_OPTIONS_H

#include "status.h"

// NULL is never terminated. Any thread may ask.
bool is_terminated(const OrtRunOptions *options);
// Whether the context should give back its memory after the run.
bool asks_to_shrink(const OrtRunOptions *options);

#endif
