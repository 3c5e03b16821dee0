// 3x3 convolutions of bytes by Winograd's method, in the scratch of the direct method and with its
// results. The patch holds a chunk of the input and then its points, and the sum tile the sums.
#include "runtime/cpu/product/product.h"

#include <assert.h>
#include <math.h>

enum {
    MOST_TILES = CPU_SUM_TILE_BYTES / (sizeof(int32_t) * 4 * WIDEST_BLOCK), // of 2x2 outputs
    LONGEST_SIDE = 12,                                                      // in those tiles
    // Of the largest box that those allow.
    INPUT_FLOATS =
        (2 * LONGEST_SIDE + 2) * (2 * MOST_TILES / LONGEST_SIDE + 2) * BYTE_WINOGRAD_QUADS,
    WEIGHTS_AS_TILES = 3, // the cost of transforming them
    FEWEST_INPUTS = 16,
    FEWEST_OUTPUTS = 16,
    FEWEST_POSITIONS = 24,
    MOST_INPUTS = INT32_MAX / (4 * 9 * UINT8_MAX * -INT8_MIN), // four times a sum has to fit
    MULTIPLIES_PER_CYCLE = 12
};

static_assert(MOST_TILES % BYTE_WINOGRAD_TILE_STEP == 0 &&
                  (INPUT_FLOATS + MOST_TILES * 4 * 2 * BYTE_WINOGRAD_QUADS) * sizeof(float) <=
                      CPU_PATCH_BYTES,
              "the input and its points fit a patch");

static void add_chunks(const Product *product, const Workspace *space, const Box *box) {
    int count = product->position_count;
    int64_t output = box->corner[count];
    ByteWinogradBlock block = {.height = box->height,
                               .width = box->width,
                               .columns = box->channels,
                               .zero = (int)product->words->bytes->zero,
                               .tap_step = product->inputs * CPU_PANEL,
                               .panel_step = product->taps * product->inputs * CPU_PANEL,
                               .points = space->patch + INPUT_FLOATS,
                               .sums = (int32_t *)space->sum_tile};
    Box input = *box;
    move_to_input(product, &input);
    input.height += 2 + box->height % 2;
    input.width += 2 + box->width % 2;
    for (int64_t first = 0; first < product->inputs; first += block.quads) {
        block.quads = (int)smaller(product->chunk_inputs, product->inputs - first);
        block.continues = first > 0;
        block.is_last = first + block.quads == product->inputs;
        input.corner[count] = first * CPU_QUAD;
        input.channels = (int)smaller((int64_t)block.quads * CPU_QUAD,
                                      product->input_channels - input.corner[count]);
        block.input = locate_input(product, space, &input);
        block.weights = weight_address(product, 0, output, 0, first);
        int64_t next_output =
            output + box->channels < product->end_output ? output + box->channels : output;
        block.upcoming = block.is_last ? weight_address(product, 0, next_output, 0, 0)
                                       : weight_address(product, 0, output, 0, first + block.quads);
        product->launch->kernels->byte_winograd(&block);
    }
}

// As the direct method would finish them after a last chunk with no taps.
static void finish_sums(const Product *product, const Workspace *space, const Box *box) {
    Destination to = locate_destination(product, space, box, 0);
    fill_row_table(space->tables->sum_rows, box, to.sums.y_step, to.sums.x_step);
    ProductBlock block = {.rows = box->height * box->width,
                          .columns = box->channels,
                          .left = space->patch,
                          .left_rows = space->tables->left_rows,
                          .right = space->patch,
                          .sum_rows = space->tables->sum_rows,
                          .continues = true};
    fill_row_table(space->tables->left_rows, box, 0, 0);
    prepare_sums(product, &to, 0, true, &block);
    ByteBlock bytes = describe_byte_block(product, space, box, 0, &to, 0);
    bytes.partials = (int32_t *)space->sum_tile;
    bytes.is_last = true;
    product->launch->kernels->multiply_quads(&block, &bytes);
    run_epilogue(product, space, *box, 0, to.sums);
}

static void run_tasks(const void *job, Tasks *tasks) {
    const Product *product = job;
    Extent block = {(int)product->x->tile, (int)product->part_outputs};
    Workspace space = create_workspace(product, tasks->thread, block);
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        Box box = locate_box(product, task, &(int64_t){0});
        add_chunks(product, &space, &box);
        finish_sums(product, &space, &box);
    }
}

static void choose_box(Product *product) {
    int64_t down = divide_up(product->y->extent, 2);
    int64_t across = divide_up(product->x->extent, 2);
    double least = INFINITY;
    for (int64_t width = 1; width <= smaller(across, LONGEST_SIDE); width++) {
        int64_t height = smaller(down, smaller(MOST_TILES / width, LONGEST_SIDE));
        int64_t tiles = round_up(height * width, BYTE_WINOGRAD_TILE_STEP);
        double boxes = (double)divide_up(down, height) * (double)divide_up(across, width);
        double cost = boxes * (double)(tiles + WEIGHTS_AS_TILES);
        if (cost < least || (cost == least && width <= 2 * height)) {
            least = cost;
            product->y->tile = 2 * height;
            product->x->tile = 2 * width;
        }
    }
}

static bool suits(const Product *product) {
    for (int i = 0; i < product->position_count; i++) {
        const Position *axis = &product->positions[i];
        bool is_plain_3 = axis->taps == 3 && axis->stride == 1 && axis->dilation == 1;
        if (i + 2 < product->position_count ? axis->taps != 1 : !is_plain_3) {
            return false;
        }
    }
    return product->groups == 1 && product->input_channels >= FEWEST_INPUTS &&
           product->input_channels <= MOST_INPUTS && product->outputs >= FEWEST_OUTPUTS &&
           product->y->extent > 1 && product->y->extent * product->x->extent >= FEWEST_POSITIONS;
}

bool try_byte_winograd(Product *product) {
    if (!product->words->bytes || !product->launch->kernels->byte_winograd || !suits(product)) {
        return false;
    }
    int64_t sums = product->end_output - product->first_sum;
    choose_box(product);
    product->chunk_inputs = even_part(product->inputs, BYTE_WINOGRAD_QUADS, CPU_PANEL);
    product->part_outputs = even_part(sums, WIDEST_BLOCK, CPU_PANEL);
    product->parts_are_outer = (double)(sums * product->taps) > count_positions(product);
    Pool *pool = product->launch->pool;
    pool_run(pool, pool_threads_for(pool, count_multiplies(product) / MULTIPLIES_PER_CYCLE),
             count_tasks(product), run_tasks, product);
    return true;
}
