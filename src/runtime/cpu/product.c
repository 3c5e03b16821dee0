// Running a product's tasks.
#include "runtime/cpu/product.h"

#include <math.h>

// One task, and the chunk of its sum that is being added.
typedef struct Task {
    const Product *product;
    const Workspace *space;
    Box box; // of the output; its channel is counted within the group
    int64_t group;
    Image sums;
    const float *residual;

    int64_t taps[CPU_MAX_AXES]; // the chunk's first on each axis
    int64_t first_input;
    int inputs;
    bool is_first;
    bool is_last;
} Task;

static Workspace create_workspace(const Product *product, int thread) {
    const CpuProductScratch *sizes = &product->scratch;
    char *row_tables = launch_scratch(product->launch, thread);
    char *operand_strips = row_tables + sizes->row_tables;
    char *epilogue_strips = operand_strips + sizes->operand_strips;
    char *weight_block = epilogue_strips + sizes->epilogue_strips;
    char *sum_tile = weight_block + sizes->weight_block;
    Workspace space = {.left_rows = (ptrdiff_t *)row_tables,
                       .sum_rows = (ptrdiff_t *)row_tables + MAX_TILE_POSITIONS,
                       .operand_strips = operand_strips,
                       .weight_block = (float *)weight_block,
                       .sum_tile = (float *)sum_tile,
                       .patch = (float *)(sum_tile + sizes->sum_tile)};
    if (sizes->epilogue_strips > 0) {
        Domain domain = {.axis_count = product->position_count + 1};
        domain.extents[product->position_count - 1] = product->x->tile;
        domain.extents[product->position_count] = smaller(product->part_outputs, WIDEST_BLOCK);
        space.epilogue = machine_create(product->launch, &product->words->epilogue, &domain,
                                        epilogue_strips, sizes->epilogue_strips);
    }
    return space;
}

static void locate_task(Task *task, int64_t number) {
    const Product *product = task->product;
    int count = product->position_count;
    bool is_outer = product->parts_are_outer;
    int64_t part = is_outer ? number / product->tile_count : number % product->part_count;
    int64_t tile = is_outer ? number % product->tile_count : number / product->part_count;
    task->group = tile % product->groups;
    tile /= product->groups;

    Box *box = &task->box;
    for (int i = count - 1; i >= 0; i--) {
        const Position *axis = &product->positions[i];
        int64_t tiles = divide_up(axis->extent, axis->tile);
        box->corner[i] = axis->begin + tile % tiles * axis->tile;
        tile /= tiles;
    }
    const Position *y = product->y;
    const Position *x = product->x;
    box->corner[count] = product->first_sum + part * product->part_outputs;
    box->height = (int)smaller(y->tile, y->begin + y->extent - box->corner[count - 2]);
    box->width = (int)smaller(x->tile, x->begin + x->extent - box->corner[count - 1]);
    box->channels = (int)smaller(product->part_outputs, product->end_output - box->corner[count]);
}

static void fill_row_table(ptrdiff_t *table, const Box *box, ptrdiff_t y_step, ptrdiff_t x_step) {
    for (int y = 0; y < box->height; y++) {
        for (int x = 0; x < box->width; x++) {
            *table++ = y * y_step + x * x_step;
        }
    }
}

static void locate_sums(Task *task) {
    const Product *product = task->product;
    const Launch *launch = product->launch;
    const CpuProductHeader *header = product->words->header;
    int count = product->position_count;
    if (header->sums_in_output) {
        const CpuFormula *epilogue = &product->words->epilogue;
        const CpuAccess *access = &epilogue->accesses[epilogue->outputs[0].access];
        int64_t offset = access_offset(launch, access, task->box.corner, count + 1) +
                         task->group * product->outputs;
        task->sums = (Image){(float *)launch_operand(launch, access->operand) + offset,
                             launch_size(launch, access->strides[count - 2]),
                             launch_size(launch, access->strides[count - 1])};
        if (header->residual != CPU_NONE) {
            task->residual = (const float *)launch_operand(launch, header->residual) + offset;
        }
    } else {
        ptrdiff_t x_step = task->box.channels;
        task->sums = (Image){task->space->sum_tile, task->box.width * x_step, x_step};
    }
    fill_row_table(task->space->sum_rows, &task->box, task->sums.y_step, task->sums.x_step);
}

// Sets the block's taps and its left side to the task's current chunk.
static void prepare_left(const Task *task, Block *block) {
    const Product *product = task->product;
    const Position *y = product->y;
    const Position *x = product->x;
    int count = product->position_count;
    block->tap_rows = (int)smaller(y->chunk_taps, y->taps - task->taps[count - 2]);
    block->tap_columns = (int)smaller(x->chunk_taps, x->taps - task->taps[count - 1]);
    block->length = task->inputs;

    Box box = task->box;
    for (int i = 0; i < count; i++) {
        const Position *axis = &product->positions[i];
        box.corner[i] =
            box.corner[i] * axis->stride + task->taps[i] * axis->dilation - axis->padding;
    }
    box.height = (int)input_span(y, box.height, block->tap_rows);
    box.width = (int)input_span(x, box.width, block->tap_columns);
    if (product->layout != CPU_WEIGHTS_DEPTHWISE) {
        box.corner[count] = task->group * product->inputs + task->first_input;
        box.channels = task->inputs;
    }
    Image image = {task->space->patch, (ptrdiff_t)box.width * box.channels, box.channels};
    if (box.channels > 0 && !find_input(product, &box, &image)) {
        gather_input(product, task->space, &box, image);
    }

    fill_row_table(task->space->left_rows, &task->box, y->stride * image.y_step,
                   x->stride * image.x_step);
    block->left = image.data;
    block->left_tap_row_step = y->dilation * image.y_step;
    block->left_tap_column_step = x->dilation * image.x_step;
    // Neighbouring taps that are contiguous on both sides make one longer run.
    if (product->layout == CPU_WEIGHTS_PANELS && task->inputs == product->inputs &&
        block->left_tap_column_step == product->inputs) {
        block->length *= block->tap_columns;
        block->tap_columns = 1;
    }
}

// Where the chunk's weights for an output of the group start, in elements.
static ptrdiff_t weight_offset(const Task *task, int64_t output, int64_t first_input) {
    const Product *product = task->product;
    int64_t tap = 0;
    for (int i = 0; i < product->position_count; i++) {
        tap = tap * product->positions[i].taps + task->taps[i];
    }
    int64_t depth = product->taps * product->inputs;
    int64_t row = tap * product->inputs + first_input;
    if (product->layout == CPU_WEIGHTS_ROWS) {
        return (task->group * product->outputs + output) * depth + row;
    }
    int64_t panel = task->group * divide_up(product->outputs, CPU_PANEL) + output / CPU_PANEL;
    return (panel * depth + row) * CPU_PANEL + output % CPU_PANEL;
}

static const void *weight_address(const Task *task, int64_t output, int64_t first_input) {
    const Product *product = task->product;
    const CpuProductHeader *header = product->words->header;
    size_t bytes = header->weight_type == THIMBLE_FLOAT16 ? sizeof(uint16_t) : sizeof(float);
    // As integers, because a guess at the next weights may be past their end.
    uintptr_t weights = (uintptr_t)launch_operand(product->launch, header->weights);
    return (const void *)(weights + weight_offset(task, output, first_input) * bytes);
}

// The weights that this thread will probably want after those that end at `end_output`.
static const void *upcoming_weights(const Task *task, int64_t end_output) {
    const Product *product = task->product;
    int64_t first_output = task->box.corner[product->position_count];
    if (end_output < first_output + task->box.channels) {
        return weight_address(task, end_output, task->first_input);
    }
    if (task->first_input + task->inputs < product->inputs) {
        return weight_address(task, first_output, task->first_input + task->inputs);
    }
    return end_output < product->end_output ? weight_address(task, end_output, 0) : NULL;
}

// `box` has the block's outputs.
static void prepare_right(const Task *task, const Box *box, Block *block) {
    const Product *product = task->product;
    if (product->layout == CPU_WEIGHTS_FORMULA) {
        if (task->inputs > 0) {
            gather_weights(product, task->space, box, task->first_input, task->inputs);
        }
        block->right = task->space->weight_block;
        block->panel_step = (ptrdiff_t)task->inputs * CPU_PANEL;
        return;
    }
    int64_t output = box->corner[product->position_count];
    ptrdiff_t row_length = product->layout == CPU_WEIGHTS_ROWS ? 1 : CPU_PANEL;
    block->right = weight_address(task, output, task->first_input);
    block->right_is_half = product->words->header->weight_type == THIMBLE_FLOAT16;
    block->right_tap_column_step = product->inputs * row_length;
    block->right_tap_row_step = product->x->taps * block->right_tap_column_step;
    block->panel_step = product->taps * block->right_tap_column_step;
    block->upcoming = upcoming_weights(task, output + box->channels);
}

static void run_epilogue(const Task *task, Box box, float *sums) {
    const Product *product = task->product;
    int count = product->position_count;
    int64_t dropped = larger(product->first_output - box.corner[count], 0);
    if (dropped >= box.channels) {
        return;
    }
    box.corner[count] += task->group * product->outputs + dropped;
    Extent extent = {box.width, box.channels - (int)dropped};
    for (int y = 0; y < box.height; y++) {
        View accumulator = {sums + y * task->sums.y_step + dropped, task->sums.x_step, 1};
        machine_run_block(task->space->epilogue, box.corner, extent, &accumulator, NULL);
        box.corner[count - 2]++;
    }
}

// `column` is the block's first output, counted within the task.
static void prepare_sums(const Task *task, int column, Block *block) {
    const Product *product = task->product;
    const CpuProductHeader *header = product->words->header;
    block->sums = task->sums.data + column;
    block->continues = !task->is_first;
    if (!task->is_last) {
        return;
    }
    if (header->bias != CPU_NONE) {
        int64_t output = task->box.corner[product->position_count] + column;
        const float *bias = launch_operand(product->launch, header->bias);
        block->bias = bias + task->group * product->outputs + output;
    }
    block->residual = task->residual ? task->residual + column : NULL;
    block->low = (float)product->launch->sizes[header->low].real;
    block->high = (float)product->launch->sizes[header->high].real;
}

static void multiply(const Product *product, const Block *block) {
    const Kernels *kernels = product->launch->kernels;
    if (product->layout == CPU_WEIGHTS_DEPTHWISE) {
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
    Block block = {.rows = task->box.height * task->box.width,
                   .left_rows = task->space->left_rows,
                   .sum_rows = task->space->sum_rows,
                   .low = -INFINITY,
                   .high = INFINITY};
    prepare_left(task, &block);

    int step = task->box.channels;
    if (product->layout != CPU_WEIGHTS_DEPTHWISE) {
        step = (int)even_part(step, WIDEST_BLOCK, CPU_PANEL);
    }
    for (int column = 0; column < task->box.channels; column += step) {
        Box box = task->box;
        box.corner[count] += column;
        box.channels = (int)smaller(step, task->box.channels - column);
        block.columns = box.channels;
        prepare_right(task, &box, &block);
        prepare_sums(task, column, &block);
        multiply(product, &block);
        if (task->is_last && task->space->epilogue) {
            run_epilogue(task, box, block.sums);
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

static void run_task(const Product *product, const Workspace *space, int64_t number) {
    Task task = {.product = product, .space = space, .is_first = true};
    locate_task(&task, number);
    locate_sums(&task);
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
    Workspace space = create_workspace(product, tasks->thread);
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        run_task(product, &space, task);
    }
}

static const CpuAccess *find_plain_input(const Product *product) {
    const CpuProduct *words = product->words;
    const CpuAccess *access =
        words->header->piece_count == 1 ? cpu_plain_read(&words->pieces[0].formula) : NULL;
    if (!access) {
        return NULL;
    }
    bool has_one_channel = launch_size(product->launch, words->pieces[0].channels->extent) == 1;
    int64_t channel_step = launch_size(product->launch, access->strides[product->position_count]);
    return has_one_channel || channel_step == 1 ? access : NULL;
}

// Returns false if there is nothing to compute.
static bool resolve_sizes(Product *product) {
    const Launch *launch = product->launch;
    const CpuProductHeader *header = product->words->header;
    bool has_outputs = true;
    product->taps = 1;
    for (int i = 0; i < product->position_count; i++) {
        const CpuPositionAxis *axis = &product->words->positions[i];
        product->positions[i] = (Position){.begin = launch_size(launch, axis->range.begin),
                                           .extent = launch_size(launch, axis->range.extent),
                                           .input_extent = launch_size(launch, axis->input_extent),
                                           .padding = launch_size(launch, axis->padding),
                                           .taps = axis->taps,
                                           .stride = axis->stride,
                                           .dilation = axis->dilation,
                                           .tile = 1,
                                           .chunk_taps = 1};
        product->taps *= axis->taps;
        has_outputs &= product->positions[i].extent > 0;
    }
    product->inputs = launch_size(launch, header->inputs);
    product->outputs = launch_size(launch, header->outputs);
    product->first_output = launch_size(launch, header->channels.begin);
    product->end_output = product->first_output + launch_size(launch, header->channels.extent);
    product->first_sum = product->first_output / CPU_PANEL * CPU_PANEL;
    return has_outputs && product->first_output < product->end_output;
}

void run_product(const Launch *launch, const CpuProduct *words) {
    Product product = {.launch = launch,
                       .words = words,
                       .scratch = cpu_product_scratch(words),
                       .layout = words->header->weight_layout,
                       .position_count = (int)words->header->position_count,
                       .groups = words->header->groups};
    product.y = &product.positions[product.position_count - 2];
    product.x = &product.positions[product.position_count - 1];
    if (!resolve_sizes(&product)) {
        return;
    }
    product.plain_input = find_plain_input(&product);
    choose_tiling(&product);
    pool_run(launch->pool, product.threads, product.tile_count * product.part_count, run_tasks,
             &product);
}
