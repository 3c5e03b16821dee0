// Generates what kernels/gemm.cu and persistent_gemm.cu need.
#include "builder/targets/cuda/products/activation.h"
#include "builder/targets/cuda/products/chunks.h"
#include "builder/targets/cuda/products/epilogue.h"
#include "builder/targets/cuda/products/float_chunks.h"
#include "builder/targets/cuda/products/products.h"
#include "builder/targets/cuda/products/tensor_maps.h"

static bool has_plain_addresses(const Expr *operand) {
    ExprList loads = {0};
    expr_collect_loads(operand, &loads);
    bool is_plain = operand->op != OP_SELECT;
    for (int i = 0; i < loads.count; i++) {
        for (int k = 0; k < loads.items[i]->argument_count; k++) {
            is_plain &= !(loads.items[i]->arguments[k]->contents & HAS_LOAD);
        }
    }
    return is_plain;
}

static void emit_operands(Kernel *kernel, const Gemm *gemm, Family family, const Expr *depth) {
    bool is_computed = family == FAMILY_FLOAT32;
    kernel_define(kernel, "LEFT_IS_READ_DOWN", is_computed && !runs_deep(gemm, OPERAND_LEFT));
    kernel_define(kernel, "RIGHT_IS_READ_DOWN", is_computed && !runs_deep(gemm, OPERAND_RIGHT));
    kernel_define(kernel, "CHUNKS_ARE_PLAIN",
                  !is_computed && !gemm->quantized.matrix &&
                      has_plain_addresses(gemm->product.left) &&
                      has_plain_addresses(gemm->product.right));
    if (is_computed) {
        emit_float_chunk_function(kernel, gemm, OPERAND_LEFT, "left_chunk", depth);
        emit_float_chunk_function(kernel, gemm, OPERAND_RIGHT, "right_chunk", depth);
    } else {
        emit_chunk_function(kernel, gemm, OPERAND_LEFT, "left_chunk", depth);
        emit_chunk_function(kernel, gemm, OPERAND_RIGHT, "right_chunk", depth);
    }
}

// Columns are shuffled as whole lines, and only for stores straight from registers.
static int run_of(const Gemm *gemm, const Problem *problem, const Tiling *tile) {
    int run =
        is_in_parts(tile) || problem->right_runs_across ? 2 : longest_run(tile->n / tile->warps_n);
    // A tensor map cannot end within the lines that it shuffles.
    while (tile->family == FAMILY_TMA &&
           !expr_is_multiple(group_size(&gemm->columns), (int64_t)4 * run)) {
        run /= 2;
    }
    return run;
}

void lower_gemm(const Lowering *lowering, const Node *node, const Gemm *gemm,
                const Problem *problem, const Tiling *tile) {
    Graph *graph = lowering->graph;
    int64_t cluster_depth = (int64_t)tile->k * tile->split;
    const Expr *steps =
        expr_ceil_divide(product_depth(gemm, problem->family), expr_integer(graph, cluster_depth));
    int run = run_of(gemm, problem, tile);
    bool is_persistent = tile->family == FAMILY_TMA;

    Kernel kernel = kernel_begin(lowering, &gemm->product);
    emit_activation(&kernel, gemm, &gemm->rows);
    kernel_define_as(&kernel, "Arithmetic", "arithmetic", FAMILIES[tile->family].arithmetic);
    kernel_define(&kernel, "TILE_K", tile->k);
    kernel_define(&kernel, "CHUNK_LENGTH", tiling_chunk(tile));
    kernel_define(&kernel, "IS_IN_PARTS", is_in_parts(tile));
    kernel_define(&kernel, "WARPS_M", tile->warps_m);
    kernel_define(&kernel, "WARPS_N", tile->warps_n);
    kernel_define(&kernel, "WARPS_K", tile->warps_k);
    kernel_define(&kernel, "STAGES", tile->stages);
    kernel_define(&kernel, "RUN", run);
    kernel_define(&kernel, "SWEPT_TILES", swept_tiles(tile, problem, lowering->device));
    kernel_define_size(&kernel, "depth_tiles", steps);
    kernel_define(&kernel, "COPIES_AHEAD", copies_ahead(tile, lowering->device));
    kernel_define(&kernel, "LEFT_IS_REREAD", problem->overlap > 1);
    kernel_define(&kernel, "RIGHT_RUNS_ACROSS", problem->right_runs_across);
    kernel_define(&kernel, "RIGHT_IS_CODES", problem->right_is_codes);
    define_operand_types(&kernel, node, gemm);
    emit_operands(&kernel, gemm, tile->family, expr_times(steps, cluster_depth));
    const Outlet outlet = {.tile_n = tile->n,
                           .most_lanes = is_in_parts(tile) ? MAX_LANES : run,
                           .early_sums = early_sums(tile, lowering->device)};
    const Expr *blocks = emit_tile_parts(&kernel, gemm, tile->m, tile->split, &outlet);
    int shared_bytes = tile->shared_bytes;
    if (is_persistent) {
        emit_maps(&kernel, node, gemm, tile, run);
        kernel_define_size(&kernel, "tiles", blocks);
    } else {
        const ImageTiles tiles = product_tiles(gemm, tile);
        shared_bytes = emit_statistics(&kernel, &tiles, shared_bytes);
    }
    bool waits_itself =
        define_weights_first(&kernel, gemm, is_persistent ? expr_integer(graph, 1) : blocks,
                             copies_ahead(tile, lowering->device));
    const KernelLaunch launch = {.family = is_persistent ? "persistent_gemm" : "gemm",
                                 .description = tile->name,
                                 .blocks = blocks,
                                 .threads = tiling_threads(tile),
                                 .shared_bytes = shared_bytes,
                                 .cluster_blocks = tile->split,
                                 .is_architecture_specific = uses_wgmma(tile->family),
                                 .is_persistent = is_persistent,
                                 .waits_itself = waits_itself};
    kernel_launch(&kernel, &launch);
}

const Expr *product_depth(const Gemm *gemm, Family family) {
    return family == FAMILY_FLOAT32 ? group_size(&gemm->depth) : padded_depth(gemm);
}
