// The outputs of a Winograd tile that its rounding errors could swamp, again by the direct method.
#include "runtime/cpu/product/product.h"

enum {
    MOST_CHUNK_INPUTS = 256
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
                       const Destination *to, const TileOutputs *outputs) {
    int count = product->position_count;
    Chosen chosen = bound(outputs->mask);
    int left = outputs->start + chosen.left * outputs->step;
    int across = (int)product->x->taps;
    Box source = *box;
    source.corner[count - 2] += chosen.top * product->y->spacing;
    source.corner[count - 1] += left * product->x->spacing;
    move_to_input(product, &source);
    source.height = chosen.height + (int)product->y->taps - 1;
    source.width = (chosen.width + across - 2) * outputs->step + 1;
    int64_t chunk =
        smaller(MOST_CHUNK_INPUTS, patch_floats(product) / source.height / source.width);

    Destination corner = *to;
    ptrdiff_t offset = chosen.top * to->sums.y_step + left * to->sums.x_step;
    corner.sums.data += offset;
    corner.residual = to->residual ? to->residual + offset : NULL;
    Image sums = to->sums;
    sums.x_step *= outputs->step;

    Tables *tables = space->tables;
    for (int64_t input = 0; input < product->inputs; input += chunk) {
        source.corner[count] = input;
        source.channels = (int)smaller(chunk, product->inputs - input);
        Image image = locate_input(product, space, &source);
        image.x_step *= outputs->step;
        fill_rows(tables->left_rows, &chosen, image);
        Run *run = tables->runs;
        for (int tap = 0; tap < product->taps; tap++) {
            *run++ = (Run){tap / across * image.y_step + tap % across * image.x_step,
                           tap * product->inputs * CPU_PANEL};
        }
        ProductBlock block = {.rows = fill_rows(tables->sum_rows, &chosen, sums),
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
