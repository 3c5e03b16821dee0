// Generates what kernels/attention.cu needs.
#include "builder/targets/cuda/attention/attention.h"
#include "builder/targets/cuda/products/chunks.h"
#include "builder/targets/cuda/products/epilogue.h"
#include "builder/targets/cuda/products/tiling.h"

enum {
    BUSY_WARPS = 8, // for each multiprocessor; where queries are too few, warps divide the keys
    MOST_WARPS_ALONG = 4,
    WARP_QUERIES = 16,
    MATRIX_SIDE = 16, // what a warp multiplies at once, along the keys, the depth and the width
    MOST_WARP_KEYS = 64,
    WIDE_HEAD = 128 // beyond it, the sums leave registers for only half as many scores
};

typedef struct AttentionTile {
    int query_warps;
    int key_warps;
    int warp_keys;
    int last_keys; // of a warp's last turn, if that is as short as expected
    int depth;     // of the queries, rounded up
    int width;     // of the values, rounded up
    int shared_bytes;
} AttentionTile;

static int shared_bytes_of(const AttentionTile *tile, const Expr *keys) {
    int rows = WARP_QUERIES * tile->query_warps;
    int tile_keys = tile->warp_keys * tile->key_warps;
    int stages = keys->max > tile_keys ? 2 : 1;
    int operands = 2 * (rows * tile->depth + stages * tile_keys * (tile->depth + tile->width));
    // Beside each row of sums lie its greatest score and its total.
    int sums = 4 * tile->key_warps * rows * (tile->width + SUMS_PADDING + 2);
    return operands > sums ? operands : sums;
}

static int64_t blocks_in_turn(const Gemm *mix, int64_t rows, int query_warps,
                              const Lowering *lowering) {
    int64_t heads = plan_estimate(lowering->plan, group_size(&mix->batch));
    return tiles_in(heads * tiles_in(rows, WARP_QUERIES * query_warps),
                    lowering->device->multiprocessors);
}

// Fetching the keys and values costs a block about as much as one warp's queries do.
static int choose_query_warps(const Gemm *mix, int64_t rows, const Lowering *lowering) {
    int best = 1;
    for (int warps = 2; warps <= MOST_WARPS_ALONG; warps *= 2) {
        if (blocks_in_turn(mix, rows, warps, lowering) * (warps + 1) <=
            blocks_in_turn(mix, rows, best, lowering) * (best + 1)) {
            best = warps;
        }
    }
    return best;
}

static int in_whole_matrices(const AxisGroup *group) {
    return MATRIX_SIDE * (int)tiles_in(group_size(group)->max, MATRIX_SIDE);
}

static AttentionTile choose_tile(const Gemm *scores, const Gemm *mix, int64_t rows,
                                 const Lowering *lowering) {
    const DeviceTraits *device = lowering->device;
    const Expr *keys = group_size(&scores->columns);
    int64_t key_count = plan_estimate(lowering->plan, keys);
    AttentionTile tile = {.query_warps = choose_query_warps(mix, rows, lowering),
                          .key_warps = 1,
                          .warp_keys = MATRIX_SIDE,
                          .depth = in_whole_matrices(&scores->depth),
                          .width = in_whole_matrices(&mix->columns)};
    while (tile.query_warps > 1 && shared_bytes_of(&tile, keys) > device->shared_bytes) {
        tile.query_warps /= 2;
    }
    int resident = blocks_in_turn(mix, rows, tile.query_warps, lowering) > 1 ? 2 : 1;
    int wanted = BUSY_WARPS / (resident * tile.query_warps);
    tile.key_warps = wanted < MOST_WARPS_ALONG ? wanted : MOST_WARPS_ALONG;
    tile.warp_keys = tile.width > WIDE_HEAD ? MOST_WARP_KEYS / 2 : MOST_WARP_KEYS;
    while (tile.warp_keys > MATRIX_SIDE &&
           2 * key_count <= (int64_t)tile.warp_keys * tile.key_warps) {
        tile.warp_keys /= 2;
    }
    while (tile.key_warps > 1 && (2 * key_count <= (int64_t)tile.warp_keys * tile.key_warps ||
                                  shared_bytes_of(&tile, keys) > device->shared_bytes)) {
        tile.key_warps /= 2;
    }
    while (shared_bytes_of(&tile, keys) > device->shared_bytes) {
        tile.warp_keys /= 2;
    }
    // Warps that divide the keys wait for each other, so a short turn would save nothing.
    int64_t left_over = tile.key_warps == 1 ? key_count % tile.warp_keys : 0;
    tile.last_keys =
        left_over > 0 ? MATRIX_SIDE * (int)tiles_in(left_over, MATRIX_SIDE) : tile.warp_keys;
    tile.shared_bytes = shared_bytes_of(&tile, keys);
    return tile;
}

bool suits_attention_tiles(const DeviceTraits *device, const AttentionGemms *gemms) {
    const Gemm *scores = &gemms->scores;
    return device->half_family == FAMILY_MMA &&
           gemms->keys->graph->precision == THIMBLE_PRECISION_FP16 &&
           mma_can_read(scores, OPERAND_LEFT, scores->product.left) &&
           mma_can_read(scores, OPERAND_RIGHT, scores->product.right) &&
           mma_can_read(&gemms->mix, OPERAND_RIGHT, gemms->mix.product.right);
}

void lower_attention_tiles(const Lowering *lowering, const AttentionGemms *gemms, int64_t queries) {
    Graph *graph = lowering->graph;
    const Gemm *scores = &gemms->scores;
    const Gemm *mix = &gemms->mix;
    AttentionTile tile = choose_tile(scores, mix, queries * gemms->heads, lowering);
    int tile_keys = tile.warp_keys * tile.key_warps;
    const Expr *padded_keys =
        expr_times(expr_ceil_divide(gemms->keys, expr_integer(graph, tile_keys)), tile_keys);

    KeyRange range = find_key_range(&gemms->attention);
    Kernel kernel = begin_attention(lowering, gemms, &range);
    kernel_define(&kernel, "TILE_K", tile.depth);
    kernel_define(&kernel, "WARPS_M", tile.query_warps);
    kernel_define(&kernel, "WARPS_K", tile.key_warps);
    kernel_define(&kernel, "WARP_KEYS", tile.warp_keys);
    kernel_define(&kernel, "LAST_KEYS", tile.last_keys);
    kernel_define(&kernel, "KEYS_RUN_ACROSS", right_runs_across(scores));
    kernel_define(&kernel, "VALUES_RUN_ACROSS", right_runs_across(mix));
    const Expr *depth = expr_integer(graph, tile.depth);
    emit_chunk_function(&kernel, scores, OPERAND_LEFT, "query_chunk", depth);
    emit_chunk_function(&kernel, scores, OPERAND_RIGHT, "key_chunk", depth);
    emit_chunk_function(&kernel, mix, OPERAND_RIGHT, "value_chunk", padded_keys);
    int rows = WARP_QUERIES * tile.query_warps;
    const Outlet outlet = {.tile_n = tile.width, .most_lanes = MAX_LANES};
    const Expr *blocks = emit_tile_parts(&kernel, mix, rows, 1, &outlet);

    const char *description = work_format(
        graph->work, "attention in tiles of %d queries by %d keys, %d deep, %dx%d warps%s", rows,
        tile_keys, tile.depth, tile.query_warps, tile.key_warps, describe_attention(gemms, &range));
    const KernelLaunch launch = {.family = "attention",
                                 .description = description,
                                 .blocks = blocks,
                                 .threads = WARP_THREADS * tile.query_warps * tile.key_warps,
                                 .shared_bytes = tile.shared_bytes};
    kernel_launch(&kernel, &launch);
}
