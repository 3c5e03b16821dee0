// Matmuls that take whole sums, one panel after another, and so read their weights in the order in
// which they lie. That is for a row or two, which wait for memory, and for any number of rows that
// are rounded to meet codes.
//
// Each thread prepares the rows of its tile for itself, since that is quicker than sharing them.
#include "runtime/cpu/product/product.h"

#include "base/element.h"

#include <assert.h>

static_assert(sizeof(RoundedGroup) == CPU_ROUNDED_GROUP_BYTES &&
                  sizeof(FloatGroup) == CPU_FLOAT_GROUP_BYTES,
              "the groups fit their scratch");

enum {
    TASKS_PER_THREAD = 4,
    MOST_TASK_BYTES = 128 * 1024,
    BYTES_PER_CYCLE = 4,
    MULTIPLIES_PER_CYCLE = 32
};

typedef struct GemvJob {
    const Product *products; // the first has the input, and the tasks
    int count;
    Norm norm; // its scale is NULL if there is none
} GemvJob;

// From this a helper starts the products again. Reading the caller's would take longer, and the
// caller would then wait to get each of those lines of its stack back.
typedef struct SharedJob {
    _Alignas(64) HostLaunch launch;
    const CpuProductHeader *headers[CPU_MOST_PROJECTED];
    size_t scratch_offset;
    int64_t tile;
    int64_t part_outputs;
    GemvJob job;
} SharedJob;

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

// Asking for all the lines at once saves waiting for each in turn.
static void fetch(const void *start, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += 64) {
        __builtin_prefetch(element_at(start, done, 1));
    }
}

// The kernels fetch only what lies further on.
static void fetch_first_weights(const Product *product, int64_t output) {
    if (product->words->codes) {
        Codes codes = codes_at(product, output);
        fetch(codes.scales, SCALES_AHEAD_BYTES);
        fetch(codes.words, WEIGHTS_AHEAD_BYTES);
    } else {
        fetch(weight_address(product, 0, output, 0, 0), WEIGHTS_AHEAD_BYTES);
    }
}

static Image read_rows(const GemvJob *job, const Workspace *space, const Box *box) {
    const Product *product = job->products;
    Image rows = locate_input(product, space, box);
    fetch(rows.data, box->channels * (int64_t)sizeof(float));
    if (!job->norm.scale) {
        return rows;
    }
    Image normal = {space->patch, .x_step = box->channels};
    for (int row = 0; row < box->width; row++) {
        product->launch->kernels->normalize(&job->norm, rows.data + row * rows.x_step,
                                            box->channels, normal.data + row * normal.x_step);
    }
    return normal;
}

// The groups of one row are as many apart as the tile has rows.
static void prepare_groups(const GemvJob *job, const Workspace *space, Box box) {
    const Product *product = job->products;
    const Kernels *kernels = product->launch->kernels;
    const CpuCodes *codes = product->words->codes;
    int count = product->position_count;
    int64_t group = codes->rounds_input ? CPU_ROUNDED_GROUP : CPU_FLOAT_GROUP;
    size_t group_bytes = codes->rounds_input ? sizeof(RoundedGroup) : sizeof(FloatGroup);
    int rows = box.width;
    box.width = 1;
    for (int row = 0; row < rows; row++, box.corner[count - 1]++) {
        for (int64_t first = 0; first < product->inputs; first += box.channels) {
            box.corner[count] = first;
            box.channels = (int)smaller(patch_floats(product), product->inputs - first);
            (codes->rounds_input ? kernels->prepare_rounded : kernels->prepare_floats)(
                read_rows(job, space, &box).data, box.channels, (int)codes->bits,
                element_at(space->groups, first / group * rows + row, group_bytes), rows);
        }
    }
}

static void prepare_rows(const GemvJob *job, const Workspace *space, Box box, GemvBlock *block) {
    const Product *product = job->products;
    if (product->words->codes) {
        prepare_groups(job, space, box);
        block->left = space->groups;
        return;
    }
    box.corner[product->position_count] = 0;
    box.channels = (int)product->inputs;
    Image rows = read_rows(job, space, &box);
    block->left = rows.data;
    block->left_step = rows.x_step;
}

static void multiply(const Product *product, const Workspace *space, const Box *box,
                     GemvBlock *block) {
    const Kernels *kernels = product->launch->kernels;
    const CpuCodes *codes = product->words->codes;
    int64_t output = box->corner[product->position_count];
    Destination to = locate_destination(product, space, box, 0);
    block->output = output_box(product, box, &to);
    if (codes) {
        block->codes = codes_at(product, output);
        (codes->rounds_input ? kernels->multiply_rounded : kernels->multiply_codes)(block);
    } else {
        block->panels = weight_address(product, 0, output, 0, 0);
        block->panel_type = product->words->header->weight_type;
        kernels->multiply_few_rows(block);
    }
    run_epilogue(product, space, *box, 0, to.sums);
}

static void run_tasks(const GemvJob *job, Tasks *tasks) {
    const Product *first = job->products;
    Workspace spaces[CPU_MOST_PROJECTED] = {0};
    GemvBlock block = {.depth = (int)first->inputs};
    int64_t tile = -1;
    for (int64_t task = 0, expected = -1; tasks_next(tasks, &task); expected = task + 1) {
        Box box = locate_box(first, task, &(int64_t){0});
        for (int i = 0; i < job->count && task != expected; i++) {
            fetch_first_weights(&first[i], box.corner[first->position_count]);
        }
        for (int i = 0; i < job->count && tile < 0; i++) {
            Extent largest = {(int)first->x->tile, (int)first->part_outputs};
            spaces[i] = create_workspace(&first[i], tasks->thread, largest);
        }
        if (task / first->part_count != tile) {
            tile = task / first->part_count;
            prepare_rows(job, spaces, box, &block);
        }
        for (int i = 0; i < job->count; i++) {
            multiply(&first[i], &spaces[i], &box, &block);
        }
    }
}

static void start_again(const SharedJob *shared, int index, CpuProduct *words, Product *product) {
    cpu_read_product(&(CpuWords){(const uint32_t *)shared->headers[index], SIZE_MAX}, words);
    start_product(product, &shared->launch, words);
}

static void take_part(const void *argument, Tasks *tasks) {
    SharedJob shared = *(const SharedJob *)argument;
    CpuProduct words[CPU_MOST_PROJECTED];
    Product products[CPU_MOST_PROJECTED];
    if (tasks->thread > 0) {
        start_again(&shared, 0, words, products);
        products->scratch_offset = shared.scratch_offset;
        products->x->tile = shared.tile;
        products->part_outputs = shared.part_outputs;
        count_tasks(products);
        for (int i = 1; i < shared.job.count; i++) {
            start_again(&shared, i, &words[i], &products[i]);
        }
        shared.job.products = products;
    }
    run_tasks(&shared.job, tasks);
}

static int64_t most_rows(const Product *product) {
    const CpuCodes *codes = product->words->codes;
    if (!codes) {
        return smaller(patch_floats(product) / product->inputs, CPU_MOST_FLOAT_ROWS);
    }
    size_t spare =
        product->launch->scratch_bytes - product->scratch_offset - product->scratch.total;
    return smaller((int64_t)((product->scratch.groups + spare) / cpu_prepared_row_bytes(codes)),
                   codes->rounds_input ? CPU_MOST_ROUNDED_ROWS : CPU_MOST_FLOAT_ROWS);
}

static void choose_tasks(Product *products, int count) {
    Product *product = products;
    const CpuCodes *codes = product->words->codes;
    product->x->tile = even_part(product->x->extent, most_rows(product), 1);

    int64_t outputs = product->end_output - product->first_sum;
    int64_t bits =
        codes ? codes->bits : 8 * (int64_t)type_size(product->words->header->weight_type);
    int64_t output_bytes = divide_up(count * product->inputs * bits, 8);
    double multiplies = count_positions(product) * (double)(count * product->inputs);
    double cycles = (double)output_bytes / BYTES_PER_CYCLE + multiplies / MULTIPLIES_PER_CYCLE;
    product->threads = pool_threads_for(product->launch->pool, cycles * (double)outputs);

    int64_t limit = smaller(divide_up(outputs, (int64_t)product->threads * TASKS_PER_THREAD),
                            MOST_TASK_BYTES / output_bytes);
    limit = round_up(larger(limit, 1), CPU_PANEL);
    for (int i = 0; i < count; i++) {
        if (!products[i].words->header->sums_in_output) {
            int64_t floats = (int64_t)(products[i].scratch.sum_tile / sizeof(float));
            limit = smaller(limit, floats / product->x->tile / CPU_PANEL * CPU_PANEL);
        }
    }
    product->part_outputs = limit;
}

static void run_gemv(Product *products, int count, Norm norm) {
    choose_tasks(products, count);
    const SharedJob shared = {
        *products->launch,        {products->words->header, products[count - 1].words->header},
        products->scratch_offset, products->x->tile,
        products->part_outputs,   {products, count, norm}};
    pool_run(products->launch->pool, products->threads, count_tasks(products), take_part, &shared);
}

static bool is_padded(const Product *product) {
    bool has_padding = false;
    for (int i = 0; i < product->position_count; i++) {
        has_padding |= product->positions[i].padding != 0;
    }
    return has_padding;
}

bool try_gemv(Product *product) {
    const CpuProduct *words = product->words;
    bool is_faster = false;
    if (words->codes) {
        is_faster = words->codes->rounds_input || product->x->extent <= CPU_MOST_FLOAT_ROWS;
    } else {
        is_faster = count_positions(product) <= CPU_MOST_FLOAT_ROWS &&
                    product->inputs * product->outputs >= CPU_FEWEST_GEMV_WEIGHTS;
    }
    if (!is_faster || !cpu_suits_gemv(words, product->inputs) || is_padded(product)) {
        return false;
    }
    run_gemv(product, 1, (Norm){0});
    return true;
}

void run_projection(const HostLaunch *launch, const CpuProjection *words) {
    const CpuProjectionHeader *header = words->header;
    INVARIANT(header->product_count > 0);
    Product products[CPU_MOST_PROJECTED];
    for (uint32_t i = 0; i < header->product_count; i++) {
        if (!start_product(&products[i], launch, &words->products[i])) {
            return;
        }
    }
    products[0].scratch_offset = cpu_projection_scratch(words) - products[0].scratch.total;
    Norm norm = {.scale = from_channel(products, header->norm_scale, 0),
                 .bias = from_channel(products, header->norm_bias, 0),
                 .epsilon = launch_float(launch, header->epsilon),
                 .centers = header->centers};
    run_gemv(products, (int)header->product_count, norm);
}
