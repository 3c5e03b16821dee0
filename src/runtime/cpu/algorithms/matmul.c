// Products of row-major matrices. A task is several small ones, or a tile of a large one.
#include "base/element.h"
#include "runtime/cpu/algorithms/algorithms.h"

enum {
    TASK_ROWS = 192, // that share the packing of a panel
    TASK_PRODUCTS = 1 << 16,
    PRODUCTS_PER_CYCLE = 4
};

typedef struct MatmulJob {
    const AlgorithmRun *run;
    int64_t batch;
    int64_t rows;
    int64_t columns;
    int64_t depth;
    int64_t task_batch;
    int64_t task_rows;
    int64_t task_columns;
} MatmulJob;

static void multiply_tasks(const void *argument, Tasks *tasks) {
    const MatmulJob *job = argument;
    const AlgorithmRun *run = job->run;
    thimble_type type = run->outputs->type;
    int64_t size = (int64_t)type_size(type);
    int64_t left_step = run->arguments[MATMUL_LEFT_STEP].integer;
    int64_t right_step = run->arguments[MATMUL_RIGHT_STEP].integer;
    int64_t down = divide_up(job->rows, job->task_rows);
    int64_t across = divide_up(job->columns, job->task_columns);
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        int64_t column = task % across * job->task_columns;
        int64_t row = task / across % down * job->task_rows;
        int64_t first = task / across / down * job->task_batch;
        Matrices part = {.rows = smaller(job->task_rows, job->rows - row),
                         .columns = (int)smaller(job->task_columns, job->columns - column),
                         .depth = job->depth,
                         .step = job->columns,
                         .panel = scratch_of_thread(run, tasks->thread)};
        for (int64_t i = first; i < smaller(first + job->task_batch, job->batch); i++) {
            part.left = (char *)run->inputs[0].data + (i * left_step + row * job->depth) * size;
            part.right = (char *)run->inputs[1].data + (i * right_step + column) * size;
            part.result =
                (char *)run->outputs->data + ((i * job->rows + row) * job->columns + column) * size;
            run->kernels->multiply_matrices(type, &part);
        }
    }
}

void run_matmul(const AlgorithmRun *run) {
    MatmulJob job = {.run = run,
                     .batch = run->arguments[MATMUL_BATCH].integer,
                     .rows = run->arguments[MATMUL_ROWS].integer,
                     .columns = run->arguments[MATMUL_COLUMNS].integer,
                     .depth = run->arguments[MATMUL_DEPTH].integer};
    if (job.batch <= 0 || job.rows <= 0 || job.columns <= 0) {
        return;
    }
    double products = (double)job.rows * (double)job.columns * (double)(job.depth + 1);
    job.task_batch = (int64_t)(TASK_PRODUCTS / products) + 1;
    job.task_rows = divide_up(job.rows, divide_up(job.rows, TASK_ROWS));
    job.task_columns = CPU_MATRIX_LINE_BYTES / (int64_t)type_size(run->outputs->type);
    int64_t tasks = divide_up(job.batch, job.task_batch) * divide_up(job.rows, job.task_rows) *
                    divide_up(job.columns, job.task_columns);
    int threads = pool_threads_for(run->pool, products * (double)job.batch / PRODUCTS_PER_CYCLE);
    pool_run(run->pool, threads, tasks, multiply_tasks, &job);
}
