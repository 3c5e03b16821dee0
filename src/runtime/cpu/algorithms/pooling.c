// Pooling, one axis after the other. A block of output rows is folded down into padded lines. Those
// lie end to end, so they are folded along as one, however short each is. With channels last, the
// vectors run along those instead, and a line is folded only where there is an output.
#include "runtime/cpu/algorithms/algorithms.h"

#include <math.h>

enum {
    LINES_FLOATS = CPU_MAP_STRIP_BYTES / 2 / sizeof(float),
    MOST_DIRECT_TAPS = 16,
    PARTS_AT_ONCE = 4,
    TAPS_PER_CYCLE = 8
};

typedef struct PoolAxis {
    int64_t input;
    int64_t output;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t padding;
    int64_t factor_step;
} PoolAxis;

typedef struct PoolJob {
    const AlgorithmRun *run;
    Operation op;
    PoolAxis y;
    PoolAxis x;
    int64_t channels;
    int64_t rows; // of all planes
    int64_t block_rows;
    int64_t block_columns;
} PoolJob;

typedef struct PoolBlock {
    int64_t row;
    int64_t column;
    Extent extent;
    int pitch; // of the lines
} PoolBlock;

static PoolAxis read_axis(const Value *arguments) {
    return (PoolAxis){.input = arguments[POOL_INPUT].integer,
                      .output = arguments[POOL_OUTPUT].integer,
                      .taps = arguments[POOL_TAPS].integer,
                      .stride = arguments[POOL_STRIDE].integer,
                      .dilation = arguments[POOL_DILATION].integer,
                      .padding = arguments[POOL_PADDING].integer,
                      .factor_step = arguments[POOL_FACTOR_STEP].integer};
}

static int64_t span_of(const PoolAxis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

static void fill_with_padding(const PoolJob *job, float *floats, int count) {
    float padding = job->op == OP_REDUCE_SUM ? 0 : -INFINITY;
    job->run->kernels->copy(&(View){&padding}, &(View){floats, 0, 1}, (Extent){1, count});
}

// The taps of an output's window that are inside: `first` is a position, and the count is returned.
static int64_t taps_inside(const PoolAxis *axis, int64_t output, int64_t *first) {
    int64_t taps = axis->taps;
    for (*first = output * axis->stride - axis->padding; *first < 0 && taps > 0; taps--) {
        *first += axis->dilation;
    }
    while (taps > 0 && *first + (taps - 1) * axis->dilation >= axis->input) {
        taps--;
    }
    return taps;
}

static void fold_window(const PoolJob *job, const float *from, ptrdiff_t step, int64_t taps,
                        float *to, int count) {
    if (taps > 0) {
        job->run->kernels->fold_taps(job->op, from, step, taps, to, count);
    } else {
        fill_with_padding(job, to, count);
    }
}

// Folds `count` floats of the rows that an output row reads, from a column on.
static void fold_rows(const PoolJob *job, int64_t plane, int64_t row, int64_t column, float *line,
                      int count) {
    int64_t top = 0;
    int64_t taps = taps_inside(&job->y, row, &top);
    int64_t width = job->x.input * job->channels;
    int64_t offset = (plane * job->y.input + top) * width + column * job->channels;
    fold_window(job, float_at(job->run->inputs[0].data, offset), job->y.dilation * width, taps,
                line, count);
}

// ---- Planes ----

static void fold_down(const PoolJob *job, const PoolBlock *block, float *lines) {
    const PoolAxis *y = &job->y;
    int64_t width = job->x.input;
    int64_t left = block->column * job->x.stride - job->x.padding;
    int64_t begin = larger(left, 0);
    int count = (int)larger(smaller(left + block->pitch, width) - begin, 0);
    if (count < block->pitch) {
        fill_with_padding(job, lines, block->extent.rows * block->pitch);
    }
    int64_t plane = block->row / y->output;
    int64_t row = block->row % y->output;
    for (ptrdiff_t i = 0; i < block->extent.rows && count > 0; i++) {
        fold_rows(job, plane, row, begin, lines + i * block->pitch + (begin - left), count);
        if (++row == y->output) {
            row = 0;
            plane++;
        }
    }
}

// Windows may overlap in a maximum, so a long one is made of ever longer parts.
static void fold_along(const PoolJob *job, const float *from, float *to, int count) {
    const PoolAxis *x = &job->x;
    bool is_direct = job->op == OP_REDUCE_SUM || x->taps <= MOST_DIRECT_TAPS;
    for (int64_t covered = 1; covered < x->taps; from = to) {
        int64_t parts = smaller(x->taps / covered, is_direct ? x->taps : PARTS_AT_ONCE);
        int64_t step = parts > 1 ? covered : x->taps - covered;
        parts = larger(parts, 2);
        covered += (parts - 1) * step;
        count -= (int)((parts - 1) * step * x->dilation);
        job->run->kernels->fold_taps(job->op, from, step * x->dilation, parts, to, count);
    }
}

static void apply_factors(const PoolJob *job, const PoolBlock *block, View results) {
    float *factors = (float *)job->run->inputs[1].data + block->column * job->x.factor_step;
    for (int done = 0; done < block->extent.rows;) {
        int64_t row = (block->row + done) % job->y.output;
        Extent part = {(int)smaller(block->extent.rows - done, job->y.output - row),
                       block->extent.columns};
        View arguments[] = {
            {(float *)results.data + done * results.row_step, results.row_step, 1},
            {factors + row * job->y.factor_step, job->y.factor_step, job->x.factor_step}};
        job->run->kernels->apply(OP_MULTIPLY, arguments, &arguments[0], part);
        done += part.rows;
    }
}

static void pool_block(const PoolJob *job, const PoolBlock *block, float *lines) {
    const Kernels *kernels = job->run->kernels;
    const PoolAxis *x = &job->x;
    fold_down(job, block, lines);
    float *folded = lines;
    if (x->taps > 1) {
        folded += LINES_FLOATS;
        fold_along(job, lines, folded, block->extent.rows * block->pitch);
    }
    View results = {(float *)job->run->outputs->data + block->row * x->output + block->column,
                    x->output, 1};
    kernels->copy(&(View){folded, block->pitch, x->stride}, &results, block->extent);
    if (job->run->inputs[1].data) {
        apply_factors(job, block, results);
    }
}

// ---- Channels last ----

static void pool_pixels(const PoolJob *job, int64_t number, const PoolBlock *block, float *line) {
    const PoolAxis *x = &job->x;
    int channels = (int)job->channels;
    int64_t row = number % job->y.output;
    int64_t left = block->column * x->stride - x->padding;
    int64_t begin = larger(left, 0);
    int64_t count = larger(smaller(left + block->pitch, x->input) - begin, 0);
    fold_rows(job, number / job->y.output, row, begin, line, (int)count * channels);

    float *results =
        float_at(job->run->outputs->data, (number * x->output + block->column) * channels);
    for (ptrdiff_t i = 0; i < block->extent.columns; i++) {
        int64_t first = 0;
        int64_t taps = taps_inside(x, block->column + i, &first);
        fold_window(job, float_at(line, (first - begin) * channels), x->dilation * channels, taps,
                    results + i * channels, channels);
    }
    if (job->run->inputs[1].data) {
        int64_t offset = row * job->y.factor_step + block->column * x->factor_step;
        View arguments[] = {{results, channels, 1},
                            {float_at(job->run->inputs[1].data, offset), x->factor_step, 0}};
        job->run->kernels->apply(OP_MULTIPLY, arguments, &arguments[0],
                                 (Extent){block->extent.columns, channels});
    }
}

// ---- Tasks ----

static void pool_tasks(const void *argument, Tasks *tasks) {
    const PoolJob *job = argument;
    int64_t across = divide_up(job->x.output, job->block_columns);
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        PoolBlock block = {task / across * job->block_rows, task % across * job->block_columns};
        block.extent = (Extent){(int)smaller(job->block_rows, job->rows - block.row),
                                (int)smaller(job->block_columns, job->x.output - block.column)};
        block.pitch = (int)span_of(&job->x, block.extent.columns);
        float *lines = scratch_of_thread(job->run, tasks->thread);
        if (job->channels == 1) {
            pool_block(job, &block, lines);
            continue;
        }
        for (int i = 0; i < block.extent.rows; i++) {
            pool_pixels(job, block.row + i, &block, lines);
        }
    }
}

void run_pooling(const AlgorithmRun *run) {
    PoolJob job = {.run = run,
                   .op = (Operation)run->arguments[POOL_OPERATION].integer,
                   .y = read_axis(run->arguments + POOL_Y),
                   .x = read_axis(run->arguments + POOL_X),
                   .channels = run->arguments[POOL_CHANNELS].integer};
    job.rows = run->arguments[POOL_PLANES].integer * job.y.output;
    if (job.rows <= 0 || job.x.output <= 0) {
        return;
    }
    // Narrow blocks keep the rows of a tall window in the cache.
    int64_t room = smaller(LINES_FLOATS, LINES_FLOATS / 4 + 2 * span_of(&job.x, 1));
    room = job.channels > 1 ? 2 * (int64_t)LINES_FLOATS / job.channels : room;
    int64_t most_columns = (room - span_of(&job.x, 1)) / job.x.stride + 1;
    job.block_columns = divide_up(job.x.output, divide_up(job.x.output, most_columns));
    job.block_rows = larger(LINES_FLOATS / span_of(&job.x, job.block_columns) / job.channels, 1);
    double taps =
        (double)job.rows * (double)(job.x.input * job.channels) * (double)(job.y.taps + job.x.taps);
    pool_run(run->pool, pool_threads_for(run->pool, taps / TAPS_PER_CYCLE),
             divide_up(job.rows, job.block_rows) * divide_up(job.x.output, job.block_columns),
             pool_tasks, &job);
}
