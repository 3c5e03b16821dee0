// Products on tensor cores: generates what kernels/gemm_mma.cu needs. Its operands arrive by
// cp.async, so each must be readable as aligned chunks of 8 consecutive halves.
#include "builder/cuda/gemm.h"
#include "builder/cuda/mma_tile.h"
#include "builder/ir/node.h"

enum {
    CHUNK = 8
};

// One way to cut an operand into chunks.
typedef struct Chunks {
    const Expr *value; // at one lane of a chunk
    const Expr *bytes;
    const Expr *exists; // false past the end of the depth
} Chunks;

static AxisGroup in_chunks(AxisGroup group) {
    group.lanes = CHUNK;
    return group;
}

// The depth that the kernel steps through: each run of channels is rounded up to whole chunks.
static const Expr *padded_depth(const Gemm *gemm) {
    AxisGroup depth = in_chunks(gemm->depth);
    return expr_times(group_size(&depth), CHUNK);
}

// `steps` bounds the kernel's index into the depth, which may pass its end.
static Chunks cut(const Gemm *gemm, OperandSide side, const Expr *operand, bool runs_across,
                  const Expr *steps) {
    const Node *product = &gemm->product;
    Graph *graph = operand->graph;
    AxisGroup lines = side == OPERAND_LEFT ? gemm->rows : gemm->columns;
    AxisGroup depth = gemm->depth;
    AxisGroup *along = runs_across ? &lines : &depth;
    along->lanes = CHUNK;
    const Expr *length = group_last_extent(along);
    const Expr *lane =
        expr_index(AXIS_LANE, expr_integer(graph, length->max < CHUNK ? length->max : CHUNK));
    const Expr *line =
        expr_index(side == OPERAND_LEFT ? AXIS_ROW : AXIS_COLUMN, group_size(&lines));
    const Expr *step = expr_index(AXIS_TERM, steps);

    const Expr *indices[MAX_AXES];
    gemm_batch_indices(gemm, indices);
    move_indices(&lines, line, runs_across ? lane : NULL, indices);
    move_indices(&depth, step, runs_across ? NULL : lane, indices);

    const Expr *chunks_in_run = expr_ceil_divide(length, expr_integer(graph, CHUNK));
    const Expr *chunk = expr_modulo(runs_across ? line : step, chunks_in_run);
    const Expr *left = expr_subtract(length, expr_times(chunk, CHUNK));
    const Expr *count = expr_integer(graph, CHUNK);
    count = expr_is_multiple(length, CHUNK) ? count : expr_min(left, count);
    return (Chunks){value_at(product, operand, indices), expr_times(count, 2),
                    expr_less(step, group_size(&depth))};
}

// A read's offset for lane 0, or NULL unless its lanes are consecutive and aligned.
static const Expr *chunk_start(const Expr *read, bool has_lanes) {
    const Expr *start = NULL;
    const Expr *stride = NULL;
    bool is_chunk = read->tensor->stored_type == THIMBLE_FLOAT16 &&
                    !(read->arguments[0]->axes >> AXIS_LANE & 1) &&
                    expr_split_linear(read->arguments[1], AXIS_LANE, &start, &stride) &&
                    expr_is(stride, has_lanes) && expr_is_multiple(start, CHUNK);
    return is_chunk ? start : NULL;
}

static bool is_chunked(const Expr *value, bool has_lanes) {
    if (value->op == OP_SELECT) {
        return !(value->arguments[0]->axes >> AXIS_LANE & 1) &&
               is_chunked(value->arguments[1], has_lanes) &&
               is_chunked(value->arguments[2], has_lanes);
    }
    return expr_is(value, 0) || (value->op == OP_READ && chunk_start(value, has_lanes));
}

static bool has_lanes(const Gemm *gemm, bool runs_across) {
    return group_last_extent(runs_across ? &gemm->columns : &gemm->depth)->max > 1;
}

static bool can_cut(const Gemm *gemm, OperandSide side, const Expr *operand, bool runs_across) {
    const Expr *steps = expr_plus(padded_depth(gemm), 1024);
    const Expr *value = cut(gemm, side, operand, runs_across, steps).value;
    return value->contents & HAS_LOAD && is_chunked(value, has_lanes(gemm, runs_across));
}

bool mma_can_read(const Gemm *gemm, OperandSide side, const Expr *operand) {
    bool may_run_across = side == OPERAND_RIGHT && gemm->depth.count == 1;
    return can_cut(gemm, side, operand, false) ||
           (may_run_across && can_cut(gemm, side, operand, true));
}

// ---- Code ----

// Returns the text of a pointer, or NULL where the value is 0. Sets the condition for reading
// there.
static const char *emit_address(Scope *body, Kernel *kernel, const Expr *value, bool lanes,
                                const Expr **is_valid) {
    Work *work = kernel->code.work;
    if (value->op == OP_READ) {
        *is_valid = value->arguments[0];
        const char *offset = emit_value(body, chunk_start(value, lanes));
        return work_format(work, "%s + %s", kernel_tensor(kernel, value->tensor), offset);
    }
    if (value->op != OP_SELECT) {
        *is_valid = expr_integer(value->graph, 0);
        return NULL;
    }
    const Expr *valid_if_true;
    const Expr *valid_if_false;
    const char *if_true = emit_address(body, kernel, value->arguments[1], lanes, &valid_if_true);
    const char *if_false = emit_address(body, kernel, value->arguments[2], lanes, &valid_if_false);
    *is_valid = expr_select(value->arguments[0], valid_if_true, valid_if_false);
    if (!if_true || !if_false) {
        return if_true ? if_true : if_false;
    }
    return work_format(work, "(%s ? %s : %s)", emit_value(body, value->arguments[0]), if_true,
                       if_false);
}

static void emit_operand(Kernel *kernel, const Gemm *gemm, OperandSide side, bool runs_across,
                         const Expr *steps) {
    bool is_left = side == OPERAND_LEFT;
    const Expr *operand = is_left ? gemm->product.left : gemm->product.right;
    Chunks chunks = cut(gemm, side, operand, runs_across, steps);
    Scope *body =
        open_operand_function(kernel, "Chunk", is_left ? "left_chunk" : "right_chunk", side);
    const Expr *is_valid;
    const char *address =
        emit_address(body, kernel, chunks.value, has_lanes(gemm, runs_across), &is_valid);
    const Expr *bytes = expr_select(expr_and(chunks.exists, is_valid), chunks.bytes,
                                    expr_integer(operand->graph, 0));
    // An address is not looked at when no bytes are read, so it may be out of range.
    emit_line(body, "return Chunk{%s, (int)%s};", address ? address : "0", emit_value(body, bytes));
    close_scope(body);
}

static MmaProblem describe(const Gemm *gemm) {
    const Expr *depth = padded_depth(gemm);
    const Node *product = &gemm->product;
    uint32_t taps = product->reduced & ~(1U << gemm->depth.axes[gemm->depth.count - 1]);
    int64_t overlap = expr_typical(node_extent_product(product, taps));
    for (int axis = 0; axis + 1 < gemm->depth.count; axis++) {
        overlap /= product->conv.strides[axis];
    }
    return (MmaProblem){.batch = expr_typical(group_size(&gemm->batch)),
                        .rows = expr_typical(group_size(&gemm->rows)),
                        .columns = expr_typical(group_size(&gemm->columns)),
                        .depth = expr_typical(depth),
                        .depth_is_fixed = expr_is_constant(depth),
                        .right_runs_across = !can_cut(gemm, OPERAND_RIGHT, product->right, false),
                        .taps = overlap > 1 ? overlap : 1};
}

void lower_mma(const Lowering *lowering, const Gemm *gemm) {
    Graph *graph = lowering->graph;
    MmaProblem problem = describe(gemm);
    MmaTile tile = choose_mma_tile(&problem, lowering->device);
    const Expr *depth_tiles = expr_ceil_divide(padded_depth(gemm), expr_integer(graph, tile.k));
    const Expr *chunk_steps = expr_times(depth_tiles, tile.k / CHUNK);

    Kernel kernel = kernel_begin(lowering, &gemm->product);
    kernel_define(&kernel, "TILE_K", tile.k);
    kernel_define(&kernel, "WARPS_M", tile.warps_m);
    kernel_define(&kernel, "WARPS_N", tile.warps_n);
    kernel_define(&kernel, "WARPS_K", tile.warps_k);
    kernel_define(&kernel, "STAGES", tile.stages);
    kernel_define_size(&kernel, "DEPTH_TILES", depth_tiles);
    kernel_define(&kernel, "LEFT_IS_REREAD", problem.taps > 1);
    kernel_define(&kernel, "RIGHT_RUNS_ACROSS", problem.right_runs_across);
    emit_operand(&kernel, gemm, OPERAND_LEFT, false, chunk_steps);
    emit_operand(&kernel, gemm, OPERAND_RIGHT, problem.right_runs_across,
                 expr_times(chunk_steps, problem.right_runs_across ? CHUNK : 1));
    const Expr *blocks = emit_tile_parts(&kernel, gemm, tile.m, tile.n);

    const char *description =
        work_format(graph->work, "%s mma %lldx%lldx%lldx%lld in %dx%dx%d",
                    gemm->product.kind == NODE_CONV ? "conv" : "matmul", (long long)problem.batch,
                    (long long)problem.rows, (long long)problem.columns, (long long)problem.depth,
                    tile.m, tile.n, tile.k);
    int threads = 32 * tile.warps_m * tile.warps_n * tile.warps_k;
    kernel_launch(&kernel, &(Launch){"gemm_mma", description, blocks, threads, tile.shared_bytes});
}
