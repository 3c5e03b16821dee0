// 3x3 convolutions by Winograd's method, in a thread's spare scratch.
//
// A task takes consecutive 4x4 tiles of the output, which may span rows and images. Stored weights
// would quadruple if they were transformed beforehand, so each task transforms them as it goes.
// A dilated convolution is an ordinary one on each *phase*: the outputs a dilation apart.
// Every sum runs through its inputs in order, and outputs are judged a tile and a block at a time,
// so no result depends on how the work is cut.
#include "runtime/cpu/product/product.h"

#include <math.h>
#include <string.h>

enum {
    TILE_SIDE = WINOGRAD_TILE_SIDE,
    POINTS_SIDE = 6,   // in inputs, and in transformed points
    BLOCK_INPUTS = 32, // so that transformed weights stay in the first-level cache
    TRANSFORMED_FLOATS = 2 * POINTS_SIDE * (BLOCK_INPUTS + 1) * CPU_PANEL,
    MOST_TILES = 48,
    SEGMENT_TILES = 12, // that are gathered, or finished, together
    // Cycles for a panel of channels, as measured with AVX-512. Only their ratios matter.
    POINTS_COST = 18,      // one tile and one input
    WEIGHTS_COST = 70,     // one input
    INPUT_TILE_COST = 140, // one tile
    RELOAD_COST = 40,      // one tile's sums
    OUTPUT_TILE_COST = 120
};

typedef struct Winograd {
    const Product *product;
    int block_outputs;
    int tile_step;
    int64_t tiles_down; // in one phase
    int64_t tiles_across;
    int64_t tile_count; // in all images
    int64_t task_tiles;
    int64_t chunk_inputs; // if that is all of them, only one block's sums are kept at a time
    int64_t part_outputs;
    int64_t part_count;
} Winograd;

// Tiles that lie side by side.
typedef struct Segment {
    Box box; // of the output
    int first;
    int tiles;
} Segment;

typedef struct WinogradTask {
    const Winograd *plan;
    const Workspace *space;
    int64_t first_tile;
    int tiles;
    float *transformed;
    Spectra inputs;
    Spectra sums;
} WinogradTask;

// How many outputs of one phase there are from `first` on.
static int64_t outputs_from(const Position *axis, int64_t first) {
    return divide_up(larger(axis->extent - first, 0), axis->spacing);
}

// Moves on to the task's next segment; a zeroed one is before the first.
static bool next_segment(const WinogradTask *task, Segment *segment) {
    const Winograd *plan = task->plan;
    const Product *product = plan->product;
    int count = product->position_count;
    segment->first += segment->tiles;
    if (segment->first == task->tiles) {
        return false;
    }
    int64_t tile = task->first_tile + segment->first;
    int64_t x = tile % plan->tiles_across;
    int64_t y = tile / plan->tiles_across % plan->tiles_down;
    int64_t image = tile / plan->tiles_across / plan->tiles_down;
    int64_t tiles = smaller(task->tiles - segment->first, plan->tiles_across - x);
    segment->tiles = (int)even_part(tiles, SEGMENT_TILES, 1);

    const Position *down = product->y;
    const Position *across = product->x;
    int64_t column = TILE_SIDE * x * across->spacing + image % across->spacing;
    int64_t row = TILE_SIDE * y * down->spacing + image / across->spacing % down->spacing;
    image /= across->spacing * down->spacing;

    Box *box = &segment->box;
    for (int i = count - 3; i >= 0; i--) {
        box->corner[i] = product->positions[i].begin + image % product->positions[i].extent;
        image /= product->positions[i].extent;
    }
    box->corner[count - 2] = down->begin + row;
    box->corner[count - 1] = across->begin + column;
    box->height = (int)smaller(TILE_SIDE, outputs_from(down, row));
    box->width = (int)smaller((int64_t)TILE_SIDE * segment->tiles, outputs_from(across, column));
    return true;
}

static Spectra part_of(const Spectra *spectra, const Segment *segment, int64_t channel) {
    ptrdiff_t offset =
        channel / CPU_PANEL * spectra->panel_step + (ptrdiff_t)segment->first * SPECTRUM_FLOATS;
    return (Spectra){spectra->data + offset, spectra->panel_step, segment->tiles};
}

// The spare tiles are multiplied too, and leftover bits could be slow subnormals.
static void clear_spare_tiles(const WinogradTask *task, int inputs) {
    size_t spare = (size_t)(round_up(task->tiles, task->plan->tile_step) - task->tiles);
    for (int channel = 0; spare > 0 && channel < inputs; channel += CPU_PANEL) {
        Spectra spectra = part_of(&task->inputs, &(Segment){.first = task->tiles}, channel);
        memset(spectra.data, 0, spare * SPECTRUM_FLOATS * sizeof(float));
    }
}

static void transform_inputs(const WinogradTask *task, int64_t first_input, int inputs) {
    clear_spare_tiles(task, inputs);
    const Product *product = task->plan->product;
    int count = product->position_count;
    for (Segment segment = {0}; next_segment(task, &segment);) {
        Box box = segment.box;
        move_to_input(product, &box);
        box.height = POINTS_SIDE;
        box.width = TILE_SIDE * (segment.tiles - 1) + POINTS_SIDE;
        for (int channel = 0; channel < inputs; channel += box.channels) {
            box.corner[count] = first_input + channel;
            box.channels = inputs - channel;
            PaddedImage image = locate_padded_input(product, task->space, &box);
            Spectra spectra = part_of(&task->inputs, &segment, channel);
            product->launch->kernels->winograd_inputs(&image, box.channels, &spectra);
        }
    }
}

static void finish_outputs(const WinogradTask *task, const Spectra *sums, int64_t first_output,
                           int outputs) {
    const Product *product = task->plan->product;
    for (Segment segment = {0}; next_segment(task, &segment);) {
        Box *box = &segment.box;
        if (box->height == 0 || box->width == 0) {
            continue; // some phases are one output short
        }
        box->corner[product->position_count] = first_output;
        box->channels = outputs;
        Destination to = locate_destination(product, task->space, box, 0);
        OutputBox output = output_box(product, box, &to);
        Spectra spectra = part_of(sums, &segment, 0);
        spectra.tiles = (int)divide_up(box->width, TILE_SIDE);
        TileMask doubtful[SEGMENT_TILES];
        product->launch->kernels->winograd_outputs(&spectra, &output, doubtful);
        for (int tile = 0; tile < spectra.tiles; tile++) {
            if (doubtful[tile]) {
                const TileOutputs again = {tile * TILE_SIDE, 1, doubtful[tile]};
                recompute_outputs(product, task->space, box, &to, &again);
            }
        }
        run_epilogue(product, task->space, *box, 0, to.sums);
    }
}

static void multiply(const WinogradTask *task, const Spectra *sums, int64_t first_input, int inputs,
                     int64_t output, int64_t end_output) {
    const Product *product = task->plan->product;
    int block_outputs = task->plan->block_outputs;
    WinogradBlock block = {.weight_type = product->words->header->weight_type,
                           .tap_step = product->inputs * CPU_PANEL,
                           .panel_step = product->taps * product->inputs * CPU_PANEL,
                           .columns = (int)smaller(end_output - output, block_outputs),
                           .transformed = task->transformed,
                           .left = task->inputs,
                           .sums = *sums};
    int step = (int)even_part(inputs, BLOCK_INPUTS, CPU_PANEL);
    for (int done = 0; done < inputs; done += step) {
        int64_t input = first_input + done;
        block.inputs = (int)smaller(step, inputs - done);
        block.continues = input > 0;
        block.left.data = task->inputs.data + done / CPU_PANEL * task->inputs.panel_step;
        block.weights = weight_address(product, 0, output, 0, input);
        if (done + step < inputs) {
            block.upcoming = weight_address(product, 0, output, 0, input + step);
        } else if (output + block_outputs < end_output) {
            block.upcoming = weight_address(product, 0, output + block_outputs, 0, first_input);
        } else {
            int64_t part_start = output - (output - product->first_sum) % task->plan->part_outputs;
            int64_t next_input = (first_input + inputs) % product->inputs;
            block.upcoming = weight_address(product, 0, part_start, 0, next_input);
        }
        product->launch->kernels->winograd_multiply(&block);
    }
}

static void run_task(WinogradTask *task, int64_t number) {
    const Winograd *plan = task->plan;
    const Product *product = plan->product;
    task->first_tile = number / plan->part_count * plan->task_tiles;
    task->tiles = (int)smaller(plan->task_tiles, plan->tile_count - task->first_tile);
    task->inputs.tiles = task->tiles;
    int64_t first_output = product->first_sum + number % plan->part_count * plan->part_outputs;
    int64_t end_output = smaller(first_output + plan->part_outputs, product->end_output);

    for (int64_t input = 0; input < product->inputs; input += plan->chunk_inputs) {
        int inputs = (int)smaller(plan->chunk_inputs, product->inputs - input);
        transform_inputs(task, input, inputs);
        for (int64_t output = first_output; output < end_output; output += plan->block_outputs) {
            Spectra sums = task->sums;
            if (inputs < product->inputs) {
                sums.data += (output - first_output) / CPU_PANEL * sums.panel_step;
            }
            multiply(task, &sums, input, inputs, output, end_output);
            if (input + inputs == product->inputs) {
                finish_outputs(task, &sums, output,
                               (int)smaller(plan->block_outputs, end_output - output));
            }
        }
    }
}

static ptrdiff_t panel_floats(const Winograd *plan) {
    return round_up(plan->task_tiles, plan->tile_step) * SPECTRUM_FLOATS + CPU_PANEL;
}

static void run_tasks(const void *job, Tasks *tasks) {
    const Winograd *plan = job;
    const Product *product = plan->product;
    Workspace space = create_workspace(product, tasks->thread,
                                       (Extent){TILE_SIDE * SEGMENT_TILES, plan->block_outputs});
    ptrdiff_t panel_step = panel_floats(plan);
    WinogradTask task = {.plan = plan, .space = &space, .transformed = space.spare};
    task.inputs = (Spectra){space.spare + TRANSFORMED_FLOATS, panel_step};
    task.sums = task.inputs;
    task.sums.data += divide_up(plan->chunk_inputs, CPU_PANEL) * panel_step;
    for (int64_t number = 0; tasks_next(tasks, &number);) {
        run_task(&task, number);
    }
}

// ---- Choosing ----

static int64_t task_count(const Winograd *plan) {
    return divide_up(plan->tile_count, plan->task_tiles) * plan->part_count;
}

// The cycles until the last thread finishes.
static double estimate(const Winograd *plan, int threads) {
    double tiles = (double)round_up(plan->task_tiles, plan->tile_step);
    double inputs = (double)plan->product->inputs;
    double panels = (double)divide_up(plan->part_outputs, CPU_PANEL);
    double blocks =
        (double)divide_up(plan->product->inputs, smaller(plan->chunk_inputs, BLOCK_INPUTS));
    double task = inputs * panels * (tiles * POINTS_COST + WEIGHTS_COST) +
                  tiles * inputs / CPU_PANEL * INPUT_TILE_COST +
                  tiles * panels * (blocks * RELOAD_COST + OUTPUT_TILE_COST);
    return task * (double)divide_up(task_count(plan), threads);
}

// Fits the chunk of inputs to the room that the sums leave. Returns false if there is none.
static bool fit_inputs(Winograd *plan, int64_t room) {
    int64_t inputs = plan->product->inputs;
    int64_t panels = room / panel_floats(plan);
    int64_t part_panels = divide_up(plan->part_outputs, CPU_PANEL);
    if (divide_up(inputs, CPU_PANEL) + smaller(part_panels, plan->block_outputs / CPU_PANEL) <=
        panels) {
        plan->chunk_inputs = inputs;
        return true;
    }
    if (panels <= part_panels) {
        return false;
    }
    plan->chunk_inputs = even_part(inputs, (panels - part_panels) * CPU_PANEL, CPU_PANEL);
    return true;
}

// Returns the estimate, which is infinite if nothing fits.
static double choose_blocking(Winograd *best, int threads) {
    const Product *product = best->product;
    size_t spare_bytes = product->launch->scratch_bytes - product->scratch.total;
    int64_t room = (int64_t)(spare_bytes / sizeof(float)) - TRANSFORMED_FLOATS;
    int64_t sums = product->end_output - product->first_sum;
    double least = INFINITY;
    for (int64_t tiles = best->tile_step; tiles <= MOST_TILES; tiles += best->tile_step) {
        Winograd plan = *best;
        plan.task_tiles = smaller(tiles, plan.tile_count);
        plan.part_outputs = INT64_MAX;
        for (int64_t parts = 1; plan.part_outputs > plan.block_outputs; parts *= 2) {
            plan.part_outputs = smaller(sums, round_up(divide_up(sums, parts), plan.block_outputs));
            plan.part_count = divide_up(sums, plan.part_outputs);
            double cycles = fit_inputs(&plan, room) ? estimate(&plan, threads) : INFINITY;
            if (cycles < least) {
                least = cycles;
                *best = plan;
            }
        }
    }
    return least;
}

// The direct method skips far taps where they lie in the padding.
static double useful_taps(const Position *axis) {
    double outside = fmin(1, (double)smaller(axis->padding, axis->dilation) / (double)axis->extent);
    return axis->dilation < FAR_DILATION ? 3 : 3 - 2 * outside;
}

bool try_winograd(Product *product) {
    if (!cpu_suits_winograd(product->words) ||
        product->launch->scratch_bytes == product->scratch.total) {
        return false;
    }
    Winograd plan = {.product = product,
                     .block_outputs = product->launch->kernels->winograd_columns,
                     .tile_step = product->launch->kernels->winograd_tile_step,
                     .tiles_down = divide_up(product->y->extent, TILE_SIDE * product->y->dilation),
                     .tiles_across =
                         divide_up(product->x->extent, TILE_SIDE * product->x->dilation)};
    int64_t images = product->y->dilation * product->x->dilation;
    for (int i = 0; i < product->position_count - 2; i++) {
        images *= product->positions[i].extent;
    }
    plan.tile_count = images * plan.tiles_down * plan.tiles_across;

    // The choice of method must not depend on the threads, since the results would.
    double cycles = choose_blocking(&plan, 1);

    double panels = (double)divide_up(product->end_output - product->first_sum, CPU_PANEL);
    double taps = useful_taps(product->y) * useful_taps(product->x);
    double direct = count_positions(product) * taps * panels * (double)product->inputs;
    if (cycles >= direct * POINTS_COST / (POINTS_SIDE * POINTS_SIDE)) {
        return false;
    }
    product->y->spacing = product->y->dilation;
    product->x->spacing = product->x->dilation;
    int threads = pool_threads_for(product->launch->pool, cycles);
    if (threads > 1) {
        choose_blocking(&plan, threads);
    }
    pool_run(product->launch->pool, threads, task_count(&plan), run_tasks, &plan);
    return true;
}
