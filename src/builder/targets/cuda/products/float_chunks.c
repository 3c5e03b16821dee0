#include "builder/targets/cuda/products/float_chunks.h"

#include "builder/ir/layout.h"

enum {
    FLOAT_CHUNK = 4
};

bool runs_deep(const Gemm *gemm, OperandSide side) {
    ExprList reads = {0};
    expr_collect_loads(apply_layouts(gemm_operand(gemm, side)), &reads);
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

// Where the channels fill whole chunks, a chunk's lanes share a tap and become one wide read.
// Otherwise chunks run on from tap to tap, so that an image's three channels waste nothing.
static const Expr *value_of_lane(const Gemm *gemm, OperandSide side, const Expr *chunk, int lane) {
    bool is_left = side == OPERAND_LEFT;
    const AxisGroup *lines = is_left ? &gemm->rows : &gemm->columns;
    AxisGroup depth = gemm->depth;
    bool has_lanes = expr_is_multiple(group_last_extent(&depth), FLOAT_CHUNK);
    depth.lanes = has_lanes ? FLOAT_CHUNK : 1;
    const Expr *point = has_lanes ? chunk : expr_plus(expr_times(chunk, FLOAT_CHUNK), lane);

    const Expr *indices[MAX_AXES];
    gemm_batch_indices(gemm, indices);
    move_indices(lines, expr_index(is_left ? AXIS_ROW : AXIS_COLUMN, group_size(lines)), NULL,
                 indices);
    move_indices(&depth, point, has_lanes ? expr_integer(chunk->graph, lane) : NULL, indices);
    return expr_guard(value_at(&gemm->product, gemm_operand(gemm, side), indices),
                      expr_less(point, group_size(&depth)));
}

void emit_float_chunk_function(Kernel *kernel, const Gemm *gemm, OperandSide side, const char *name,
                               const Expr *depth) {
    Graph *graph = depth->graph;
    const Expr *chunk =
        expr_index(AXIS_TERM, expr_floor_divide(depth, expr_integer(graph, FLOAT_CHUNK)));
    ExprList lanes = {0};
    for (int lane = 0; lane < FLOAT_CHUNK; lane++) {
        LIST_PUSH(graph->work, lanes, value_of_lane(gemm, side, chunk, lane));
    }
    Scope *body = open_operand_function(kernel, "uint4", name, side);
    const char *const *names = emit_values(body, &lanes);
    emit_line(body, "return words_of(%s, %s, %s, %s);", names[0], names[1], names[2], names[3]);
    close_scope(body);
}
