// Products in float32: generates what kernels/gemm_simt.cu needs.
#include "builder/cuda/epilogue.h"
#include "builder/cuda/products.h"
#include "builder/ir/layout.h"

typedef struct SimtTile {
    int m;
    int n;
    int k;
    int parts;
} SimtTile;

// From the one that reuses its operands most to the one that makes the most blocks.
static const SimtTile TILES[] = {
    {64, 64, 16, 1}, {128, 32, 16, 1}, {128, 16, 16, 1}, {32, 32, 32, 4}, {16, 16, 64, 8},
};

static SimtTile choose_tile(const DeviceTraits *device, const Gemm *gemm) {
    int64_t batch = expr_typical(group_size(&gemm->batch));
    int64_t rows = expr_typical(group_size(&gemm->rows));
    int64_t columns = expr_typical(group_size(&gemm->columns));
    size_t index = 0;
    for (; index + 1 < COUNT_OF(TILES); index++) {
        const SimtTile *tile = &TILES[index];
        int64_t blocks =
            batch * ((rows + tile->m - 1) / tile->m) * ((columns + tile->n - 1) / tile->n);
        bool is_half_empty = 2 * rows <= tile->m || (2 * columns <= tile->n && tile->n > 16);
        bool is_too_narrow = tile->m > tile->n && columns > tile->n;
        if (blocks >= device->multiprocessors && !is_half_empty && !is_too_narrow) {
            break;
        }
    }
    return TILES[index];
}

// Whether stepping through the depth, and not through rows or columns, moves least in memory.
static bool runs_deep(const Gemm *gemm, const Expr *operand) {
    ExprList reads = {0};
    expr_collect_loads(apply_layouts(operand), &reads);
    if (reads.count == 0) {
        return true;
    }
    const Node *product = &gemm->product;
    const Expr *offset = reads.items[reads.count - 1]->arguments[1];
    int order[MAX_AXES];
    order_by_strides(offset, product->extents, product->axis_count, order);
    int place = product->axis_count - 1;
    while (place > 0 && !(offset->axes >> order[place] & 1)) {
        place--;
    }
    return order[place] == gemm->depth.axes[gemm->depth.count - 1];
}

static void emit_operand(Kernel *kernel, const Gemm *gemm, OperandSide side,
                         const Expr *padded_depth) {
    bool is_left = side == OPERAND_LEFT;
    const Expr *operand = is_left ? gemm->product.left : gemm->product.right;
    const AxisGroup *lines = is_left ? &gemm->rows : &gemm->columns;
    const Expr *depth = expr_index(AXIS_TERM, padded_depth);
    const Expr *indices[MAX_AXES];
    gemm_batch_indices(gemm, indices);
    move_indices(lines, expr_index(is_left ? AXIS_ROW : AXIS_COLUMN, group_size(lines)), NULL,
                 indices);
    move_indices(&gemm->depth, depth, NULL, indices);
    const Expr *value = expr_guard(value_at(&gemm->product, operand, indices),
                                   expr_less(depth, group_size(&gemm->depth)));

    kernel_define(kernel, is_left ? "LEFT_RUNS_DEEP" : "RIGHT_RUNS_DEEP", runs_deep(gemm, operand));
    Scope *body =
        open_operand_function(kernel, "float", is_left ? "left_element" : "right_element", side);
    emit_line(body, "return %s;", emit_value(body, value));
    close_scope(body);
}

void lower_simt(const Lowering *lowering, const Gemm *gemm) {
    Graph *graph = lowering->graph;
    SimtTile tile = choose_tile(lowering->device, gemm);
    const Expr *depth_tiles =
        expr_ceil_divide(group_size(&gemm->depth), expr_integer(graph, tile.k));

    Kernel kernel = kernel_begin(lowering, &gemm->product);
    kernel_define(&kernel, "TILE_K", tile.k);
    kernel_define(&kernel, "PARTS", tile.parts);
    kernel_define_size(&kernel, "DEPTH_TILES", depth_tiles);
    emit_operand(&kernel, gemm, OPERAND_LEFT, expr_times(depth_tiles, tile.k));
    emit_operand(&kernel, gemm, OPERAND_RIGHT, expr_times(depth_tiles, tile.k));
    const Expr *blocks = emit_tile_parts(&kernel, gemm, tile.m, tile.n, 1, MAX_LANES);

    int operand_floats = tile.k * (tile.m + 4 + tile.n + 4);
    int sum_floats = tile.parts * tile.m * (tile.n + 8);
    const char *description =
        work_format(graph->work, "%s float32 %dx%dx%d",
                    gemm->product.kind == NODE_CONV ? "conv" : "matmul", tile.m, tile.n, tile.k);
    kernel_launch(&kernel,
                  &(Launch){"gemm_simt", description, blocks, tile.m * tile.n / 16 * tile.parts,
                            4 * (operand_floats > sum_floats ? operand_floats : sum_floats)});
}
