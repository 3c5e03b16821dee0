// Each thread starts on its own stretch of the tasks, so that consecutive layers find their data in
// the same core's cache, and then helps with the others' stretches. A helper has to enter a job to
// take part, and the caller waits only for those that did: a helper that is asleep, or has lost its
// core, delays nothing. Each marks that in its own cache line, since many would queue for one.
#include "runtime/cpu/pool.h"

#include "base/system.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

enum {
    CACHE_LINE = 64,
    CYCLES_PER_THREAD = 6000, // less work than this does not repay handing it over
    SPINS_PER_CHECK = 256,
    // Pool.gate holds the job's threads, whether they may enter, whether the caller is still
    // waiting for them, and the job's number. That is only compared for equality, so it may wrap.
    GATE_OPEN = 1 << 20,
    GATE_THREADS = GATE_OPEN - 1,
    GATE_RUNNING = 1 << 21,
    GATE_JOB_SHIFT = 22
};

// Long enough to bridge the gap between two launches, or a short one that runs on one thread.
static const double IDLE_MILLISECONDS = 0.3;
// Longer than most tasks. A helper that takes longer may be waiting for the caller's own core, but
// to yield sooner would hand that core to another process for a whole time slice.
static const double TASK_MILLISECONDS = 1;

typedef struct Member {
    alignas(CACHE_LINE) atomic_int_fast64_t next_task;
    int64_t end_task;
    atomic_bool is_inside;
    Pool *pool;
    Thread thread;
} Member;

struct Pool {
    alignas(CACHE_LINE) atomic_uint_fast64_t gate;
    JobFunction function;
    const void *job;
    int job_threads;
    atomic_bool is_stopping;
    alignas(CACHE_LINE) atomic_int sleepers;
    int threads;
    int64_t process; // that has the helpers
    Monitor monitor;
    Member members[];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static uint64_t current_job(Pool *pool) {
    return atomic_load(&pool->gate) >> GATE_JOB_SHIFT;
}

// A wait that starts as a spin. The clock is read only once the wait proves to be long.
typedef struct Spin {
    unsigned turns;
    double start;
} Spin;

// Returns false once it has gone on for this long.
static bool keep_spinning(Spin *spin, double milliseconds) {
    relax();
    if (++spin->turns % SPINS_PER_CHECK != 0) {
        return true;
    }
    double now = monotonic_milliseconds();
    if (spin->turns == SPINS_PER_CHECK) {
        spin->start = now;
    }
    return now - spin->start < milliseconds;
}

// To sleep while another thread ends a long task would make the next job wait for the wake-up.
static bool spin_for_job(Pool *pool, uint64_t last_job) {
    for (;;) {
        uint_fast64_t gate = atomic_load(&pool->gate);
        if (gate >> GATE_JOB_SHIFT != last_job) {
            return true;
        }
        Spin spin = {0};
        while (atomic_load(&pool->gate) == gate) {
            if (!keep_spinning(&spin,
                               gate & GATE_RUNNING ? TASK_MILLISECONDS : IDLE_MILLISECONDS)) {
                return false;
            }
        }
    }
}

static void sleep_until_job(Pool *pool, uint64_t last_job) {
    monitor_lock(&pool->monitor);
    atomic_fetch_add(&pool->sleepers, 1);
    while (current_job(pool) == last_job) {
        monitor_wait(&pool->monitor);
    }
    atomic_fetch_sub(&pool->sleepers, 1);
    monitor_unlock(&pool->monitor);
}

static void take_part(Pool *pool, int thread) {
    Tasks tasks = {
        .pool = pool, .thread = thread, .shares_left = pool->job_threads, .share = thread};
    pool->function(pool->job, &tasks);
}

static bool admits(uint_fast64_t gate, int thread) {
    return gate & GATE_OPEN && thread < (int)(gate & GATE_THREADS);
}

// Returns the number of the job that it entered or found closed. The caller closes the gate before
// it looks at the marks, so one of the two sees what the other did.
static uint64_t help(Pool *pool, int thread) {
    uint_fast64_t gate = atomic_load(&pool->gate);
    if (admits(gate, thread)) {
        atomic_store(&pool->members[thread].is_inside, true);
        gate = atomic_load(&pool->gate);
        if (admits(gate, thread)) {
            take_part(pool, thread);
        }
        atomic_store_explicit(&pool->members[thread].is_inside, false, memory_order_release);
    }
    return gate >> GATE_JOB_SHIFT;
}

static void run_helper(void *argument) {
    Member *member = argument;
    Pool *pool = member->pool;
    uint64_t last_job = 0;
    while (!atomic_load(&pool->is_stopping)) {
        if (!spin_for_job(pool, last_job)) {
            sleep_until_job(pool, last_job);
        }
        last_job = help(pool, (int)(member - pool->members));
    }
}

int pool_sleeper_count(Pool *pool) {
    return atomic_load(&pool->sleepers);
}

// The child of a fork has no helpers, and its copy of the monitor would wait for them for ever.
static bool has_helpers(const Pool *pool) {
    return pool->process == process_number();
}

static void announce(Pool *pool, uint64_t flags) {
    atomic_store(&pool->gate, (current_job(pool) + 1) << GATE_JOB_SHIFT | flags);
    if (pool_sleeper_count(pool) > 0 && has_helpers(pool)) {
        monitor_lock(&pool->monitor);
        monitor_wake_all(&pool->monitor);
        monitor_unlock(&pool->monitor);
    }
}

size_t pool_bytes(int threads) {
    return sizeof(Pool) + (size_t)threads * sizeof(Member);
}

thimble_status pool_start(void *memory, int threads, Pool **result, thimble_error *error) {
    Pool *pool = memset(memory, 0, pool_bytes(threads));
    pool->process = process_number();
    monitor_init(&pool->monitor);
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        Member *member = &pool->members[pool->threads];
        member->pool = pool;
        if (!thread_start(&member->thread, run_helper, member)) {
            int started = pool->threads;
            pool_stop(pool);
            return FAIL(error, THIMBLE_ERROR_MEMORY,
                        "the system allowed only %d of %d threads; ask for fewer", started,
                        threads);
        }
    }
    *result = pool;
    return THIMBLE_OK;
}

void pool_stop(Pool *pool) {
    if (!has_helpers(pool)) {
        return;
    }
    atomic_store(&pool->is_stopping, true);
    announce(pool, 0);
    for (int i = 1; i < pool->threads; i++) {
        thread_join(&pool->members[i].thread);
    }
    monitor_destroy(&pool->monitor);
}

int pool_threads_for(const Pool *pool, double cycles) {
    double worthwhile = cycles / CYCLES_PER_THREAD;
    if (!pool) {
        return 1;
    }
    if (worthwhile >= pool->threads) {
        return pool->threads;
    }
    return worthwhile < 1 ? 1 : (int)worthwhile;
}

static void wait_for_helpers(Pool *pool) {
    uint_fast64_t gate = atomic_fetch_and(&pool->gate, ~(uint_fast64_t)GATE_OPEN);
    Spin spin = {0};
    for (int i = 1; i < pool->job_threads; i++) {
        while (atomic_load(&pool->members[i].is_inside)) {
            if (keep_spinning(&spin, TASK_MILLISECONDS)) {
                continue;
            }
            if (!has_helpers(pool)) { // a fork copied the mark of one that had come too late
                atomic_store(&pool->members[i].is_inside, false);
            }
            thread_yield();
        }
    }
    atomic_store_explicit(&pool->gate, gate & ~(uint_fast64_t)(GATE_OPEN | GATE_RUNNING),
                          memory_order_release);
}

void pool_run(Pool *pool, int threads, int64_t task_count, JobFunction function, const void *job) {
    if (task_count <= 0) {
        return;
    }
    if (!pool) {
        function(job, &(Tasks){.end = task_count});
        return;
    }
    if (threads > task_count) {
        threads = (int)task_count;
    }
    int64_t begin = 0;
    for (int i = 0; i < threads; i++) {
        atomic_store_explicit(&pool->members[i].next_task, begin, memory_order_relaxed);
        begin += task_count / threads + (i < task_count % threads);
        pool->members[i].end_task = begin;
    }
    pool->function = function;
    pool->job = job;
    pool->job_threads = threads;
    if (threads == 1) {
        take_part(pool, 0);
        return;
    }
    announce(pool, GATE_OPEN | GATE_RUNNING | (uint64_t)threads);
    take_part(pool, 0);
    wait_for_helpers(pool);
}

bool tasks_next(Tasks *tasks, int64_t *task) {
    if (!tasks->pool) {
        *task = tasks->next++;
        return *task < tasks->end;
    }
    for (; tasks->shares_left > 0; tasks->shares_left--) {
        Member *owner = &tasks->pool->members[tasks->share];
        // A look leaves the line shared, so that all threads can find a stretch empty at once.
        if (atomic_load_explicit(&owner->next_task, memory_order_relaxed) < owner->end_task) {
            *task = atomic_fetch_add_explicit(&owner->next_task, 1, memory_order_relaxed);
            if (*task < owner->end_task) {
                return true;
            }
        }
        tasks->share = (tasks->share + 1) % tasks->pool->job_threads;
    }
    return false;
}
