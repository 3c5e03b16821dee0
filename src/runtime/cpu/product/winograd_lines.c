// Convolutions by Winograd's method along their last axis, in a thread's spare scratch. It serves
// signals, and filters larger than 3x3, where each row of taps counts as further inputs.
//
// A tile is four outputs, a dilation apart. A long filter is cut into *runs* of four taps, and the
// last run may have five. Each run then reads the transformed inputs of a later tile, so for each
// point this is an ordinary convolution over the tiles, with a tap for each run. As in winograd.c,
// each task transforms the weights as it goes, and no result depends on how the work is cut.
#include "runtime/cpu/product/product.h"

#include <math.h>

enum {
    TILE = WINOGRAD_TILE_SIDE,
    BLOCK_OUTPUTS = 2 * CPU_PANEL,
    MOST_TILES = CPU_SUM_TILE_BYTES / sizeof(float) / BLOCK_OUTPUTS / TILE,
    MOST_CHUNK_INPUTS = 96,
    MOST_CHUNK_TERMS = 128, // inputs times runs
    TASKS_PER_THREAD = 4,
    // In multiplications, for one point.
    WEIGHT_COST = 6, // one input and output, once in a task
    INPUT_COST = 8,  // one tile and input
    OUTPUT_COST = 12,
    MULTIPLIES_PER_CYCLE = 16
};

typedef struct Lines {
    const Product *product;
    int64_t inputs; // of all the rows of taps
    int runs;
    int points;
    int dilation;
    int tiles; // of a task, at most
    int chunk_inputs;
    int64_t held_inputs; // if that is all of them, only one block's sums are kept at a time
} Lines;

typedef struct LineTask {
    const Lines *plan;
    const Workspace *space;
    Box box; // of the output
    float *weights;
    LineSpectra inputs; // of the first chunk
    LineSpectra sums;   // of the first block
} LineTask;

// ---- Scratch, in floats. A line of padding puts the points in different cache sets. ----

static ptrdiff_t chunk_step(const Lines *plan) {
    // Inputs are stored in whole vectors, and a row's may begin anywhere.
    bool is_ragged = plan->product->y->taps > 1 && plan->product->inputs % CPU_PANEL != 0;
    return round_up(plan->chunk_inputs, CPU_PANEL) + (is_ragged ? CPU_PANEL : 0);
}

static int input_tiles(const Lines *plan, int tiles) {
    return tiles + (plan->runs - 1) * plan->dilation;
}

static ptrdiff_t input_point_step(const Lines *plan) {
    return input_tiles(plan, plan->tiles) * chunk_step(plan) + CPU_PANEL;
}

static ptrdiff_t weight_point_step(const Lines *plan) {
    return chunk_step(plan) * plan->runs * BLOCK_OUTPUTS + CPU_PANEL;
}

static ptrdiff_t sum_point_step(const Lines *plan) {
    return (ptrdiff_t)plan->tiles * BLOCK_OUTPUTS + CPU_PANEL;
}

static ptrdiff_t held_floats(const Lines *plan) {
    return divide_up(plan->held_inputs, plan->chunk_inputs) * plan->points * input_point_step(plan);
}

// The positions that so many tiles of outputs read.
static int input_width(const Lines *plan, int tiles) {
    return TILE * (input_tiles(plan, tiles) - plan->dilation) + plan->points * plan->dilation;
}

// ---- A task ----

static LineSpectra chunk_of(const LineTask *task, int64_t input) {
    const Lines *plan = task->plan;
    LineSpectra chunk = task->inputs;
    chunk.data += input % plan->held_inputs / plan->chunk_inputs * plan->points * chunk.point_step;
    return chunk;
}

// How many of `most` inputs, from this one on, belong to the same row of taps.
static int inputs_in_row(const Product *product, int64_t input, int most) {
    return (int)smaller(product->inputs - input % product->inputs, most);
}

static void transform_inputs(const LineTask *task, int64_t first_input, int inputs) {
    const Product *product = task->plan->product;
    int count = product->position_count;
    Box box = task->box;
    move_to_input(product, &box);
    box.width = input_width(task->plan, task->sums.tiles);
    int64_t top = box.corner[count - 2];
    LineSpectra to = chunk_of(task, first_input);
    for (int done = 0; done < inputs; done += box.channels, to.data += box.channels) {
        int64_t input = first_input + done;
        box.corner[count - 2] = top + input / product->inputs;
        box.corner[count] = input % product->inputs;
        box.channels = inputs_in_row(product, input, inputs - done);
        if (!lies_in_place(product, &box)) {
            box.channels =
                (int)even_part(box.channels, patch_floats(product) / box.width, CPU_PANEL);
        }
        Image image = locate_input(product, task->space, &box);
        product->launch->kernels->winograd_line_inputs(&image, box.channels, &to);
    }
}

// Into [point][panel][run][input][CPU_PANEL].
static void transform_weights(const LineTask *task, int64_t first_input, int inputs, int64_t output,
                              int columns) {
    const Lines *plan = task->plan;
    const Product *product = plan->product;
    int64_t taps = product->x->taps;
    LineWeights panel = {.type = product->words->header->weight_type,
                         .tap_step = product->inputs * CPU_PANEL,
                         .points = plan->points,
                         .transformed = task->weights,
                         .point_step = weight_point_step(plan)};
    for (int column = 0; column < columns; column += CPU_PANEL) {
        for (int64_t run = 0; run < plan->runs; run++) {
            panel.taps = run + 1 < plan->runs ? TILE : (int)(taps - run * TILE);
            for (int done = 0; done < inputs; done += panel.inputs) {
                int64_t input = first_input + done;
                int64_t tap = input / product->inputs * taps + run * TILE;
                panel.inputs = inputs_in_row(product, input, inputs - done);
                panel.weights =
                    weight_address(product, 0, output + column, tap, input % product->inputs);
                product->launch->kernels->winograd_line_weights(&panel);
                panel.transformed += (ptrdiff_t)panel.inputs * CPU_PANEL;
            }
        }
    }
}

static void fill_rows(ptrdiff_t *table, const LineSpectra *spectra, int rows) {
    for (int row = 0; row < rows + MAX_KERNEL_ROWS; row++) {
        table[row] = smaller(row, rows - 1) * spectra->tile_step;
    }
}

// The products work in the cache, and leave the memory idle for one share after another of this.
// GCC would drop a call of it, as having no effect.
static inline __attribute__((always_inline)) void
prefetch_share(const Destination *to, int width, int outputs, int share, int shares) {
    for (int x = width * share / shares; x < width * (share + 1) / shares; x++) {
        for (int column = 0; column < outputs; column += CPU_PANEL) {
            __builtin_prefetch(to->sums.data + x * to->sums.x_step + column, 1, 2);
            if (to->residual) {
                __builtin_prefetch(to->residual + x * to->sums.x_step + column, 0, 2);
            }
        }
    }
}

static void multiply(const LineTask *task, const LineSpectra *sums, int64_t input, int inputs,
                     const Box *box, const Destination *to) {
    const Lines *plan = task->plan;
    const Product *product = plan->product;
    const LineSpectra left = chunk_of(task, input);
    Tables *tables = task->space->tables;
    fill_rows(tables->left_rows, &left, sums->tiles);
    fill_rows(tables->sum_rows, sums, sums->tiles);
    for (ptrdiff_t run = 0; run < plan->runs; run++) {
        tables->runs[run] = (Run){run * plan->dilation * left.tile_step, run * inputs * CPU_PANEL};
    }
    ProductBlock block = {.rows = sums->tiles,
                          .columns = (int)round_up(box->channels, CPU_PANEL),
                          .length = inputs,
                          .runs = tables->runs,
                          .runs_end = tables->runs + plan->runs,
                          .left_rows = tables->left_rows,
                          .right_type = THIMBLE_FLOAT32,
                          .panel_step = (ptrdiff_t)plan->runs * inputs * CPU_PANEL,
                          .sum_rows = tables->sum_rows,
                          .continues = input > 0};
    transform_weights(task, input, inputs, box->corner[product->position_count], block.columns);
    for (int point = 0; point < plan->points; point++) {
        if (point + 1 == LINE_MOST_POINTS) {
            block.runs = block.runs_end - 1; // infinity stands for a fifth tap
        }
        block.left = left.data + point * left.point_step;
        block.right = task->weights + point * weight_point_step(plan);
        block.sums = sums->data + point * sums->point_step;
        if (input + inputs == plan->inputs) {
            prefetch_share(to, box->width, box->channels, point, plan->points);
        }
        product->launch->kernels->multiply_panels(&block);
    }
}

static void finish_outputs(const LineTask *task, const LineSpectra *sums, const Box *box,
                           const Destination *to) {
    const Product *product = task->plan->product;
    OutputBox stored = output_box(product, box, to);
    TileMask doubtful[MOST_TILES];
    product->launch->kernels->winograd_line_outputs(sums, &stored, doubtful);
    for (int tile = 0; tile < sums->tiles; tile++) {
        if (doubtful[tile]) {
            const TileOutputs again = {line_tile_start(tile, sums->dilation), sums->dilation,
                                       doubtful[tile]};
            recompute_outputs(product, task->space, box, to, &again);
        }
    }
    run_epilogue(product, task->space, *box, 0, to->sums);
}

static void run_task(LineTask *task) {
    const Lines *plan = task->plan;
    const Product *product = plan->product;
    for (int64_t held = 0; held < plan->inputs; held += plan->held_inputs) {
        int64_t end = smaller(held + plan->held_inputs, plan->inputs);
        for (int64_t input = held; input < end; input += plan->chunk_inputs) {
            transform_inputs(task, input, (int)smaller(plan->chunk_inputs, end - input));
        }
        for (int column = 0; column < task->box.channels; column += BLOCK_OUTPUTS) {
            Box box = task->box;
            box.corner[product->position_count] += column;
            box.channels = (int)smaller(BLOCK_OUTPUTS, task->box.channels - column);
            const Destination to = locate_destination(product, task->space, &box, 0);
            LineSpectra sums = task->sums;
            if (plan->held_inputs < plan->inputs) {
                sums.data += (ptrdiff_t)column / BLOCK_OUTPUTS * plan->points * sums.point_step;
            }
            for (int64_t input = held; input < end; input += plan->chunk_inputs) {
                multiply(task, &sums, input, (int)smaller(plan->chunk_inputs, end - input), &box,
                         &to);
            }
            if (end == plan->inputs) {
                finish_outputs(task, &sums, &box, &to);
            }
        }
    }
}

static int tiles_over(const Lines *plan, int64_t outputs) {
    return (int)divide_up(outputs, (int64_t)TILE * plan->dilation) * plan->dilation;
}

static void run_tasks(const void *job, Tasks *tasks) {
    const Lines *plan = job;
    const Product *product = plan->product;
    Workspace space =
        create_workspace(product, tasks->thread, (Extent){(int)product->x->tile, BLOCK_OUTPUTS});
    float *inputs = space.spare + plan->points * weight_point_step(plan);
    LineTask task = {
        .plan = plan,
        .space = &space,
        .weights = space.spare,
        .inputs = {inputs, input_point_step(plan), chunk_step(plan), plan->points, plan->dilation},
        .sums = {inputs + held_floats(plan), sum_point_step(plan), BLOCK_OUTPUTS, plan->points,
                 plan->dilation}};
    for (int64_t number = 0, group = 0; tasks_next(tasks, &number);) {
        task.box = locate_box(product, number, &group);
        task.sums.tiles = tiles_over(plan, task.box.width);
        task.inputs.tiles = input_tiles(plan, task.sums.tiles);
        run_task(&task);
    }
}

// ---- Choosing ----

// Returns how many outputs a task can take in this many floats; 0 for none.
static int64_t fit_task(Lines *plan, int64_t room) {
    const Product *product = plan->product;
    int64_t outputs = product->end_output - product->first_sum;
    if ((int64_t)input_width(plan, plan->tiles) * CPU_PANEL > patch_floats(product)) {
        return 0;
    }
    int64_t block = plan->points * sum_point_step(plan);
    room -= plan->points * weight_point_step(plan);
    plan->held_inputs = plan->inputs;
    if (held_floats(plan) + block <= room) {
        return outputs;
    }
    plan->held_inputs = plan->chunk_inputs;
    int64_t blocks = (room - held_floats(plan)) / block;
    return blocks > 0 ? even_part(outputs, blocks * BLOCK_OUTPUTS, BLOCK_OUTPUTS) : 0;
}

// The multiplications, and what takes as long, for one row of positions.
static double estimate(const Lines *plan, int64_t part_outputs) {
    const Product *product = plan->product;
    double tasks = (double)divide_up(product->x->extent, (int64_t)TILE * plan->tiles);
    double inputs = (double)plan->inputs;
    int64_t outputs = round_up(product->end_output - product->first_sum, CPU_PANEL);
    double terms = plan->points < LINE_MOST_POINTS ? plan->points * plan->runs
                                                   : (plan->points - 1) * plan->runs + 1;
    double loaded = product->y->taps > 1
                        ? (double)(product->y->taps * round_up(product->inputs, CPU_PANEL))
                        : inputs;
    double parts = (double)divide_up(outputs, part_outputs);
    return tasks * (terms * inputs * (double)outputs * (plan->tiles + WEIGHT_COST) +
                    plan->points * (parts * loaded * input_tiles(plan, plan->tiles) * INPUT_COST +
                                    (double)outputs * plan->tiles * OUTPUT_COST));
}

// Sets the tiles and the inputs that are held. Returns the estimate, infinite if nothing fits.
static double choose_tasks(Lines *best, int64_t *part_outputs) {
    const Product *product = best->product;
    size_t spare_bytes = product->launch->scratch_bytes - product->scratch.total;
    int64_t spans = divide_up(product->x->extent, (int64_t)TILE * best->dilation);
    double least = INFINITY;
    for (int most = MOST_TILES; most >= best->dilation; most = most * 3 / 4) {
        Lines plan = *best;
        plan.tiles = (int)even_part(spans, most / plan.dilation, 1) * plan.dilation;
        int64_t outputs = fit_task(&plan, (int64_t)(spare_bytes / sizeof(float)));
        double cost = outputs > 0 ? estimate(&plan, outputs) : INFINITY;
        if (cost < least) {
            least = cost;
            *best = plan;
            *part_outputs = outputs;
        }
    }
    return least;
}

bool try_winograd_lines(Product *product) {
    if (!cpu_suits_winograd_lines(product->words) || product->inputs == 0 ||
        product->launch->scratch_bytes == product->scratch.total) {
        return false;
    }
    int taps = (int)product->x->taps;
    Lines plan = {product, product->y->taps * product->inputs, .runs = (taps + 2) / TILE,
                  .dilation = (int)product->x->dilation};
    int most_taps = plan.runs == 1 ? taps : (int)larger(taps - (plan.runs - 1) * TILE, TILE);
    plan.points = TILE - 1 + most_taps;
    plan.chunk_inputs = (int)even_part(
        plan.inputs, smaller(MOST_CHUNK_INPUTS, MOST_CHUNK_TERMS / plan.runs), CPU_PANEL);

    // The choice of method must not depend on the threads, since the results would.
    int64_t part_outputs = 0;
    double cost = choose_tasks(&plan, &part_outputs);
    int64_t outputs = round_up(product->end_output - product->first_sum, CPU_PANEL);
    if (cost >= (double)product->x->extent * taps * (double)plan.inputs * (double)outputs) {
        return false;
    }
    double rows = count_positions(product) / (double)product->x->extent;
    int threads = pool_threads_for(product->launch->pool, rows * cost / MULTIPLIES_PER_CYCLE);
    product->x->tile = (int64_t)TILE * plan.tiles;
    product->part_outputs = part_outputs;
    int64_t tasks = count_tasks(product);
    while (tasks % threads != 0 && tasks < (int64_t)threads * TASKS_PER_THREAD &&
           product->part_outputs > BLOCK_OUTPUTS) {
        product->part_outputs = round_up(divide_up(product->part_outputs, 2), BLOCK_OUTPUTS);
        tasks = count_tasks(product);
    }
    pool_run(product->launch->pool, threads, tasks, run_tasks, &plan);
    return true;
}
