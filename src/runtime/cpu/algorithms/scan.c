// Running sums and products. A line is never divided among threads, so their number cannot show.
#include "base/element.h"
#include "runtime/cpu/algorithms/algorithms.h"

#include <string.h>

enum {
    TASK_ELEMENTS = 16384,
    MOST_COLUMNS = 2048, // the row before stays in the first-level cache
    GROUP = 8            // columns that the compiler makes vectors of
};

// Joins in the model's order, which is also ONNX Runtime's, so that both round alike.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and an operator.
#define DEFINE_SCAN(name, Element, JOIN)                                                           \
    static void name##_rows(const Element *restrict before, const Element *restrict x,             \
                            Element *restrict y, int64_t columns) {                                \
        int64_t i = 0;                                                                             \
        for (; i + GROUP <= columns; i += GROUP) {                                                 \
            for (int lane = 0; lane < GROUP; lane++) {                                             \
                y[i + lane] = before[i + lane] JOIN x[i + lane];                                   \
            }                                                                                      \
        }                                                                                          \
        for (; i < columns; i++) {                                                                 \
            y[i] = before[i] JOIN x[i];                                                            \
        }                                                                                          \
    }                                                                                              \
    static void name(const void *from, void *to, int64_t length, int64_t inner, int64_t columns) { \
        const Element *x = from;                                                                   \
        Element *y = memcpy(to, from, (size_t)columns * sizeof *y);                                \
        if (inner == 1) {                                                                          \
            Element total = x[0];                                                                  \
            for (int64_t i = 1; i < length; i++) {                                                 \
                y[i] = total = total JOIN x[i];                                                    \
            }                                                                                      \
            return;                                                                                \
        }                                                                                          \
        for (int64_t i = 1; i < length; i++) {                                                     \
            name##_rows(y + (i - 1) * inner, x + i * inner, y + i * inner, columns);               \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_SCAN(add_floats, float, +)
DEFINE_SCAN(add_doubles, double, +)
DEFINE_SCAN(add_integers, uint64_t, +)
DEFINE_SCAN(multiply_floats, float, *)
DEFINE_SCAN(multiply_doubles, double, *)
DEFINE_SCAN(multiply_integers, uint64_t, *)

typedef void ScanColumns(const void *from, void *to, int64_t length, int64_t inner,
                         int64_t columns);

typedef struct ScanJob {
    const AlgorithmRun *run;
    ScanColumns *scan;
    int64_t outer_step; // in one task
    int64_t column_step;
} ScanJob;

static void scan_tasks(const void *argument, Tasks *tasks) {
    const ScanJob *job = argument;
    const AlgorithmRun *run = job->run;
    int64_t length = run->arguments[SCAN_LENGTH].integer;
    int64_t inner = run->arguments[SCAN_INNER].integer;
    int64_t across = divide_up(inner, job->column_step);
    int64_t task = 0;
    while (tasks_next(tasks, &task)) {
        int64_t column = task % across * job->column_step;
        int64_t first = task / across * job->outer_step;
        int64_t end = smaller(first + job->outer_step, run->arguments[SCAN_OUTER].integer);
        for (int64_t outer = first; outer < end; outer++) {
            size_t at = (size_t)(outer * length * inner + column) * type_size(run->inputs[0].type);
            job->scan((const char *)run->inputs[0].data + at, (char *)run->outputs[0].data + at,
                      length, inner, smaller(job->column_step, inner - column));
        }
    }
}

static ScanColumns *choose_scan(thimble_type type, bool multiplies) {
    if (type == THIMBLE_FLOAT32) {
        return multiplies ? multiply_floats : add_floats;
    }
    if (type == THIMBLE_FLOAT64) {
        return multiplies ? multiply_doubles : add_doubles;
    }
    return multiplies ? multiply_integers : add_integers;
}

void run_scan(const AlgorithmRun *run) {
    int64_t outer = run->arguments[SCAN_OUTER].integer;
    int64_t inner = run->arguments[SCAN_INNER].integer;
    int64_t plane = run->arguments[SCAN_LENGTH].integer * inner;
    if (outer <= 0 || plane <= 0) {
        return;
    }
    int threads = pool_threads_for(run->pool, (double)outer * (double)plane);
    int64_t columns = even_part(inner, MOST_COLUMNS, GROUP);
    if (outer < threads) {
        columns = smaller(columns, round_up(divide_up(inner, threads), 8 * (int64_t)GROUP));
    }
    const ScanJob job = {
        run,
        choose_scan(run->inputs[0].type, run->arguments[SCAN_OPERATION].integer == OP_MULTIPLY),
        divide_up(TASK_ELEMENTS, plane), columns};
    pool_run(run->pool, threads, divide_up(outer, job.outer_step) * divide_up(inner, columns),
             scan_tasks, &job);
}
