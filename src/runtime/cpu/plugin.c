#include "runtime/cpu/plugin.h"

#include "runtime/plugins.h"

typedef struct Invocation {
    thimble_plugin_call call; // first, so that its address leads back here
    CpuWorkers *workers;
    char *thread_scratch;
    size_t thread_scratch_bytes;
} Invocation;

typedef struct TaskSet {
    const Invocation *invocation;
    thimble_plugin_task *task;
    void *user;
} TaskSet;

static void run_task(void *user, int64_t number, int thread) {
    const TaskSet *set = user;
    const Invocation *invocation = set->invocation;
    char *scratch = invocation->thread_scratch + (size_t)thread * invocation->thread_scratch_bytes;
    set->task(&invocation->call, set->user, number, scratch);
}

static void for_each(const thimble_plugin_call *call, int64_t count, thimble_plugin_task *task,
                     void *user) {
    TaskSet set = {(const Invocation *)call, task, user};
    cpu_workers_share(set.invocation->workers, count, run_task, &set);
}

thimble_status cpu_call_plugin(const Launch *launch, CpuWorkers *workers, thimble_error *error) {
    const Geometry *geometry = &launch->context->geometry;
    uint32_t scratch = launch->step->operands[launch->step->operand_count - 1];
    Invocation invocation = {.call = {.for_each = for_each},
                             .workers = workers,
                             .thread_scratch = launch->context->addresses[scratch],
                             .thread_scratch_bytes =
                                 geometry->buffer_bytes[scratch] / (size_t)geometry->threads};
    return call_plugin(launch, &invocation.call, error);
}
