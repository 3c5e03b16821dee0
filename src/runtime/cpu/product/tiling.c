// Cutting a product into tasks and chunks that fit the scratch and the caches.
#include "runtime/cpu/product/product.h"

#include <math.h>

enum {
    // Taps that reach further than this go into separate chunks, or a patch would be mostly halo.
    MAX_REACH_Y = 16,
    MAX_REACH_X = 32,
    // Input channels in a chunk. More saves passes over the sums; fewer keeps the chunk in cache.
    INPUTS_IN_PLACE = 256,
    INPUTS_WITH_ONE_TAP = 128,
    INPUTS_WITH_TAPS = 64,
    // A product of bytes has little room for unfinished sums, so it goes in one chunk if it can.
    QUADS_IN_PLACE = 4096,
    QUADS_IN_PATCH = 128,
    SUMS_IN_CACHE = 32 * 1024, // floats that later chunks should find in the second-level cache
    PACKED_SUMS_IN_CACHE = 160 * 1024,
    // In copies of one position, roughly.
    PATCH_ROW_COST = 4,
    PATCH_ROW_FLOATS = 192, // more for each row, which shows where a position has few
    TILE_COST = 48,
    // The least tile of outputs that a patch should have room for.
    USEFUL_HEIGHT = 3,
    USEFUL_WIDTH = 8,
    SMALL_PRODUCT = 1 << 19, // multiplies
    MULTIPLIES_PER_CYCLE = 16
};

bool is_always_in_place(const Product *product) {
    for (int i = 0; i < product->position_count; i++) {
        const Position *axis = &product->positions[i];
        int64_t reach = input_span(axis, axis->begin + axis->extent, axis->taps);
        if (axis->padding > 0 || reach - axis->padding > axis->input_extent) {
            return false;
        }
    }
    return product->plain_input != NULL;
}

// The most channels that leave a patch room for a useful number of outputs.
static int64_t channels_in_patch(const Product *product) {
    const Position *y = product->y;
    const Position *x = product->x;
    double positions = (double)input_span(y, smaller(y->extent, USEFUL_HEIGHT), y->chunk_taps) *
                       (double)input_span(x, smaller(x->extent, USEFUL_WIDTH), x->chunk_taps);
    return larger((int64_t)((double)patch_floats(product) / positions), CPU_PANEL);
}

static int64_t most_chunk_inputs(const Product *product, bool is_in_place) {
    if (product->layout == CPU_WEIGHTS_QUADS) {
        return is_in_place ? QUADS_IN_PLACE : QUADS_IN_PATCH;
    }
    if (product->shortcut) {
        return most_packed_inputs(product);
    }
    if (product->y->chunk_taps * product->x->chunk_taps > 1) {
        return INPUTS_WITH_TAPS;
    }
    bool fills_weight_block = product->scratch.weight_block > 0;
    return is_in_place && !fills_weight_block ? INPUTS_IN_PLACE : INPUTS_WITH_ONE_TAP;
}

bool has_many_chunks(const Product *product) {
    bool has_more_taps = product->y->chunk_taps * product->x->chunk_taps < product->taps;
    return has_more_taps || product->chunk_inputs < product->inputs;
}

static bool uses_sum_tile(const Product *product) {
    return !product->words->header->sums_in_output ||
           (product->layout == CPU_WEIGHTS_QUADS && has_many_chunks(product));
}

static void choose_chunks(Product *product, bool is_in_place) {
    Position *y = product->y;
    Position *x = product->x;
    // A signal of few channels leaves a patch room for longer runs of its taps.
    bool is_signal = product->layout == CPU_WEIGHTS_PANELS && y->taps == 1;
    int64_t room = is_signal ? larger(CPU_PANEL / larger(product->inputs, 1), 1) : 1;
    int64_t most_columns = smaller(1 + room * MAX_REACH_X / x->dilation, MAX_CHUNK_TAPS);
    x->chunk_taps = even_part(x->taps, most_columns, 1);
    int64_t most_rows = smaller(1 + MAX_REACH_Y / y->dilation, MAX_CHUNK_TAPS / x->chunk_taps);
    y->chunk_taps = even_part(y->taps, most_rows, 1);
    if (product->layout == CPU_WEIGHTS_PANELS && product->inputs >= INPUTS_WITH_ONE_TAP) {
        x->chunk_taps = x->dilation < FAR_DILATION ? x->chunk_taps : 1;
        y->chunk_taps = y->dilation < FAR_DILATION ? y->chunk_taps : 1;
    }

    int64_t limit = most_chunk_inputs(product, is_in_place);
    if (!is_in_place) {
        limit = smaller(limit, channels_in_patch(product));
        limit = product->shortcut ? smaller(limit, INPUTS_WITH_ONE_TAP) : limit;
    }
    int64_t sums = product->end_output - product->first_sum;
    bool is_depthwise = product->layout == CPU_WEIGHTS_DEPTHWISE;
    product->chunk_inputs = even_part(product->inputs, limit, CPU_PANEL);
    product->part_outputs = is_depthwise ? even_part(sums, limit, CPU_PANEL) : sums;
    if (uses_sum_tile(product)) {
        product->part_outputs = even_part(product->part_outputs, WIDEST_BLOCK, CPU_PANEL);
    }
}

// The most outputs along an axis whose input is at most `span` long; 0 if there are none.
static int64_t outputs_within(const Position *axis, int64_t span) {
    int64_t spare = span - input_span(axis, 1, axis->chunk_taps);
    return spare < 0 ? 0 : spare / axis->stride + 1;
}

static int row_multiple(const Product *product) {
    return product->shortcut ? product->shortcut->row_multiple : 1;
}

// Takes the shape that copies least, among those whose patch has at most `room` positions.
static void choose_tile(Product *product, int64_t room, int64_t channels, int64_t most_outputs) {
    static const int HEIGHTS[] = {1, 2, 4, 7, 10, 16};
    Position *y = product->y;
    Position *x = product->x;
    int64_t row_cost = PATCH_ROW_COST + PATCH_ROW_FLOATS / channels;
    double least_cost = INFINITY;
    for (size_t i = 0; i < COUNT_OF(HEIGHTS) && HEIGHTS[i] <= y->extent; i++) {
        int64_t width = outputs_within(x, room / input_span(y, HEIGHTS[i], y->chunk_taps));
        width = smaller(width, most_outputs / HEIGHTS[i]);
        if (width == 0) {
            break;
        }
        width = even_part(x->extent, width, y->extent == 1 ? row_multiple(product) : 1);
        int64_t span_x = input_span(x, width, x->chunk_taps);
        int64_t height = smaller(outputs_within(y, room / span_x), most_outputs / width);
        height = even_part(y->extent, height, 1);

        double tiles = (double)divide_up(y->extent, height) * (double)divide_up(x->extent, width);
        int64_t copies = input_span(y, height, y->chunk_taps) * (span_x + row_cost);
        double cost = tiles * (double)(copies + TILE_COST);
        if (cost < least_cost) {
            least_cost = cost;
            y->tile = height;
            x->tile = width;
        }
    }
}

static void narrow_parts(Product *product, int64_t most_outputs) {
    most_outputs = round_up(larger(most_outputs, 1), WIDEST_BLOCK);
    product->part_outputs = smaller(product->part_outputs, most_outputs);
}

void choose_tiling(Product *product) {
    bool is_in_place = is_always_in_place(product);
    choose_chunks(product, is_in_place);

    bool is_depthwise = product->layout == CPU_WEIGHTS_DEPTHWISE;
    int64_t patch_channels = is_depthwise ? product->part_outputs : product->chunk_inputs;
    int64_t most_outputs = MAX_TILE_POSITIONS;
    if (uses_sum_tile(product)) {
        int64_t floats = (int64_t)(product->scratch.sum_tile / sizeof(float));
        most_outputs = smaller(most_outputs, floats / product->part_outputs);
    }
    if (product->shortcut) {
        most_outputs = smaller(most_outputs, most_packed_rows(product));
    }
    int64_t room = is_in_place ? INT32_MAX : patch_floats(product) / patch_channels;
    choose_tile(product, room, patch_channels, most_outputs);
    if (product->chunk_inputs < product->inputs) {
        // Each part packs its rows again.
        int64_t sums_in_cache = product->shortcut ? PACKED_SUMS_IN_CACHE : SUMS_IN_CACHE;
        narrow_parts(product, sums_in_cache / (product->y->tile * product->x->tile));
    }

    double positions = count_positions(product);
    double sums = (double)(product->end_output - product->first_sum);
    double multiplies = count_multiplies(product);
    // Each part would gather the input again, which in a small product costs more than it saves.
    bool stays_whole = !product->plain_input && multiplies < SMALL_PRODUCT;
    product->threads =
        stays_whole ? 1
                    : pool_threads_for(product->launch->pool, multiplies / MULTIPLIES_PER_CYCLE);
    product->parts_are_outer = !is_depthwise && sums * (double)product->taps > positions;
    if (product->threads > 1) {
        share_among_threads(product);
    }
    count_tasks(product);
}
