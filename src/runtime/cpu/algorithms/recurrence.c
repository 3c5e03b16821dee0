// A recurrent layer. A task takes a few items of the batch through all the steps of one direction,
// so threads never wait for each other. The states stay in the outputs that end with them.
//
// The weights are in panels: [direction, gate, panel, units, CPU_PANEL].
#include "base/element.h"
#include "runtime/cpu/algorithms/algorithms.h"

#include <string.h>

typedef struct RecurrenceJob {
    const AlgorithmRun *run;
    RecurrentCell cell;
    int64_t steps;
    int64_t batch;
    int64_t directions;
    int units;
    int64_t items; // in one task
} RecurrenceJob;

typedef struct RecurrenceTile {
    const RecurrenceJob *job;
    int64_t direction;
    int64_t first;
    int rows;
    const float *given; // this step's sums of the input
    float *sums;        // at the same offsets
    float *hidden;
    float *cell;
    ptrdiff_t sum_rows[CPU_RECURRENCE_ITEMS + MAX_KERNEL_ROWS];
    ptrdiff_t state_rows[CPU_RECURRENCE_ITEMS + MAX_KERNEL_ROWS];
} RecurrenceTile;

// ---- Arithmetic on one item's units ----

static View row_view(const float *row) {
    return (View){(void *)row, 0, 1};
}

static void apply(const RecurrenceJob *job, Operation op, const float *a, const float *b,
                  View out) {
    job->run->kernels->apply(op, (View[]){row_view(a), row_view(b)}, &out, (Extent){1, job->units});
}

// a * b + c
static void multiply_add(const RecurrenceJob *job, const float *a, const float *b, const float *c,
                         View out) {
    job->run->kernels->apply_two(OP_MULTIPLY, OP_ADD,
                                 (View[]){row_view(a), row_view(b), row_view(c)}, &out,
                                 (Extent){1, job->units});
}

static void activate(const RecurrenceJob *job, int which, const float *x, int gates, View out) {
    Operation op = (Operation)job->run->arguments[RECURRENCE_ACTIVATION + which].integer;
    float zero = 0;
    job->run->kernels->apply(op, (View[]){row_view(x), {&zero}}, &out,
                             (Extent){1, gates * job->units});
}

// Takes the item's sums, with the gates' activation not yet applied.
static void update_lstm(const RecurrenceJob *job, float *input, float *hidden, float *cell) {
    float *output = input + job->units;
    float *forget = output + job->units;
    float *candidate = forget + job->units;
    activate(job, 0, input, 3, row_view(input));
    activate(job, 1, candidate, 1, row_view(candidate));
    apply(job, OP_MULTIPLY, input, candidate, row_view(candidate));
    multiply_add(job, forget, cell, candidate, row_view(cell));
    activate(job, 2, cell, 1, row_view(hidden));
    apply(job, OP_MULTIPLY, output, hidden, row_view(hidden));
}

static void update_gru(const RecurrenceJob *job, float *update, const float *given, float *hidden) {
    float *reset = update + job->units;
    float *candidate = reset + job->units;
    if (job->cell == CELL_GRU_RESET_LAST) {
        activate(job, 0, update, 2, row_view(update));
        multiply_add(job, reset, candidate, given + (candidate - update), row_view(candidate));
    }
    activate(job, 1, candidate, 1, row_view(candidate));
    float one = 1;
    const View kept = row_view(candidate);
    job->run->kernels->apply_two(OP_SUBTRACT, OP_MULTIPLY, (View[]){{&one}, row_view(update), kept},
                                 &kept, (Extent){1, job->units});
    multiply_add(job, update, hidden, candidate, row_view(hidden));
}

// ---- Steps ----

static void multiply_gate(const RecurrenceTile *tile, int gate, const float *left,
                          const ptrdiff_t *rows) {
    static const Run WHOLE = {0};
    const RecurrenceJob *job = tile->job;
    const AlgorithmTensor *weights = &job->run->inputs[RECURRENCE_WEIGHTS];
    const float *bias = job->run->inputs[RECURRENCE_BIAS].data;
    ptrdiff_t units = job->units;
    size_t gate_bytes = (size_t)(round_up(units, CPU_PANEL) * units) * type_size(weights->type);
    bool is_reset_later = job->cell == CELL_GRU_RESET_LAST && gate == 2;
    const ProductBlock block = {
        .rows = tile->rows,
        .columns = job->units,
        .length = job->units,
        .runs = &WHOLE,
        .runs_end = &WHOLE + 1,
        .left = left,
        .left_rows = rows,
        .right = (const char *)weights->data +
                 (size_t)(tile->direction * gate_count(job->cell) + gate) * gate_bytes,
        .right_type = weights->type,
        .panel_step = units * CPU_PANEL,
        .sums = tile->sums + gate * units,
        .sum_rows = tile->sum_rows,
        .bias = is_reset_later && bias ? bias + tile->direction * units : NULL,
        .residual = is_reset_later ? NULL : tile->given + gate * units};
    job->run->kernels->multiply_panels(&block);
}

static void multiply_state(const RecurrenceTile *tile, int64_t step) {
    const RecurrenceJob *job = tile->job;
    int gates = job->cell == CELL_GRU ? 2 : gate_count(job->cell);
    // Going back and forth begins with the weights that are still in the cache.
    for (int i = 0; i < gates; i++) {
        multiply_gate(tile, step % 2 ? gates - 1 - i : i, tile->hidden, tile->state_rows);
    }
    if (job->cell == CELL_GRU) {
        for (int row = 0; row < tile->rows; row++) {
            float *update = tile->sums + tile->sum_rows[row];
            float *reset = update + job->units;
            activate(job, 0, update, 2, row_view(update));
            apply(job, OP_MULTIPLY, reset, tile->hidden + tile->state_rows[row], row_view(reset));
        }
        multiply_gate(tile, 2, tile->sums + job->units, tile->sum_rows);
    }
}

static bool runs_at(const RecurrenceTile *tile, int row, int64_t time) {
    const int64_t *lengths = tile->job->run->inputs[RECURRENCE_LENGTHS].data;
    return !lengths || time < lengths[tile->first + row];
}

static void update_state(const RecurrenceTile *tile, int64_t time) {
    const RecurrenceJob *job = tile->job;
    size_t row_bytes = (size_t)job->units * sizeof(float);
    int64_t first_row = (time * job->directions + tile->direction) * job->batch + tile->first;
    for (int row = 0; row < tile->rows; row++) {
        float *result = (float *)job->run->outputs[0].data + (first_row + row) * job->units;
        float *sums = tile->sums + tile->sum_rows[row];
        float *hidden = tile->hidden + tile->state_rows[row];
        if (!runs_at(tile, row, time)) {
            memset(result, 0, row_bytes);
            continue;
        }
        if (job->cell == CELL_RNN) {
            activate(job, 0, sums, 1, row_view(hidden));
        } else if (job->cell == CELL_LSTM) {
            update_lstm(job, sums, hidden, tile->cell + tile->state_rows[row]);
        } else {
            update_gru(job, sums, tile->given + tile->sum_rows[row], hidden);
        }
        memcpy(result, hidden, row_bytes);
    }
}

// An item of length 0 starts with zeros, so that it ends with them.
static float *start_state(const RecurrenceTile *tile, int input, int output) {
    const RecurrenceJob *job = tile->job;
    size_t row_bytes = (size_t)job->units * sizeof(float);
    int64_t first = (tile->direction * job->batch + tile->first) * job->units;
    const float *initial = job->run->inputs[input].data;
    float *state = (float *)job->run->outputs[output].data + first;
    for (int row = 0; row < tile->rows; row++) {
        if (initial && runs_at(tile, row, 0)) {
            memcpy(state + tile->state_rows[row], initial + first + tile->state_rows[row],
                   row_bytes);
        } else {
            memset(state + tile->state_rows[row], 0, row_bytes);
        }
    }
    return state;
}

static void recurrence_tasks(const void *argument, Tasks *tasks) {
    const RecurrenceJob *job = argument;
    const AlgorithmRun *run = job->run;
    int64_t tiles = divide_up(job->batch, job->items);
    int64_t width = (int64_t)gate_count(job->cell) * job->units;
    int64_t task = 0;
    while (tasks_next(tasks, &task)) {
        RecurrenceTile tile = {job, task / tiles, task % tiles * job->items};
        tile.rows = (int)smaller(job->items, job->batch - tile.first);
        for (int row = 0; row < tile.rows + MAX_KERNEL_ROWS; row++) {
            tile.state_rows[row] = smaller(row, tile.rows - 1) * job->units;
            tile.sum_rows[row] = smaller(row, tile.rows - 1) * job->directions * width;
        }
        tile.sums = scratch_of_thread(run, tasks->thread);
        tile.hidden = start_state(&tile, RECURRENCE_HIDDEN, 1);
        tile.cell = start_state(&tile, RECURRENCE_CELL_STATE, 2);
        bool is_backward = tile.direction || run->arguments[RECURRENCE_IS_REVERSED].integer;
        for (int64_t step = 0; step < job->steps; step++) {
            int64_t time = is_backward ? job->steps - 1 - step : step;
            tile.given =
                (const float *)run->inputs[RECURRENCE_SUMS].data +
                ((time * job->batch + tile.first) * job->directions + tile.direction) * width;
            multiply_state(&tile, step);
            update_state(&tile, time);
        }
    }
}

void run_recurrence(const AlgorithmRun *run) {
    const Value *arguments = run->arguments;
    RecurrenceJob job = {run,
                         (RecurrentCell)arguments[RECURRENCE_CELL].integer,
                         arguments[RECURRENCE_STEPS].integer,
                         arguments[RECURRENCE_BATCH].integer,
                         arguments[RECURRENCE_DIRECTIONS].integer,
                         (int)arguments[RECURRENCE_UNITS].integer};
    int64_t rows = job.batch * job.directions;
    if (rows <= 0) {
        return;
    }
    double products =
        (double)job.steps * (double)rows * gate_count(job.cell) * job.units * job.units;
    int threads = pool_threads_for(run->pool, products / CPU_PANEL);
    job.items = even_part(job.batch, smaller(divide_up(rows, threads), CPU_RECURRENCE_ITEMS), 1);
    pool_run(run->pool, threads, job.directions * divide_up(job.batch, job.items), recurrence_tasks,
             &job);
}
