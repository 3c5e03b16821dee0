#include "builder/cuda/chunks.h"

#include "builder/ir/node.h"

static AxisGroup in_chunks(AxisGroup group) {
    group.lanes = CHUNK;
    return group;
}

const Expr *padded_depth(const Gemm *gemm) {
    AxisGroup depth = in_chunks(gemm->depth);
    return expr_times(group_size(&depth), CHUNK);
}

const Expr *chunk_lane(const Expr *length) {
    return expr_index(AXIS_LANE,
                      expr_integer(length->graph, length->max < CHUNK ? length->max : CHUNK));
}

const Expr *chunk_bytes(const Expr *length, const Expr *chunk) {
    const Expr *whole = expr_integer(length->graph, CHUNK);
    const Expr *rest = expr_subtract(length, expr_times(chunk, CHUNK));
    return expr_times(expr_is_multiple(length, CHUNK) ? whole : expr_min(rest, whole), 2);
}

static Chunks cut(const Gemm *gemm, OperandSide side, const Expr *operand, bool runs_across,
                  const Expr *steps) {
    const Node *product = &gemm->product;
    Graph *graph = operand->graph;
    AxisGroup lines = side == OPERAND_LEFT ? gemm->rows : gemm->columns;
    AxisGroup depth = gemm->depth;
    AxisGroup *along = runs_across ? &lines : &depth;
    along->lanes = CHUNK;
    const Expr *length = group_last_extent(along);
    const Expr *lane = chunk_lane(length);
    const Expr *line =
        expr_index(side == OPERAND_LEFT ? AXIS_ROW : AXIS_COLUMN, group_size(&lines));
    const Expr *step = expr_index(AXIS_TERM, steps);

    const Expr *indices[MAX_AXES];
    gemm_batch_indices(gemm, indices);
    move_indices(&lines, line, runs_across ? lane : NULL, indices);
    move_indices(&depth, step, runs_across ? NULL : lane, indices);

    const Expr *chunks_in_run = expr_ceil_divide(length, expr_integer(graph, CHUNK));
    const Expr *chunk = expr_modulo(runs_across ? line : step, chunks_in_run);
    const Expr *bytes = expr_select(expr_less(step, group_size(&depth)), chunk_bytes(length, chunk),
                                    expr_integer(graph, 0));
    return (Chunks){value_at(product, operand, indices), bytes, length->max > 1,
                    !expr_is_multiple(length, CHUNK)};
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

bool chunks_are_readable(const Chunks *chunks) {
    return chunks->value->contents & HAS_LOAD && is_chunked(chunks->value, chunks->has_lanes);
}

bool can_cut(const Gemm *gemm, OperandSide side, const Expr *operand, bool runs_across) {
    const Expr *steps = expr_plus(padded_depth(gemm), 1024);
    Chunks chunks = cut(gemm, side, operand, runs_across, steps);
    return chunks_are_readable(&chunks);
}

bool right_runs_across(const Gemm *gemm) {
    return !can_cut(gemm, OPERAND_RIGHT, gemm->product.right, false);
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

void emit_chunk_return(Scope *body, Kernel *kernel, const Chunks *chunks) {
    const Expr *is_valid;
    const char *address = emit_address(body, kernel, chunks->value, chunks->has_lanes, &is_valid);
    const Expr *bytes = expr_select(is_valid, chunks->bytes, expr_integer(is_valid->graph, 0));
    // An address is not looked at when no bytes are read, so it may be out of range.
    emit_line(body, "return Chunk{%s, (int)%s, %s};", address ? address : "0",
              emit_value(body, bytes), chunks->may_be_cut ? "true" : "false");
}

void emit_chunk_function(Kernel *kernel, const Gemm *gemm, OperandSide side, const char *name,
                         const Expr *depth) {
    const Expr *operand = gemm_operand(gemm, side);
    bool runs_across = side == OPERAND_RIGHT && right_runs_across(gemm);
    const Expr *steps =
        expr_floor_divide(depth, expr_integer(depth->graph, runs_across ? 1 : CHUNK));
    Chunks chunks = cut(gemm, side, operand, runs_across, steps);
    Scope *body = open_operand_function(kernel, "Chunk", name, side);
    emit_chunk_return(body, kernel, &chunks);
    close_scope(body);
}
