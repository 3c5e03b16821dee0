// Matmuls by weights that are quantised in blocks, straight from their codes.
//
// Each thread prepares the rows of its tile once, and then takes whole sums, one panel after
// another. So it reads its weights in the order in which they lie.
#include "runtime/cpu/product/product.h"

#include <assert.h>

static_assert(sizeof(RoundedGroup) == CPU_ROUNDED_GROUP_BYTES &&
                  sizeof(FloatGroup) == CPU_FLOAT_GROUP_BYTES,
              "the groups fit their scratch");

enum {
    TASKS_PER_THREAD = 8,
    MOST_TASK_BYTES = 128 * 1024,
    BYTES_PER_CYCLE = 4,
    MULTIPLIES_PER_CYCLE = 32
};

Codes codes_at(const Product *product, int64_t output) {
    const HostLaunch *launch = product->launch;
    const CpuCodes *words = product->words->codes;
    Codes codes = {.words = launch_operand(launch, product->words->header->weights),
                   .scales = launch_operand(launch, words->scales),
                   .zeros = words->zeros == CPU_NONE ? NULL : launch_operand(launch, words->zeros),
                   .has_half_scales = words->scale_type == THIMBLE_FLOAT16,
                   .has_byte_zeros = words->zero_type == THIMBLE_UINT8,
                   .zero = (float)words->zero,
                   .bits = (int)words->bits,
                   .block = words->block,
                   .blocks = words->block_count};
    return codes_from(&codes, output);
}

// The groups of one row are as many apart as the box has rows.
static void prepare_rows(const Product *product, const Workspace *space, const Box *tile) {
    const Kernels *kernels = product->launch->kernels;
    const CpuCodes *codes = product->words->codes;
    int count = product->position_count;
    int64_t group = codes->rounds_input ? CPU_ROUNDED_GROUP : CPU_FLOAT_GROUP;
    size_t group_bytes = codes->rounds_input ? sizeof(RoundedGroup) : sizeof(FloatGroup);
    Box box = *tile;
    box.width = 1;
    for (int row = 0; row < tile->width; row++, box.corner[count - 1]++) {
        for (int64_t first = 0; first < product->inputs; first += box.channels) {
            box.corner[count] = first;
            box.channels = (int)smaller(patch_floats(product), product->inputs - first);
            void *groups =
                element_at(space->groups, first / group * tile->width + row, group_bytes);
            (codes->rounds_input ? kernels->prepare_rounded : kernels->prepare_floats)(
                locate_input(product, space, &box).data, box.channels, (int)codes->bits, groups,
                tile->width);
        }
    }
}

static void run_tasks(const void *job, Tasks *tasks) {
    const Product *product = job;
    const Kernels *kernels = product->launch->kernels;
    bool is_rounded = product->words->codes->rounds_input;
    Extent largest = {(int)product->x->tile, (int)product->part_outputs};
    Workspace space = create_workspace(product, tasks->thread, largest);
    CodeBlock block = {.groups = space.groups,
                       .group_count = (int)divide_up(
                           product->inputs, is_rounded ? CPU_ROUNDED_GROUP : CPU_FLOAT_GROUP)};
    int64_t prepared = -1;
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        int64_t group = 0;
        Box box = locate_box(product, task, &group);
        if (task / product->part_count != prepared) {
            prepared = task / product->part_count;
            prepare_rows(product, &space, &box);
        }
        Destination to = locate_destination(product, &space, &box, group);
        block.weights = codes_at(product, box.corner[product->position_count]);
        block.output = output_box(product, &box, &to);
        (is_rounded ? kernels->multiply_rounded : kernels->multiply_codes)(&block);
        run_epilogue(product, &space, box, group, to.sums);
    }
}

static void choose_tasks(Product *product) {
    const CpuCodes *codes = product->words->codes;
    size_t room = product->launch->scratch_bytes - product->scratch.total + product->scratch.groups;
    int64_t most_rows = smaller((int64_t)(room / cpu_prepared_row_bytes(codes)),
                                codes->rounds_input ? CPU_MOST_ROUNDED_ROWS : CPU_MOST_FLOAT_ROWS);
    product->x->tile = even_part(product->x->extent, most_rows, 1);

    int64_t outputs = product->end_output - product->first_sum;
    int64_t output_bytes = divide_up(product->inputs * codes->bits, 8);
    double multiplies = count_positions(product) * (double)outputs * (double)product->inputs;
    double cycles =
        (double)(outputs * output_bytes) / BYTES_PER_CYCLE + multiplies / MULTIPLIES_PER_CYCLE;
    product->threads = pool_threads_for(product->launch->pool, cycles);

    int64_t limit = smaller(divide_up(outputs, (int64_t)product->threads * TASKS_PER_THREAD),
                            MOST_TASK_BYTES / output_bytes);
    if (!product->words->header->sums_in_output) {
        int64_t floats = (int64_t)(product->scratch.sum_tile / sizeof(float));
        limit = smaller(limit, floats / product->x->tile);
    }
    product->part_outputs = larger(limit / CPU_PANEL, 1) * CPU_PANEL;
}

bool try_codes(Product *product) {
    const CpuCodes *codes = product->words->codes;
    if (!codes || (!codes->rounds_input && product->x->extent > CPU_MOST_FLOAT_ROWS)) {
        return false;
    }
    choose_tasks(product);
    pool_run(product->launch->pool, product->threads, count_tasks(product), run_tasks, product);
    return true;
}
