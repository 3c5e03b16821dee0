// A context's threads, and the sharing out of tasks among them.
#ifndef THIMBLE_RUNTIME_CPU_POOL_H
#define THIMBLE_RUNTIME_CPU_POOL_H

#include "base/status.h"

typedef struct Pool Pool;

// One thread's view of the tasks of a job.
typedef struct Tasks {
    Pool *pool;
    int thread;
    int shares_left;
    int share;
    int64_t next; // these two are used where there is no pool
    int64_t end;
} Tasks;

// Runs on each thread that takes part. It calls tasks_next until that returns false.
typedef void (*JobFunction)(const void *job, Tasks *tasks);

size_t pool_bytes(int threads);
// `memory` is aligned to 64. The caller counts as one of the threads.
thimble_status pool_start(void *memory, int threads, Pool **result, thimble_error *error);
void pool_stop(Pool *pool);
// The helpers that have stopped spinning and gone to sleep.
int pool_sleeper_count(Pool *pool);

// These take NULL for a pool of only the calling thread, so a task can run a job of its own.

// How many threads are worth waking for about this many cycles of work.
int pool_threads_for(const Pool *pool, double cycles);
// Returns when tasks 0 to task_count - 1 are all done.
void pool_run(Pool *pool, int threads, int64_t task_count, JobFunction function, const void *job);
bool tasks_next(Tasks *tasks, int64_t *task);

#endif
