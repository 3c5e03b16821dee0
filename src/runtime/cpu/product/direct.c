// Products by the direct method.
//
// A task is a tile of the last two position axes and a part of the output channels. Its sum goes in
// chunks of taps and input channels.
#include "runtime/cpu/product/product.h"

enum {
    WEIGHTS_IN_CACHE = 32 * 1024
};

// One task, and the chunk of its sum that is being added.
typedef struct Task {
    const Product *product;
    const Workspace *space;
    Box box; // of the output; its channel is counted within the group
    int64_t group;
    Destination to;

    int64_t taps[CPU_MAX_AXES]; // the chunk's first on each axis
    int64_t first_input;
    int inputs;
    bool is_first;
    bool is_last;
    bool has_warm_weights;
} Task;

static void fill_runs(const Task *task, Image image, Extent taps, ProductBlock *block) {
    const Product *product = task->product;
    ptrdiff_t left_step = product->x->dilation * image.x_step;
    ptrdiff_t right_step = product->inputs * (product->layout == CPU_WEIGHTS_ROWS ? 1 : CPU_PANEL);
    block->length = task->inputs;
    // Neighbouring taps that are contiguous on both sides make one longer run. That keeps the order
    // of a sum, unless it would shift the lanes of a dot product.
    bool may_join = product->layout == CPU_WEIGHTS_PANELS || product->layout == CPU_WEIGHTS_QUADS ||
                    (product->layout == CPU_WEIGHTS_ROWS && product->inputs % CPU_PANEL == 0);
    if (may_join && taps.columns > 0 && task->inputs == product->inputs &&
        left_step == product->inputs) {
        block->length *= taps.columns;
        taps.columns = 1;
    }
    Run *run = task->space->tables->runs;
    block->runs = run;
    for (int y = 0; y < taps.rows; y++) {
        for (int x = 0; x < taps.columns; x++) {
            *run++ = (Run){y * product->y->dilation * image.y_step + x * left_step,
                           (y * product->x->taps + x) * right_step};
        }
    }
    block->runs_end = run;
}

// Sets the block's taps and its left side to the task's current chunk. One that lies wholly in the
// padding gets no taps, except in a product of bytes, whose correction counts every weight.
static void prepare_left(const Task *task, ProductBlock *block) {
    const Product *product = task->product;
    const Position *y = product->y;
    const Position *x = product->x;
    int count = product->position_count;
    Extent taps = {(int)smaller(y->chunk_taps, y->taps - task->taps[count - 2]),
                   (int)smaller(x->chunk_taps, x->taps - task->taps[count - 1])};

    Box box = task->box;
    move_to_input(product, &box);
    for (int i = 0; i < count; i++) {
        box.corner[i] += task->taps[i] * product->positions[i].dilation;
    }
    box.height = (int)input_span(y, box.height, taps.rows);
    box.width = (int)input_span(x, box.width, taps.columns);
    if (product->layout != CPU_WEIGHTS_DEPTHWISE) {
        int64_t first = task->first_input * product->channels_in_input;
        box.corner[count] = task->group * product->input_channels + first;
        box.channels = (int)smaller(task->inputs * product->channels_in_input,
                                    product->input_channels - first);
    }
    Image image = {task->space->patch};
    if (task->inputs == 0 || (!product->words->bytes && is_all_padding(product, &box))) {
        taps = (Extent){0, 0};
    } else {
        image = locate_input(product, task->space, &box);
    }

    fill_row_table(task->space->tables->left_rows, &task->box, y->stride * image.y_step,
                   x->stride * image.x_step);
    block->left = image.data;
    fill_runs(task, image, taps, block);
}

// The weights of the chunk's first tap.
static const void *chunk_weights(const Task *task, int64_t output, int64_t input) {
    const Product *product = task->product;
    int64_t tap = 0;
    for (int i = 0; i < product->position_count; i++) {
        tap = tap * product->positions[i].taps + task->taps[i];
    }
    return weight_address(product, task->group, output, tap, input);
}

// The weights that this thread will probably want after those that end at `end_output`.
static const void *upcoming_weights(const Task *task, int64_t end_output) {
    const Product *product = task->product;
    int64_t first_output = task->box.corner[product->position_count];
    if (end_output < first_output + task->box.channels) {
        return chunk_weights(task, end_output, task->first_input);
    }
    if (task->first_input + task->inputs < product->inputs) {
        return chunk_weights(task, first_output, task->first_input + task->inputs);
    }
    return end_output < product->end_output ? chunk_weights(task, end_output, 0) : NULL;
}

// `box` has the block's outputs.
static void prepare_right(const Task *task, const Box *box, ProductBlock *block) {
    const Product *product = task->product;
    if (product->layout == CPU_WEIGHTS_FORMULA) {
        if (task->inputs > 0) {
            gather_weights(product, task->space, box, task->first_input, task->inputs);
        }
        block->right = task->space->weight_block;
        block->right_type = THIMBLE_FLOAT32;
        block->panel_step = (ptrdiff_t)task->inputs * CPU_PANEL;
        return;
    }
    int64_t output = box->corner[product->position_count];
    if (product->layout == CPU_WEIGHTS_CODES) {
        Codes codes = codes_at(product, output);
        int inputs = (int)round_up(task->inputs, CPU_FLOAT_GROUP);
        product->launch->kernels->unpack_codes(&codes, task->first_input, inputs, box->channels,
                                               task->space->weight_block);
        block->right = task->space->weight_block;
        block->right_type = THIMBLE_FLOAT32;
        block->panel_step = (ptrdiff_t)inputs * CPU_PANEL;
        return;
    }
    ptrdiff_t row_length = product->layout == CPU_WEIGHTS_ROWS ? 1 : CPU_PANEL;
    block->right = chunk_weights(task, output, task->first_input);
    block->right_type = product->words->header->weight_type;
    block->widened = product->scratch.weight_block > 0 ? task->space->weight_block : NULL;
    block->panel_step = product->taps * product->inputs * row_length;
    block->upcoming =
        task->has_warm_weights ? NULL : upcoming_weights(task, output + box->channels);
}

static void multiply(const Task *task, int column, const ProductBlock *block) {
    const Product *product = task->product;
    const Kernels *kernels = product->launch->kernels;
    if (product->layout == CPU_WEIGHTS_QUADS) {
        ByteBlock bytes =
            describe_byte_block(product, task->space, &task->box, task->group, &task->to, column);
        bytes.is_last = task->is_last;
        kernels->multiply_quads(block, &bytes);
    } else if (product->layout == CPU_WEIGHTS_DEPTHWISE) {
        kernels->multiply_depthwise(block);
    } else if (product->layout == CPU_WEIGHTS_ROWS) {
        kernels->multiply_rows(block);
    } else {
        kernels->multiply_panels(block);
    }
}

static void add_chunk(const Task *task) {
    const Product *product = task->product;
    int count = product->position_count;
    ProductBlock block = {.rows = task->box.height * task->box.width,
                          .left_rows = task->space->tables->left_rows,
                          .sum_rows = task->space->tables->sum_rows,
                          .continues = !task->is_first};
    prepare_left(task, &block);
    if (block.runs == block.runs_end && !task->is_first && !task->is_last) {
        return;
    }
    const Shortcut *shortcut = block.runs < block.runs_end ? product->shortcut : NULL;
    PackedRows packed;
    if (shortcut) {
        place_packed_rows(product, task->space, &packed);
        shortcut->pack(&block, &packed);
    }

    int step = task->box.channels;
    if (product->layout != CPU_WEIGHTS_DEPTHWISE) {
        step = (int)even_part(step, WIDEST_BLOCK, shortcut ? WIDEST_BLOCK / 2 : CPU_PANEL);
    }
    for (int column = 0; column < task->box.channels; column += step) {
        Box box = task->box;
        box.corner[count] += column;
        box.channels = (int)smaller(step, task->box.channels - column);
        block.columns = box.channels;
        prepare_right(task, &box, &block);
        prepare_sums(product, &task->to, column, task->is_last, &block);
        if (shortcut) {
            shortcut->multiply(&block, &packed);
        } else {
            multiply(task, column, &block);
        }
        if (task->is_last) {
            Image sums = task->to.sums;
            sums.data = block.sums;
            run_epilogue(product, task->space, box, task->group, sums);
        }
    }
}

// Returns false after the last chunk of taps.
static bool advance_taps(const Product *product, int64_t *taps) {
    for (int i = product->position_count - 1; i >= 0; i--) {
        taps[i] += product->positions[i].chunk_taps;
        if (taps[i] < product->positions[i].taps) {
            return true;
        }
        taps[i] = 0;
    }
    return false;
}

static bool has_last_taps(const Task *task) {
    for (int i = 0; i < task->product->position_count; i++) {
        const Position *axis = &task->product->positions[i];
        if (task->taps[i] + axis->chunk_taps < axis->taps) {
            return false;
        }
    }
    return true;
}

static void run_task(const Product *product, const Workspace *space, int64_t number,
                     bool has_warm_weights) {
    Task task = {
        .product = product, .space = space, .is_first = true, .has_warm_weights = has_warm_weights};
    task.box = locate_box(product, number, &task.group);
    task.to = locate_destination(product, space, &task.box, task.group);
    fill_row_table(space->tables->sum_rows, &task.box, task.to.sums.y_step, task.to.sums.x_step);
    do {
        task.first_input = 0;
        do { // once even for an empty sum, which still has to be stored
            int64_t remaining = product->inputs - task.first_input;
            task.inputs = (int)smaller(product->chunk_inputs, remaining);
            task.is_last = task.inputs == remaining && has_last_taps(&task);
            add_chunk(&task);
            task.is_first = false;
            task.first_input += task.inputs;
        } while (task.first_input < product->inputs);
    } while (advance_taps(product, task.taps));
}

static void run_tasks(const void *job, Tasks *tasks) {
    const Product *product = job;
    Extent block = {(int)product->x->tile, (int)smaller(product->part_outputs, WIDEST_BLOCK)};
    Workspace space = create_workspace(product, tasks->thread, block);
    bool weights_stay = !product->parts_are_outer &&
                        count_multiplies(product) <= WEIGHTS_IN_CACHE * count_positions(product);
    for (int64_t task = 0, done = 0; tasks_next(tasks, &task); done++) {
        bool has_read_all = done >= product->part_count * product->groups;
        run_task(product, &space, task,
                 product->has_warm_weights || (weights_stay && has_read_all));
    }
}

void run_direct(Product *product) {
    choose_tiling(product);
    pool_run(product->launch->pool, product->threads, product->tile_count * product->part_count,
             run_tasks, product);
}
