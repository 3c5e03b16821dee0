// Chooses the kernel family for a convolution or a matmul.
#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/lower.h"
#include "builder/targets/cuda/products/activation.h"
#include "builder/targets/cuda/products/chunks.h"
#include "builder/targets/cuda/products/gemv.h"
#include "builder/targets/cuda/products/names.h"
#include "builder/targets/cuda/products/other_sizes.h"
#include "builder/targets/cuda/products/products.h"
#include "builder/targets/cuda/products/stored_operands.h"
#include "builder/targets/cuda/products/tensor_maps.h"
#include "builder/targets/cuda/tuning/tuner.h"

#include <math.h>
#include <string.h>

enum {
    LARGEST_SHORT_DEPTH = 32,
    LONGEST_TINY_SIDE = 16,
    FEWEST_HALVED_WEIGHTS = 4096,
    MOST_TRIALS = 10,
    PROMPT_ROWS = 128
};

// Whether each output is best computed on its own, by the map kernel: there is too little to share
// between outputs, or the type is one that the matrix kernels lack.
static bool is_direct(const Gemm *gemm) {
    const Expr *depth = group_size(&gemm->depth);
    const Expr *channels = group_last_extent(&gemm->depth);
    const Expr *columns = gemm->product.extents[gemm->column_axis];
    bool is_depthwise = gemm->group_axis >= 0 && expr_is(channels, 1);
    bool is_short = expr_is_constant(depth) && depth->max <= LARGEST_SHORT_DEPTH;
    bool is_tiny = group_size(&gemm->rows)->max <= LONGEST_TINY_SIDE &&
                   columns->max <= LONGEST_TINY_SIDE && depth->max <= LONGEST_TINY_SIDE;
    bool has_small_parts = gemm->product.kind == NODE_MATMUL && gemm->batch.count > 0 &&
                           (is_tiny || expr_is(columns, 1));
    return gemm->product.left->type != VALUE_FLOAT || is_depthwise || has_small_parts ||
           (is_short && (channels->max < 8 || columns->max < 4));
}

// A product as a kernel for FP16 or for INT8 takes it. It must stay where it is.
typedef struct Stored {
    Node node;
    Gemm gemm;
    Family family;
} Stored;

// The channels of a group must start a chunk.
static bool suits_chunks(const Gemm *gemm, int length) {
    return !is_direct(gemm) &&
           (gemm->group_axis < 0 || expr_is_multiple(group_last_extent(&gemm->depth), length));
}

static bool may_multiply_halves(const DeviceTraits *device, const Gemm *gemm) {
    const Expr *right = gemm->product.right;
    const Tensor *output = gemm->product.outputs[0];
    bool may_overflow =
        device->half_family == FAMILY_HALF2 && (output->may_be_huge || output->keeps_fp32);
    return device->half_family != FAMILY_FLOAT32 && !may_overflow &&
           right->graph->precision == THIMBLE_PRECISION_FP16 && suits_chunks(gemm, HALF_CHUNK) &&
           (!value_is_constant(right) || weight_storage_type(right) != THIMBLE_FLOAT32);
}

// Returns false if the product is one for float32 arithmetic, whatever its operands' layout.
static bool take_as_stored(const DeviceTraits *device, const Node *node, Stored *stored) {
    stored->node = *node;
    gemm_from_node(node, &stored->gemm);
    if (is_byte_product(node)) {
        stored->family = device->int8_family;
        if (stored->family == FAMILY_FLOAT32 || !suits_chunks(&stored->gemm, INT8_CHUNK)) {
            return false;
        }
        gemm_from_int8(&stored->node, stored->family, &stored->gemm);
        return true;
    }
    stored->family = device->half_family;
    if (!may_multiply_halves(device, &stored->gemm)) {
        return false;
    }
    if (has_byte_weights(node) && gemm_is_packable(&stored->gemm, stored->gemm.product.right)) {
        stored->node = with_narrow_weights(node);
    }
    const Expr *activation = take_activation(&stored->node);
    gemm_from_node(&stored->node, &stored->gemm);
    stored->gemm.activation = activation;
    return true;
}

static bool is_readable(const Stored *stored, OperandSide side) {
    const Gemm *gemm = &stored->gemm;
    const Expr *operand = gemm_operand(gemm, side);
    if (side == OPERAND_RIGHT && gemm->quantized.matrix) {
        return true;
    }
    if (gemm_is_packable(gemm, operand)) {
        return operand->type == VALUE_INTEGER ? side == OPERAND_RIGHT
                                              : weight_storage_type(operand) != THIMBLE_FLOAT32;
    }
    // Only ldmatrix can transpose, and only halves.
    return stored->family == FAMILY_MMA && operand->type == VALUE_FLOAT
               ? mma_can_read(gemm, side, operand)
               : can_cut(gemm, side, operand, false);
}

bool product_can_read(const DeviceTraits *device, const Node *node, OperandSide side,
                      const Expr *operand) {
    Node trial = *node;
    *(side == OPERAND_LEFT ? &trial.left : &trial.right) = operand;
    Stored stored;
    bool is_huge = operand->tensor && operand->tensor->may_be_huge;
    return !take_as_stored(device, &trial, &stored) || is_huge ||
           patch_can_gather(device, &trial) || is_readable(&stored, side);
}

// Taps come first. The axis that a thread's vector runs along goes last: output channels, if it has
// several.
static void order_direct_weights(const Shape *weights, int *order) {
    bool has_channel_vectors = weights->dims[0]->max >= 4;
    int place = 0;
    for (int axis = 2; axis < weights->rank; axis++) {
        order[place++] = axis;
    }
    order[place] = has_channel_vectors ? 1 : 0;
    order[place + 1] = has_channel_vectors ? 0 : 1;
}

// Returns the convolution's right side, as a load of the packed copy.
static const Expr *pack_direct_weights(Graph *graph, const Node *conv) {
    const Shape *weights = &conv->conv.weights;
    int order[MAX_RANK] = {0};
    order_direct_weights(weights, order);
    Shape shape = {weights->rank};
    const Expr *from_packed[MAX_RANK];
    const Expr *from_weights[MAX_RANK];
    for (int place = 0; place < shape.rank; place++) {
        int axis = order[place];
        shape.dims[place] = weights->dims[axis];
        from_packed[axis] = expr_index(place, weights->dims[axis]);
        from_weights[place] = expr_index(axis, weights->dims[axis]);
    }
    bool is_large = shape_element_count(graph, weights)->max >= FEWEST_HALVED_WEIGHTS;
    thimble_type type = is_large ? weight_storage_type(conv->right) : THIMBLE_FLOAT32;
    const Expr *value = expr_substitute(conv->right, from_packed, shape.rank);
    if (has_byte_weights(conv) && is_large) {
        type = THIMBLE_INT8;
        value = value->arguments[0];
    }
    Tensor *stored = pack_constant(graph, &shape, value, type);
    return expr_convert(expr_load(stored, from_weights), VALUE_FLOAT);
}

static void lower_direct(const Lowering *lowering, const Node *node, const Gemm *gemm) {
    Node packed = *node;
    if (node->kind == NODE_CONV && node->right->type == VALUE_FLOAT &&
        value_is_constant(node->right)) {
        packed.right = pack_direct_weights(lowering->graph, node);
    }
    Node map = node_as_map(&packed);
    const char *role = node->kind == NODE_CONV ? "direct conv" : "direct matmul";
    cuda_lower_map(lowering, &map, gemm->group_axis >= 0 ? "depthwise conv" : role);
}

static int count_epilogue_reads(const Gemm *gemm) {
    ExprList loads = {0};
    expr_collect_loads(gemm->product.values[0], &loads);
    uint32_t rows = 0;
    for (int i = 0; i < gemm->rows.count; i++) {
        rows |= 1U << gemm->rows.axes[i];
    }
    int count = 0;
    for (int i = 0; i < loads.count; i++) {
        count += (loads.items[i]->axes & rows) != 0;
    }
    return count;
}

static int count_epilogue_operations(const Gemm *gemm) {
    enum {
        SPECIAL_FUNCTION = 3,
        ERF = 10
    };
    ExprList parts = {0};
    expr_collect(gemm->product.values[0], &parts);
    int count = 0;
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        bool is_special = part->op == OP_EXP || part->op == OP_SIGMOID || part->op == OP_TANH ||
                          part->op == OP_DIVIDE;
        if (part->contents & HAS_ACCUMULATOR && part->op != OP_ACCUMULATOR) {
            count += part->op == OP_ERF ? ERF : is_special ? SPECIAL_FUNCTION : 1;
        }
    }
    return count > 0 ? count - 1 : 0; // a bias costs nothing
}

// Where another kernel takes the usual few rows, this one is likely to be given a prompt.
static int64_t estimate_rows(const Lowering *lowering, const Gemm *gemm) {
    const Expr *rows = group_size(&gemm->rows);
    int64_t estimate = plan_estimate(lowering->plan, rows);
    if (lowering->has_many_rows && estimate <= MOST_GEMV_ROWS) {
        int64_t bound = plan_bound(lowering->plan, rows);
        return bound < PROMPT_ROWS ? bound : PROMPT_ROWS;
    }
    return estimate;
}

static Problem describe_problem(const Lowering *lowering, const Node *node, const Gemm *gemm,
                                Family family, bool suits_gemm) {
    const Expr *depth = product_depth(gemm, family);
    const Node *product = &gemm->product;
    uint32_t taps = product->reduced & ~(1U << gemm->depth.axes[gemm->depth.count - 1]);
    int64_t overlap = plan_estimate(lowering->plan, node_extent_product(product, taps));
    for (int axis = 0; axis + 1 < gemm->depth.count; axis++) {
        overlap /= product->conv.strides[axis];
    }
    Problem problem = {
        .family = family,
        .element_bytes = family == FAMILY_FLOAT32 ? 4 : CHUNK_BYTES / chunk_length(gemm),
        .batch = plan_estimate(lowering->plan, group_size(&gemm->batch)),
        .rows = estimate_rows(lowering, gemm),
        .columns = plan_estimate(lowering->plan, group_size(&gemm->columns)),
        .depth = plan_estimate(lowering->plan, depth),
        .depth_is_fixed = expr_is_constant(depth),
        .right_runs_across = suits_gemm && family == FAMILY_MMA && right_runs_across(gemm),
        .right_is_codes = gemm->quantized.matrix && family != FAMILY_FLOAT32,
        .overlap = overlap > 1 ? overlap : 1,
        .epilogue_reads = count_epilogue_reads(gemm),
        .epilogue_operations = count_epilogue_operations(gemm),
        .activation_cost = activation_cost(gemm),
        .suits_gemm = suits_gemm};
    if (family == FAMILY_MMA) {
        describe_patch(lowering, node, gemm, &problem);
    }
    if (family == FAMILY_MMA && suits_gemm && lowering->device->has_wgmma) {
        describe_maps(lowering, node, gemm, &problem);
    }
    problem.name = problem_key(node, &problem);
    return problem;
}

static void report_unknown_tiling(const thimble_logger *logger, const Problem *problem,
                                  const char *name, const TilingList *ranked) {
    log_message(logger, THIMBLE_LOG_VERBOSE, "the timing cache's \"%s\" cannot run %s here", name,
                problem->name);
    for (int i = 0; i < ranked->count; i++) {
        log_message(logger, THIMBLE_LOG_VERBOSE, "possible tiling: %s", ranked->items[i].name);
    }
}

// The one that was timed fastest, or else the most promising; in a trial, several of those.
static TilingList choose_tilings(const Lowering *lowering, const Problem *problem) {
    TilingList ranked = rank_tilings(lowering->graph->work, problem, lowering->device);
    const char *fastest = timing_cache_find(lowering->timings, problem->name);
    for (int i = 0; fastest && i < ranked.count; i++) {
        if (strcmp(ranked.items[i].name, fastest) == 0) {
            return (TilingList){&ranked.items[i], 1};
        }
    }
    if (fastest) {
        report_unknown_tiling(work_logger(lowering->graph->work), problem, fastest, &ranked);
    }
    int most = lowering->is_trial ? MOST_TRIALS : 1;
    ranked.count = ranked.count < most ? ranked.count : most;
    return ranked;
}

static void lower_tile(const Lowering *lowering, const Node *node, const Gemm *gemm,
                       const Problem *problem, const Tiling *tile) {
    if (tile->family == FAMILY_PATCH) {
        lower_patch(lowering, node, gemm, problem, tile);
    } else {
        lower_gemm(lowering, node, gemm, problem, tile);
    }
}

// Returns the lowering for the sizes that are left to `usual`.
static Lowering lower_other_sizes(const Lowering *lowering, const Node *node, const Gemm *gemm,
                                  const Problem *problem, const Tiling *usual) {
    Graph *graph = lowering->graph;
    const Expr *rows = expr_multiply(group_size(&gemm->batch), group_size(&gemm->rows));
    Lowering rest = *lowering;
    // A budget's bands have their own sizes, and a size on the GPU would launch every kernel.
    if (rows->max < MAX_DIMENSION || node->repeat ||
        has_device_size(plan_device_sizes(lowering->plan), rows)) {
        return rest;
    }
    for (int is_larger = 0; is_larger <= 1; is_larger++) {
        OtherSize other;
        if (!find_other_size(graph->work, problem, usual, lowering->device, is_larger, &other) ||
            other.rows < (lowering->has_many_rows ? MOST_GEMV_ROWS + 1 : rows->min)) {
            continue;
        }
        const Expr *turn = expr_integer(graph, other.rows);
        const Expr *applies = is_larger ? expr_less_equal(turn, rows) : expr_less_equal(rows, turn);
        other.tile.name = work_format(graph->work, "%s, if %s rows",
                                      describe_product(node, gemm, &other.problem, &other.tile),
                                      is_larger ? "many" : "few");
        const Lowering there = lowering_if(lowering, applies);
        lower_tile(&there, node, gemm, &other.problem, &other.tile);
        rest = lowering_if(&rest, expr_not(applies));
    }
    return rest;
}

// Returns false if no tiling fits.
static bool lower_tiled(const Lowering *lowering, const Node *node, const Gemm *gemm, Family family,
                        bool suits_gemm) {
    Problem problem = describe_problem(lowering, node, gemm, family, suits_gemm);
    TilingList tilings = choose_tilings(lowering, &problem);
    for (int i = 0; i < tilings.count; i++) {
        Tiling tile = tilings.items[i];
        tile.name = tilings.count > 1 ? work_format(lowering->graph->work,
                                                    TRIAL_PREFIX "%s" TILING_SEPARATOR "%s",
                                                    problem.name, tile.name)
                                      : describe_product(node, gemm, &problem, &tile);
        const Lowering usual = lowering->is_trial
                                   ? *lowering
                                   : lower_other_sizes(lowering, node, gemm, &problem, &tile);
        lower_tile(&usual, node, gemm, &problem, &tile);
    }
    return tilings.count > 0;
}

// Returns false if the product is not one for arithmetic on FP16 or INT8.
static bool lower_as_stored(const Lowering *lowering, const Node *node) {
    Stored stored;
    if (patch_can_gather(lowering->device, node)) {
        gemm_from_node(node, &stored.gemm);
        return lower_tiled(lowering, node, &stored.gemm, FAMILY_MMA, false);
    }
    if (!take_as_stored(lowering->device, node, &stored) || !is_readable(&stored, OPERAND_LEFT) ||
        !is_readable(&stored, OPERAND_RIGHT)) {
        return false;
    }
    gemm_pack(&stored.gemm, OPERAND_LEFT, HALF_CHUNK, lowering->graph->half_type);
    gemm_pack_weights(&stored.gemm);
    return lower_tiled(lowering, &stored.node, &stored.gemm, stored.family, true);
}

// The best that the cost model expects of it at typical shapes, if it is one for FP16 arithmetic.
static double least_clocks(const DeviceTraits *device, const Node *node) {
    Stored stored;
    if (!take_as_stored(device, node, &stored) || !is_readable(&stored, OPERAND_LEFT) ||
        !is_readable(&stored, OPERAND_RIGHT)) {
        return INFINITY;
    }
    gemm_pack_weights(&stored.gemm);
    Graph *graph = node->left->graph;
    const Lowering typical = {.graph = graph, .plan = plan_for_estimates(graph), .device = device};
    Problem problem = describe_problem(&typical, &stored.node, &stored.gemm, stored.family, true);
    TilingList ranked = rank_tilings(graph->work, &problem, device);
    return ranked.count > 0 ? ranked.items[0].clocks : INFINITY;
}

bool product_gains_by_absorbing(const DeviceTraits *device, const Node *conv, const Expr *operand) {
    const double launch_clocks = 2000;
    Node fused = *conv;
    fused.left = operand;
    Node bare = fused;
    if (!take_activation(&bare)) {
        return false;
    }
    double bytes = (double)expr_typical(tensor_stored_bytes(conv->left->tensor));
    double map_clocks = launch_clocks + moving_clocks(device, 2 * bytes, 2 * bytes);
    double apart = least_clocks(device, conv);
    return apart < INFINITY && least_clocks(device, &fused) < apart + map_clocks;
}

const Expr *cuda_packed_weight(const Target *target, const Node *matmul) {
    (void)target;
    Gemm gemm;
    gemm_from_node(matmul, &gemm);
    return is_direct(&gemm) ? NULL : gemm_packed_weight(&gemm);
}

void cuda_lower_product(const Lowering *lowering, const Node *node) {
    if (lower_as_stored(lowering, node)) {
        return;
    }
    Gemm gemm;
    gemm_from_node(node, &gemm);
    if (suits_wide_gemm(lowering, &gemm)) {
        lower_wide_gemm(lowering, &gemm);
        return;
    }
    if (is_direct(&gemm)) {
        lower_direct(lowering, node, &gemm);
        return;
    }
    if (has_byte_weights(node)) {
        gemm.product.right = gemm.product.right->arguments[0];
    }
    gemm_pack_weights(&gemm);
    gemm.product.right = expr_convert(gemm.product.right, VALUE_FLOAT);
    if (!lower_tiled(lowering, node, &gemm, FAMILY_FLOAT32, true)) {
        graph_fail(lowering->graph, THIMBLE_ERROR_INTERNAL, "internal error: no tile fits");
    }
}
