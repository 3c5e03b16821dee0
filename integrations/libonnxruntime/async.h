// Runs that return at once. A session has one thread for them, from the first on.
#ifndef THIMBLE_LIBONNXRUNTIME_ASYNC_H
#define THIMBLE_LIBONNXRUNTIME_ASYNC_H

#include "status.h"

typedef struct AsyncQueue {
    Monitor monitor;
    Thread thread;
    bool has_thread;
    bool is_closing;
    struct AsyncRun *first;
    struct AsyncRun **end;
} AsyncQueue;

void async_init(AsyncQueue *queue);
// Finishes the runs that wait.
void async_release(AsyncQueue *queue);

#endif
