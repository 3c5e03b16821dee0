// Gaussian elimination with partial pivoting, on a copy of each matrix in its thread's scratch.
#include "base/element.h"
#include "runtime/cpu/algorithms/algorithms.h"

#include <math.h>
#include <string.h>

enum {
    TASK_STEPS = 1 << 14,
    GROUP = 8 // columns that the compiler makes vectors of
};

// The product is kept in a double, since its factors may be far from 1 when it is not.
// NOLINTBEGIN(bugprone-macro-parentheses): an argument is a type.
#define DEFINE_ELIMINATION(name, Real, ABS)                                                        \
    static void name##_row(Real *restrict row, const Real *restrict top, Real ratio,               \
                           int64_t count) {                                                        \
        int64_t i = 0;                                                                             \
        for (; i + GROUP <= count; i += GROUP) {                                                   \
            for (int lane = 0; lane < GROUP; lane++) {                                             \
                row[i + lane] -= ratio * top[i + lane];                                            \
            }                                                                                      \
        }                                                                                          \
        for (; i < count; i++) {                                                                   \
            row[i] -= ratio * top[i];                                                              \
        }                                                                                          \
    }                                                                                              \
    static double name(Real *top, int64_t side) {                                                  \
        double determinant = 1;                                                                    \
        for (int64_t left = side; left > 0 && determinant != 0; left--, top += side + 1) {         \
            Real *pivot = top;                                                                     \
            for (int64_t row = 1; row < left; row++) {                                             \
                pivot = ABS(top[row * side]) > ABS(*pivot) ? top + row * side : pivot;             \
            }                                                                                      \
            determinant *= pivot == top ? *pivot : -*pivot;                                        \
            for (int64_t column = 0; pivot != top && column < left; column++) {                    \
                Real moved = pivot[column];                                                        \
                pivot[column] = top[column];                                                       \
                top[column] = moved;                                                               \
            }                                                                                      \
            for (int64_t row = 1; row < left; row++) {                                             \
                name##_row(top + row * side + 1, top + 1, top[row * side] / *top, left - 1);       \
            }                                                                                      \
        }                                                                                          \
        return determinant;                                                                        \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_ELIMINATION(eliminate_floats, float, fabsf)
DEFINE_ELIMINATION(eliminate_doubles, double, fabs)

static int64_t matrices_in_task(int64_t side) {
    return TASK_STEPS / larger(side * side, 1) + 1;
}

static void determinant_tasks(const void *job, Tasks *tasks) {
    const AlgorithmRun *run = job;
    thimble_type type = run->outputs->type;
    int64_t side = run->arguments[DETERMINANT_SIDE].integer;
    int64_t step = matrices_in_task(side);
    size_t bytes = (size_t)(side * side) * type_size(type);
    void *copy = scratch_of_thread(run, tasks->thread);
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        int64_t end = smaller((task + 1) * step, run->arguments[DETERMINANT_COUNT].integer);
        for (int64_t i = task * step; i < end; i++) {
            if (bytes > 0) {
                memcpy(copy, (const char *)run->inputs->data + i * bytes, bytes);
            }
            if (type == THIMBLE_FLOAT32) {
                ((float *)run->outputs->data)[i] = (float)eliminate_floats(copy, side);
            } else {
                ((double *)run->outputs->data)[i] = eliminate_doubles(copy, side);
            }
        }
    }
}

void run_determinant(const AlgorithmRun *run) {
    int64_t count = run->arguments[DETERMINANT_COUNT].integer;
    int64_t side = run->arguments[DETERMINANT_SIDE].integer;
    int threads = pool_threads_for(run->pool, (double)count * pow((double)side, 3));
    pool_run(run->pool, threads, divide_up(count, matrices_in_task(side)), determinant_tasks, run);
}
