// Generates what kernels/attention.cu needs.
#include "builder/ir/attention.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/lower.h"
#include "builder/targets/cuda/products/chunks.h"
#include "builder/targets/cuda/products/epilogue.h"
#include "builder/targets/cuda/products/tiling.h"

enum {
    BUSY_WARPS = 8, // for each multiprocessor; where queries are too few, warps divide the keys
    MOST_WARPS_ALONG = 4,
    WARP_QUERIES = 16,
    MATRIX_SIDE = 16, // what a warp multiplies at once, along the keys, the depth and the width
    MOST_WARP_KEYS = 64,
    WIDEST_IN_REGISTERS = 128 // a warp holds its rows of the result in registers
};

typedef struct AttentionTile {
    int query_warps;
    int key_warps;
    int warp_keys;
    int depth; // of the queries, rounded up
    int width; // of the values, rounded up
    int shared_bytes;
} AttentionTile;

// The two products must count batches and rows alike, even where heads share their keys. One that
// `is_turned` has the queries as its columns.
static void gemm_by_heads(const Node *node, bool is_turned, Gemm *gemm) {
    gemm_from_node(node, gemm);
    int row_axis = gemm->column_axis - 1;
    gemm->batch = axis_group(&gemm->product, (1U << row_axis) - 1, NULL);
    if (is_turned) {
        gemm->product.left = node->right;
        gemm->product.right = node->left;
        gemm->column_axis = row_axis++;
        gemm->columns.axes[0] = gemm->column_axis;
    }
    gemm->rows = axis_group(&gemm->product, 1U << row_axis, NULL);
}

// Returns false if the group is no softmax attention.
static bool take_apart(const Node *group, Gemm *scores, Gemm *mix, ZeroedRows *zeroed_rows) {
    SoftmaxAttention attention;
    if (!as_softmax_attention(group, &attention) || attention.sink) {
        return false;
    }
    gemm_by_heads(&attention.scores, false, scores);
    gemm_by_heads(&attention.mix, attention.has_weights_on_right, mix);
    *zeroed_rows = attention.zeroed_rows;
    return true;
}

static bool is_head_size(const Expr *size) {
    return size->max > 0 && size->max <= WIDEST_IN_REGISTERS;
}

static int shared_bytes_of(const AttentionTile *tile, const Expr *keys) {
    int rows = WARP_QUERIES * tile->query_warps;
    int tile_keys = tile->warp_keys * tile->key_warps;
    int stages = keys->max > tile_keys ? 2 : 1;
    int operands = 2 * (rows * tile->depth + stages * tile_keys * (tile->depth + tile->width));
    // Beside each row of sums lie its greatest score and its total.
    int sums = 4 * tile->key_warps * rows * (tile->width + SUMS_PADDING + 2);
    return operands > sums ? operands : sums;
}

static int64_t blocks_in_turn(const Gemm *mix, int query_warps, const Lowering *lowering) {
    int64_t heads = plan_estimate(lowering->plan, group_size(&mix->batch));
    int64_t queries = plan_estimate(lowering->plan, group_size(&mix->rows));
    return tiles_in(heads * tiles_in(queries, WARP_QUERIES * query_warps),
                    lowering->device->multiprocessors);
}

// Fetching the keys and values costs a block about as much as one warp's queries do.
static int choose_query_warps(const Gemm *mix, const Lowering *lowering) {
    int best = 1;
    for (int warps = 2; warps <= MOST_WARPS_ALONG; warps *= 2) {
        if (blocks_in_turn(mix, warps, lowering) * (warps + 1) <=
            blocks_in_turn(mix, best, lowering) * (best + 1)) {
            best = warps;
        }
    }
    return best;
}

static int in_whole_matrices(const AxisGroup *group) {
    return MATRIX_SIDE * (int)tiles_in(group_size(group)->max, MATRIX_SIDE);
}

static AttentionTile choose_tile(const Gemm *scores, const Gemm *mix, const Lowering *lowering) {
    const DeviceTraits *device = lowering->device;
    const Expr *keys = group_size(&scores->columns);
    int64_t key_count = plan_estimate(lowering->plan, keys);
    AttentionTile tile = {.query_warps = choose_query_warps(mix, lowering),
                          .depth = in_whole_matrices(&scores->depth),
                          .width = in_whole_matrices(&mix->columns)};
    int resident = blocks_in_turn(mix, tile.query_warps, lowering) > 1 ? 2 : 1;
    int wanted = BUSY_WARPS / (resident * tile.query_warps);
    tile.key_warps = wanted < MOST_WARPS_ALONG ? wanted : MOST_WARPS_ALONG;
    tile.warp_keys = MOST_WARP_KEYS;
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
    tile.shared_bytes = shared_bytes_of(&tile, keys);
    return tile;
}

bool attention_fits(const DeviceTraits *device, const Node *group) {
    Gemm scores;
    Gemm mix;
    ZeroedRows zeroed_rows;
    if (!take_apart(group, &scores, &mix, &zeroed_rows)) {
        return false;
    }
    const Node *first = &scores.product;
    return device->half_family == FAMILY_MMA && first->left->type == VALUE_FLOAT &&
           first->left->graph->precision == THIMBLE_PRECISION_FP16 &&
           is_head_size(group_size(&scores.depth)) && is_head_size(group_size(&mix.columns)) &&
           mma_can_read(&scores, OPERAND_LEFT, first->left) &&
           mma_can_read(&scores, OPERAND_RIGHT, first->right) &&
           mma_can_read(&mix, OPERAND_RIGHT, mix.product.right);
}

static void emit_score(Kernel *kernel, const Gemm *scores, ZeroedRows zeroed_rows) {
    static const char *const IS_DROPPED[] = {[ZEROES_NO_ROWS] = "false",
                                             [ZEROES_HIDDEN_ROWS] = "total == 0",
                                             [ZEROES_NAN_ROWS] = "!(total > 0)"};
    Graph *graph = kernel->lowering->graph;
    const Expr *indices[MAX_AXES];
    gemm_batch_indices(scores, indices);
    move_indices(&scores->rows, expr_index(AXIS_ROW, group_size(&scores->rows)), NULL, indices);
    move_indices(&scores->columns, expr_index(AXIS_COLUMN, group_size(&scores->columns)), NULL,
                 indices);

    Scope *body = open_function(kernel, "float score(int batch, int row, int key, float sum)");
    bind_axis(body, AXIS_BATCH, "batch");
    bind_axis(body, AXIS_ROW, "row");
    bind_axis(body, AXIS_COLUMN, "key");
    bind_value(body, expr_accumulator(graph, VALUE_FLOAT), "sum");
    emit_line(body, "return %s;",
              emit_value(body, value_at(&scores->product, scores->product.values[0], indices)));
    close_scope(body);

    body = open_function(kernel, "bool is_dropped(float total)");
    emit_line(body, "return %s;", IS_DROPPED[zeroed_rows]);
    close_scope(body);
}

void cuda_lower_attention(const Lowering *lowering, const Node *group) {
    Graph *graph = lowering->graph;
    Gemm scores;
    Gemm mix;
    ZeroedRows zeroed_rows;
    if (!take_apart(group, &scores, &mix, &zeroed_rows)) {
        graph_fail(graph, THIMBLE_ERROR_INTERNAL, "internal error: no kernel runs this group");
    }
    AttentionTile tile = choose_tile(&scores, &mix, lowering);
    const Expr *keys = group_size(&scores.columns);
    int tile_keys = tile.warp_keys * tile.key_warps;
    const Expr *padded_keys =
        expr_times(expr_ceil_divide(keys, expr_integer(graph, tile_keys)), tile_keys);

    Kernel kernel = kernel_begin(lowering, &mix.product);
    kernel_also_computes(&kernel, scores.product.left);
    kernel_also_computes(&kernel, scores.product.right);
    kernel_also_computes(&kernel, scores.product.values[0]);
    kernel_define(&kernel, "TILE_K", tile.depth);
    kernel_define(&kernel, "WARPS_M", tile.query_warps);
    kernel_define(&kernel, "WARPS_K", tile.key_warps);
    kernel_define(&kernel, "WARP_KEYS", tile.warp_keys);
    kernel_define_size(&kernel, "keys", keys);
    kernel_define(&kernel, "KEYS_RUN_ACROSS", right_runs_across(&scores));
    kernel_define(&kernel, "VALUES_RUN_ACROSS", right_runs_across(&mix));
    const Expr *depth = expr_integer(graph, tile.depth);
    emit_chunk_function(&kernel, &scores, OPERAND_LEFT, "query_chunk", depth);
    emit_chunk_function(&kernel, &scores, OPERAND_RIGHT, "key_chunk", depth);
    emit_chunk_function(&kernel, &mix, OPERAND_RIGHT, "value_chunk", padded_keys);
    emit_score(&kernel, &scores, zeroed_rows);
    int queries = WARP_QUERIES * tile.query_warps;
    const Outlet outlet = {.tile_n = tile.width, .most_lanes = MAX_LANES};
    const Expr *blocks = emit_tile_parts(&kernel, &mix, queries, 1, &outlet);

    const char *description = work_format(
        graph->work, "attention in tiles of %d queries by %d keys, %d deep, %dx%d warps", queries,
        tile_keys, tile.depth, tile.query_warps, tile.key_warps);
    const KernelLaunch launch = {.family = "attention",
                                 .description = description,
                                 .blocks = blocks,
                                 .threads = WARP_THREADS * tile.query_warps * tile.key_warps,
                                 .shared_bytes = tile.shared_bytes};
    kernel_launch(&kernel, &launch);
}
