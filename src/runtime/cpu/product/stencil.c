// Depthwise convolutions of a plain tensor. They do so little arithmetic for each element that
// copying patches would double their time.
#include "runtime/cpu/product/product.h"

#include <math.h>

enum {
    TASK_FLOATS = 32 * 1024, // of output, so that an epilogue finds it in the cache
    ROW_FLOATS = 4 * 1024,   // so that three rows of input stay in the first-level cache
    MOST_CHANNELS = 1024,    // of a task
    FEWEST_COLUMNS = 32,
    TASKS_PER_THREAD = 4,
    FEWEST_SHARED_POSITIONS = 32, // for each thread
    FLOATS_PER_CYCLE = 2
};

static StencilAxis stencil_axis(const Position *axis, int64_t first_output) {
    int64_t corner = first_output * axis->stride - axis->padding;
    return (StencilAxis){axis->stride, axis->dilation, -corner, axis->input_extent - corner,
                         axis->taps};
}

static void run_task(const Product *product, const Workspace *space, int64_t number) {
    int count = product->position_count;
    int64_t group = 0;
    Box box = locate_box(product, number, &group);
    Destination to = locate_destination(product, space, &box, 0);

    int64_t origin[CPU_MAX_AXES] = {0};
    for (int axis = 0; axis < count - 2; axis++) {
        origin[axis] = box.corner[axis];
    }
    origin[count] = box.corner[count];
    Stencil stencil = {.input = image_at(product, product->plain_input, origin),
                       .y = stencil_axis(product->y, box.corner[count - 2]),
                       .x = stencil_axis(product->x, box.corner[count - 1]),
                       .weights = weight_address(product, 0, box.corner[count], 0, 0),
                       .weight_type = product->words->header->weight_type,
                       .output = output_box(product, &box, &to)};
    product->launch->kernels->depthwise_stencil(&stencil);
    run_epilogue(product, space, box, 0, to.sums);
}

static void run_tasks(const void *job, Tasks *tasks) {
    const Product *product = job;
    Extent block = {(int)product->x->tile, (int)product->part_outputs};
    Workspace space = create_workspace(product, tasks->thread, block);
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        run_task(product, &space, task);
    }
}

// ---- From bytes to bytes ----

static bool suits_byte_stencil(const Product *product) {
    const CpuProductHeader *header = product->words->header;
    const CpuAccess *input = header->piece_count == 1 ? byte_read(product, 0) : NULL;
    float factor = 1;
    return input && input->element_type == THIMBLE_UINT8 && header->weight_type == THIMBLE_INT8 &&
           byte_store(product, &factor) && factor > 0 && isfinite(factor) &&
           product->first_sum == product->first_output && product->y->dilation == 1 &&
           product->x->dilation == 1 && product->x->stride <= 2 && product->y->taps == 3 &&
           product->x->taps == 3;
}

static ByteImage byte_image(const Product *product, const CpuAccess *access,
                            const int64_t *corner) {
    const HostLaunch *launch = product->launch;
    int count = product->position_count;
    uint8_t *elements = launch_operand(launch, access->operand);
    return (ByteImage){elements + access_offset(launch, access, corner, count + 1),
                       launch_size(launch, access->strides[count - 2]),
                       launch_size(launch, access->strides[count - 1]), access->zero};
}

static void run_byte_task(const Product *product, int64_t number) {
    const CpuProductHeader *header = product->words->header;
    int count = product->position_count;
    int64_t group = 0;
    Box box = locate_box(product, number, &group);
    Box origin = box;
    origin.corner[count - 2] = 0;
    origin.corner[count - 1] = 0;
    float factor = 1;
    const CpuAccess *output = byte_store(product, &factor);
    float least = (float)((output->element_type == THIMBLE_INT8 ? INT8_MIN : 0) - output->zero);
    ByteStencil stencil = {.input = byte_image(product, byte_read(product, 0), origin.corner),
                           .y = stencil_axis(product->y, box.corner[count - 2]),
                           .x = stencil_axis(product->x, box.corner[count - 1]),
                           .weights = weight_address(product, 0, box.corner[count], 0, 0),
                           .output = byte_image(product, output, box.corner),
                           .height = box.height,
                           .width = box.width,
                           .channels = box.channels,
                           .scale = from_channel(product, header->scale, box.corner[count]),
                           .bias = from_channel(product, header->bias, box.corner[count]),
                           .factor = factor,
                           .low = fminf(fmaxf(product->low * factor, least), least + UINT8_MAX),
                           .high = fminf(fmaxf(product->high * factor, least), least + UINT8_MAX)};
    product->launch->kernels->depthwise_bytes_3x3(&stencil);
}

static void run_byte_tasks(const void *job, Tasks *tasks) {
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        run_byte_task(job, task);
    }
}

// ---- Choosing ----

static bool is_stencil(const Product *product) {
    for (int i = 0; i < product->position_count - 2; i++) {
        const Position *axis = &product->positions[i];
        if (axis->taps != 1 || axis->stride != 1 || axis->padding != 0 ||
            axis->input_extent < axis->begin + axis->extent) {
            return false;
        }
    }
    return product->layout == CPU_WEIGHTS_DEPTHWISE;
}

bool try_stencil(Product *product) {
    bool has_floats = product->plain_input && product->words->header->sums_in_output;
    if (!is_stencil(product) || !(has_floats || suits_byte_stencil(product))) {
        return false;
    }
    Position *y = product->y;
    Position *x = product->x;
    int64_t channels = product->end_output - product->first_sum;
    product->part_outputs = even_part(channels, MOST_CHANNELS, CPU_PANEL);
    int64_t columns = larger(ROW_FLOATS / product->part_outputs / x->stride, FEWEST_COLUMNS);
    x->tile = even_part(x->extent, columns, 1);
    int64_t rows = larger(TASK_FLOATS / (x->tile * product->part_outputs), 2);

    double floats = count_positions(product) * (double)channels;
    product->threads = pool_threads_for(product->launch->pool, floats / FLOATS_PER_CYCLE);
    if (product->threads > 1 &&
        count_positions(product) < (double)product->threads * FEWEST_SHARED_POSITIONS) {
        product->parts_are_outer = true;
        product->part_outputs = smaller(product->part_outputs,
                                        round_up(divide_up(channels, product->threads), CPU_PANEL));
    } else if (product->threads > 1) {
        rows = smaller(rows, divide_up(y->extent, (int64_t)product->threads * TASKS_PER_THREAD));
    }
    y->tile = even_part(y->extent, rows, 1);
    pool_run(product->launch->pool, product->threads, count_tasks(product),
             has_floats ? run_tasks : run_byte_tasks, product);
    return true;
}
