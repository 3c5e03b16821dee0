#include "builder/targets/cuda/products/chunks.h"

#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/products/stored_operands.h"

int chunk_length(const Gemm *gemm) {
    return gemm_is_int8(gemm) ? INT8_CHUNK : HALF_CHUNK;
}

static const Expr *depth_in_chunks(const Gemm *gemm) {
    AxisGroup depth = gemm->depth;
    depth.lanes = chunk_length(gemm);
    return group_size(&depth);
}

const Expr *padded_depth(const Gemm *gemm) {
    return expr_times(depth_in_chunks(gemm), chunk_length(gemm));
}

const Expr *chunk_lane(const Expr *length, int lanes) {
    return expr_index(AXIS_LANE,
                      expr_integer(length->graph, length->max < lanes ? length->max : lanes));
}

static Chunks cut(const Gemm *gemm, OperandSide side, const Expr *operand, bool runs_across,
                  const Expr *step) {
    AxisGroup lines = side == OPERAND_LEFT ? gemm->rows : gemm->columns;
    AxisGroup depth = gemm->depth;
    AxisGroup *along = runs_across ? &lines : &depth;
    along->lanes = chunk_length(gemm);
    const Expr *length = group_last_extent(along);
    const Expr *lane = chunk_lane(length, along->lanes);
    const Expr *line =
        expr_index(side == OPERAND_LEFT ? AXIS_ROW : AXIS_COLUMN, group_size(&lines));

    const Expr *indices[MAX_AXES];
    gemm_batch_indices(gemm, indices);
    move_indices(&lines, line, runs_across ? lane : NULL, indices);
    move_indices(&depth, step, runs_across ? NULL : lane, indices);

    const Expr *chunks_in_run = expr_ceil_divide(length, expr_integer(step->graph, along->lanes));
    return (Chunks){.value = value_at(&gemm->product, operand, indices),
                    .length = length,
                    .chunk = expr_modulo(runs_across ? line : step, chunks_in_run),
                    .lanes = along->lanes};
}

const Expr *chunk_start(const Expr *read, const Chunks *chunks) {
    const Expr *start = NULL;
    const Expr *stride = NULL;
    thimble_type type = read->tensor->stored_type;
    bool has_chunk_type =
        read->type == VALUE_INTEGER ? type_is_byte(type) : type == read->graph->half_type;
    bool is_chunk = has_chunk_type && !(read->arguments[0]->axes >> AXIS_LANE & 1) &&
                    expr_split_linear(read->arguments[1], AXIS_LANE, &start, &stride) &&
                    expr_is(stride, chunks->length->max > 1) &&
                    expr_is_multiple(start, chunks->lanes);
    return is_chunk ? start : NULL;
}

static bool is_chunked(const Expr *value, const Chunks *chunks) {
    if (value->op == OP_SELECT) {
        return !(value->arguments[0]->axes >> AXIS_LANE & 1) &&
               is_chunked(value->arguments[1], chunks) && is_chunked(value->arguments[2], chunks);
    }
    return expr_is(value, 0) || (value->op == OP_READ && chunk_start(value, chunks));
}

bool chunks_are_readable(const Chunks *chunks) {
    return chunks->value->contents & HAS_LOAD && is_chunked(chunks->value, chunks);
}

bool can_cut(const Gemm *gemm, OperandSide side, const Expr *operand, bool runs_across) {
    enum {
        PAST_THE_END = 1024 // kernels step past the operand's end, so its guards must not fold away
    };
    const Expr *step = expr_index(AXIS_TERM, expr_plus(padded_depth(gemm), PAST_THE_END));
    Chunks chunks = cut(gemm, side, operand, runs_across, step);
    return chunks_are_readable(&chunks);
}

bool right_runs_across(const Gemm *gemm) {
    return !gemm->quantized.matrix && !can_cut(gemm, OPERAND_RIGHT, gemm->product.right, false);
}

bool mma_can_read(const Gemm *gemm, OperandSide side, const Expr *operand) {
    bool may_run_across = side == OPERAND_RIGHT && gemm->depth.count == 1;
    return can_cut(gemm, side, operand, false) ||
           (may_run_across && can_cut(gemm, side, operand, true));
}

Chunks chunks_along_depth(const Gemm *gemm, OperandSide side) {
    return cut(gemm, side, gemm_operand(gemm, side), false,
               expr_index(AXIS_TERM, depth_in_chunks(gemm)));
}

// ---- Code ----

// Returns the text of a pointer, or NULL where the value is 0. Sets the condition for reading
// there.
static const char *emit_address(Scope *body, Kernel *kernel, const Expr *value,
                                const Chunks *chunks, const Expr **is_valid) {
    Work *work = kernel->code.work;
    if (value->op == OP_READ) {
        *is_valid = value->arguments[0];
        const char *offset = emit_value(body, chunk_start(value, chunks));
        return work_format(work, "%s + %s", kernel_tensor(kernel, value->tensor), offset);
    }
    if (value->op != OP_SELECT) {
        *is_valid = expr_integer(value->graph, 0);
        return NULL;
    }
    const Expr *valid_if_true;
    const Expr *valid_if_false;
    const char *if_true = emit_address(body, kernel, value->arguments[1], chunks, &valid_if_true);
    const char *if_false = emit_address(body, kernel, value->arguments[2], chunks, &valid_if_false);
    *is_valid = expr_select(value->arguments[0], valid_if_true, valid_if_false);
    if (!if_true || !if_false) {
        return if_true ? if_true : if_false;
    }
    return work_format(work, "(%s ? %s : %s)", emit_value(body, value->arguments[0]), if_true,
                       if_false);
}

static bool is_narrow(const Chunks *chunks) {
    return chunks->value->type == VALUE_INTEGER && chunks->lanes == HALF_CHUNK;
}

// Narrow weights are packed, so they have zeros up to a whole chunk.
static bool may_be_cut(const Chunks *chunks) {
    return !is_narrow(chunks) && !expr_is_multiple(chunks->length, chunks->lanes);
}

void emit_chunk_return(Scope *body, Kernel *kernel, const Chunks *chunks, const Expr *exists) {
    Graph *graph = exists->graph;
    const Expr *is_valid;
    const char *address = emit_address(body, kernel, chunks->value, chunks, &is_valid);
    const Expr *count = expr_integer(graph, chunks->lanes);
    if (may_be_cut(chunks)) {
        count = expr_min(count,
                         expr_subtract(chunks->length, expr_times(chunks->chunk, chunks->lanes)));
    }
    const Expr *bytes = expr_times(count, chunks->value->type == VALUE_INTEGER ? 1 : 2);
    const Expr *none = expr_integer(graph, 0);
    bytes = expr_select(is_valid, expr_select(exists, bytes, none), none);
    // An address is not looked at when no bytes are read, so it may be out of range.
    emit_line(body, "return {%s, (int)%s%s};", address ? address : "0", emit_value(body, bytes),
              may_be_cut(chunks) ? ", true" : "");
}

static const char *emit_pointer(Scope *body, Kernel *kernel, Tensor *tensor, const Expr *line,
                                const Expr *index) {
    const Expr *offset = expr_add(expr_multiply(line, tensor->shape.dims[1]), index);
    return work_format(kernel->code.work, "%s + %s", kernel_tensor(kernel, tensor),
                       emit_value(body, offset));
}

// For a CodeChunk of kernels/codes.cuh.
static void emit_code_function(Kernel *kernel, const Gemm *gemm, const char *name,
                               const Expr *depth) {
    Graph *graph = depth->graph;
    const QuantizedMatrix *matrix = gemm->quantized.matrix;
    const Expr *step =
        expr_index(AXIS_TERM, expr_floor_divide(depth, expr_integer(graph, HALF_CHUNK)));
    const Expr *line = expr_add(node_window(&gemm->product, gemm->column_axis).begin,
                                expr_index(AXIS_COLUMN, group_size(&gemm->columns)));
    const Expr *word = expr_times(step, HALF_CHUNK * matrix->bits / CODE_WORD_BITS);
    const Expr *block = expr_floor_divide(step, expr_integer(graph, matrix->block / HALF_CHUNK));
    const char *type =
        work_format(graph->work, "CodeChunk<%d, %s, %s>", matrix->bits,
                    element_type_name(matrix->scales->stored_type),
                    element_type_name(matrix->zeros ? matrix->zeros->stored_type : THIMBLE_UINT8));
    Scope *body = open_operand_function(kernel, type, name, OPERAND_RIGHT);
    const char *words = emit_pointer(body, kernel, matrix->words, line, word);
    const char *scale = emit_pointer(body, kernel, matrix->scales, line, block);
    const char *zero = matrix->zeros ? emit_pointer(body, kernel, matrix->zeros, line, block) : "0";
    emit_line(body, "return {%s, %s, %s, %d, %s, (int)%s};", words, scale, zero,
              matrix->zeros ? 0 : matrix->zero, matrix->zeros ? "true" : "false",
              emit_value(body, expr_less(step, depth_in_chunks(gemm))));
    close_scope(body);
}

void emit_chunk_function(Kernel *kernel, const Gemm *gemm, OperandSide side, const char *name,
                         const Expr *depth) {
    if (side == OPERAND_RIGHT && gemm->quantized.matrix) {
        emit_code_function(kernel, gemm, name, depth);
        return;
    }
    bool runs_across = side == OPERAND_RIGHT && right_runs_across(gemm);
    const Expr *unit = expr_integer(depth->graph, runs_across ? 1 : chunk_length(gemm));
    const Expr *step = expr_index(AXIS_TERM, expr_floor_divide(depth, unit));
    const Expr *steps = runs_across ? group_size(&gemm->depth) : depth_in_chunks(gemm);
    Chunks chunks = cut(gemm, side, gemm_operand(gemm, side), runs_across, step);
    Scope *body =
        open_operand_function(kernel, is_narrow(&chunks) ? "NarrowChunk" : "Chunk", name, side);
    emit_chunk_return(body, kernel, &chunks, expr_less(step, steps));
    close_scope(body);
}

void define_operand_types(Kernel *kernel, const Node *node, const Gemm *gemm) {
    kernel_define(kernel, "RIGHT_IS_NARROW", gemm_has_narrow_weights(gemm));
    kernel_define(kernel, "LEFT_IS_SIGNED", gemm_is_int8(gemm) && has_signed_bytes(node));
}

bool define_weights_first(Kernel *kernel, const Gemm *gemm, const Expr *blocks, bool is_able) {
    // Later blocks have no kernel to wait for, and this order only delays their first step.
    enum {
        MOST_BLOCKS_FOR_EACH = 4
    };
    const Lowering *lowering = kernel->lowering;
    bool is_first = is_able && kernel_can_wait_itself(kernel) &&
                    value_is_constant(gemm->product.right) &&
                    plan_estimate(lowering->plan, blocks) <=
                        (int64_t)MOST_BLOCKS_FOR_EACH * lowering->device->multiprocessors;
    kernel_define(kernel, "WEIGHTS_COME_FIRST", is_first);
    return is_first;
}
