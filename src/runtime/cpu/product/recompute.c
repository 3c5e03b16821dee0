// The outputs of a Winograd tile that its rounding errors could swamp, again by the direct method.
#include "runtime/cpu/product/product.h"

enum {
    TAPS_SIDE = 3,
    CHUNK_INPUTS = 256 // of a whole tile, which a patch can hold
};

// Some of a tile's outputs, and the smallest box around them.
typedef struct Chosen {
    TileMask mask;
    int top;
    int left;
    int height;
    int width;
} Chosen;

static Chosen bound(TileMask mask) {
    unsigned columns = 0;
    for (unsigned rest = mask; rest; rest >>= WINOGRAD_TILE_SIDE) {
        columns |= rest % (1U << WINOGRAD_TILE_SIDE);
    }
    Chosen chosen = {mask, __builtin_ctz(mask) / WINOGRAD_TILE_SIDE, __builtin_ctz(columns)};
    chosen.height = (31 - __builtin_clz(mask)) / WINOGRAD_TILE_SIDE + 1 - chosen.top;
    chosen.width = 32 - __builtin_clz(columns) - chosen.left;
    return chosen;
}

// Offsets are counted from the corner of the box. Returns their number.
static int fill_rows(ptrdiff_t *table, const Chosen *chosen, Image image) {
    int count = 0;
    for (unsigned rest = chosen->mask; rest; rest &= rest - 1) {
        int place = __builtin_ctz(rest);
        table[count++] = (place / WINOGRAD_TILE_SIDE - chosen->top) * image.y_step +
                         (place % WINOGRAD_TILE_SIDE - chosen->left) * image.x_step;
    }
    for (int i = 0; i < MAX_KERNEL_ROWS; i++) {
        table[count + i] = table[count - 1];
    }
    return count;
}

void recompute_outputs(const Product *product, const Workspace *space, const Box *box,
                       const Destination *to, int tile, TileMask mask) {
    int count = product->position_count;
    Chosen chosen = bound(mask);
    int left = tile * WINOGRAD_TILE_SIDE + chosen.left;
    Box source = *box;
    source.corner[count - 2] += chosen.top * product->y->spacing;
    source.corner[count - 1] += left * product->x->spacing;
    move_to_input(product, &source);
    source.height = chosen.height + TAPS_SIDE - 1;
    source.width = chosen.width + TAPS_SIDE - 1;

    Destination corner = *to;
    ptrdiff_t offset = chosen.top * to->sums.y_step + left * to->sums.x_step;
    corner.sums.data += offset;
    corner.residual = to->residual ? to->residual + offset : NULL;

    Tables *tables = space->tables;
    for (int64_t input = 0; input < product->inputs; input += CHUNK_INPUTS) {
        source.corner[count] = input;
        source.channels = (int)smaller(CHUNK_INPUTS, product->inputs - input);
        Image image = locate_input(product, space, &source);
        fill_rows(tables->left_rows, &chosen, image);
        Run *run = tables->runs;
        for (int tap = 0; tap < product->taps; tap++) {
            *run++ = (Run){tap / TAPS_SIDE * image.y_step + tap % TAPS_SIDE * image.x_step,
                           tap * product->inputs * CPU_PANEL};
        }
        ProductBlock block = {.rows = fill_rows(tables->sum_rows, &chosen, to->sums),
                              .columns = box->channels,
                              .length = source.channels,
                              .runs = tables->runs,
                              .runs_end = run,
                              .left = image.data,
                              .left_rows = tables->left_rows,
                              .right = weight_address(product, 0, box->corner[count], 0, input),
                              .right_type = product->words->header->weight_type,
                              .panel_step = product->taps * product->inputs * CPU_PANEL,
                              .sum_rows = tables->sum_rows,
                              .continues = input > 0};
        prepare_sums(product, &corner, 0, input + source.channels == product->inputs, &block);
        product->launch->kernels->multiply_panels(&block);
    }
}
