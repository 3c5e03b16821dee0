#include "runtime/cpu/cpu.h"

#include "runtime/cpu/algorithms/algorithms.h"

#include <math.h>
#include <stdalign.h>

// The pool follows it in memory.
struct CpuWorkers {
    alignas(64) Pool *pool;
    const Kernels *kernels;
};

size_t cpu_workers_bytes(int threads) {
    return sizeof(CpuWorkers) + pool_bytes(threads);
}

thimble_status cpu_workers_start(void *memory, int threads, const thimble_logger *logger,
                                 CpuWorkers **result, thimble_error *error) {
    CpuWorkers *workers = memory;
    TRY(choose_kernels(&workers->kernels, error));
    TRY(pool_start(workers + 1, threads, &workers->pool, error));
    log_message(logger, THIMBLE_LOG_VERBOSE, "running %s kernels on %d thread%s",
                workers->kernels->name, threads, threads == 1 ? "" : "s");
    *result = workers;
    return THIMBLE_OK;
}

void cpu_workers_stop(CpuWorkers *workers) {
    if (workers) {
        pool_stop(workers->pool);
    }
}

typedef struct SharedWork {
    SharedTask *task;
    void *user;
} SharedWork;

static void do_shared_work(const void *job, Tasks *tasks) {
    const SharedWork *work = job;
    int64_t number = 0;
    while (tasks_next(tasks, &number)) {
        work->task(work->user, number, tasks->thread);
    }
}

void cpu_workers_share(CpuWorkers *workers, int64_t count, SharedTask *task, void *user) {
    SharedWork work = {task, user};
    int all_threads = pool_threads_for(workers->pool, INFINITY);
    pool_run(workers->pool, all_threads, count, do_shared_work, &work);
}

void cpu_launch(CpuWorkers *workers, const PlanStep *step, const Value *sizes,
                void *const *buffers) {
    CpuWords words = {step->words, step->word_count};
    const CpuLaunch *header = cpu_read_launch(&words);
    HostLaunch launch = {.pool = workers->pool,
                         .kernels = workers->kernels,
                         .sizes = sizes,
                         .buffers = buffers,
                         .operands = step->operands,
                         .scratch_bytes = header->scratch_bytes};
    launch.scratch = launch_operand(&launch, header->scratch);

    for (uint32_t part = 0; part < header->part_count; part++) {
        if (header->kind == CPU_LAUNCH_MAP) {
            CpuMap map;
            cpu_read_map(&words, &map);
            run_map(&launch, &map);
        } else if (header->kind == CPU_LAUNCH_ALGORITHM) {
            CpuAlgorithm algorithm;
            cpu_read_algorithm(&words, &algorithm);
            run_algorithm(&launch, &algorithm);
        } else if (header->kind == CPU_LAUNCH_ATTENTION) {
            CpuAttention attention;
            cpu_read_attention(&words, &attention);
            run_attention(&launch, &attention);
        } else if (header->kind == CPU_LAUNCH_CHAIN) {
            CpuChain chain;
            cpu_read_chain(&words, &chain);
            run_chain(&launch, &chain);
        } else if (header->kind == CPU_LAUNCH_PROJECTION) {
            CpuProjection projection;
            cpu_read_projection(&words, &projection);
            run_projection(&launch, &projection);
        } else {
            CpuProduct product;
            cpu_read_product_part(header->kind, &words, &product);
            run_product(&launch, &product);
        }
    }
}
