#include "builder/targets/cuda/products/tensor_maps.h"

#include "base/element.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/products/chunks.h"

enum {
    LINE_BYTES = 128,
    FURTHEST_CORNER = 127,
    LONGEST_STEP = 8
};

static bool is_known_to_host(const Lowering *lowering, const Expr *x) {
    return expr_is_size(x) && !has_device_size(plan_device_sizes(lowering->plan), x);
}

// Starts a map of what `read` reads, in which these axes of its domain follow the innermost one.
// Returns false unless it is evenly spaced along them, and nothing else moves it.
static bool map_axes(const Lowering *lowering, const Expr *read, const Expr *offset,
                     const int *axes, const Expr *const *extents, int rank, TensorMap *map) {
    int bytes = (int)type_size(read->tensor->stored_type);
    *map = (TensorMap){read->tensor, .rank = rank, .axes = {{expr_times(extents[0], bytes)}}};
    map->axes[0].box = LINE_BYTES;
    for (int i = 1; i < rank; i++) {
        const Expr *stride = NULL;
        if (!expr_split_linear(offset, axes[i], &offset, &stride)) {
            return false;
        }
        // An axis of one element may have any stride.
        stride = expr_is(extents[i], 1) ? expr_integer(read->graph, CHUNK_BYTES)
                                        : expr_times(stride, bytes);
        if (stride->min < 0 || expr_is(stride, 0) || !expr_is_multiple(stride, CHUNK_BYTES) ||
            !is_known_to_host(lowering, stride) || !is_known_to_host(lowering, extents[i])) {
            return false;
        }
        map->axes[i].extent = extents[i];
        map->axes[i].stride = stride;
    }
    map->offset = expr_times(offset, bytes);
    return expr_is(read->arguments[0], 1) && expr_is_constant(extents[0]) &&
           is_known_to_host(lowering, offset) && expr_is_multiple(map->offset, CHUNK_BYTES);
}

static bool map_matrix(const Lowering *lowering, const Gemm *gemm, OperandSide side,
                       TensorMap *map) {
    const Chunks chunks = chunks_along_depth(gemm, side);
    const Expr *start = chunks.value->op == OP_READ ? chunk_start(chunks.value, &chunks) : NULL;
    const Expr *stride = NULL;
    // Only a constant is known to have zeros between its runs of channels.
    bool is_one_run = group_size(&gemm->depth) == chunks.length;
    bool has_gaps = !is_one_run && !expr_is_multiple(chunks.length, chunks.lanes);
    if (!start || (has_gaps && !value_is_constant(gemm_operand(gemm, side))) ||
        !expr_split_linear(start, AXIS_TERM, &start, &stride) || !expr_is(stride, chunks.lanes)) {
        return false;
    }
    const int axes[] = {AXIS_TERM, side == OPERAND_LEFT ? AXIS_ROW : AXIS_COLUMN};
    const Expr *extents[] = {is_one_run ? chunks.length : padded_depth(gemm),
                             group_size(side == OPERAND_LEFT ? &gemm->rows : &gemm->columns)};
    return map_axes(lowering, chunks.value, start, axes, extents, 2, map);
}

// A convolution's input, which the accelerator unfolds as it reads (im2col). A line must be part of
// one tap.
static bool map_windows(const Lowering *lowering, const Node *node, const Gemm *gemm,
                        TensorMap *map) {
    static const int AXES[] = {1, 3, 2, 0};
    const Convolution *conv = &node->conv;
    if (node->kind != NODE_CONV || conv->input.rank != 4 || conv->groups != 1 || gemm->fill) {
        return false;
    }
    const Expr *read = apply_layouts(node->left);
    const Expr *start = NULL;
    const Expr *stride = NULL;
    const Expr *extents[COUNT_OF(AXES)];
    bool is_whole = true;
    for (size_t i = 0; i < COUNT_OF(AXES); i++) {
        extents[i] = conv->input.dims[AXES[i]];
        is_whole &= !node->windows[i].begin && !node->windows[i].extent && extents[i]->min > 0;
    }
    if (!is_whole || read->op != OP_READ ||
        !expr_split_linear(read->arguments[1], 1, &start, &stride) || !expr_is(stride, 1) ||
        !map_axes(lowering, read, start, AXES, extents, COUNT_OF(AXES), map) ||
        !expr_is_multiple(map->axes[0].extent, LINE_BYTES)) {
        return false;
    }
    bool fits = true;
    for (int i = 1; i <= 2; i++) {
        int axis = AXES[i];
        int64_t step = conv->strides[axis - 2];
        const Expr *first = expr_times(conv->pads_before[axis - 2], -1);
        const Expr *last = expr_add(first, expr_times(expr_plus(node->extents[axis], -1), step));
        const Expr *beyond = expr_subtract(last, expr_plus(extents[i], -1));
        map->axes[i].box = (int)step;
        map->corners[0][i - 1] = first;
        map->corners[1][i - 1] = beyond;
        fits &= step <= LONGEST_STEP && expr_is_constant(first) && first->min >= -FURTHEST_CORNER &&
                first->max <= 0 && beyond->min >= -FURTHEST_CORNER &&
                beyond->max <= FURTHEST_CORNER &&
                (conv->weights.dims[axis]->max - 1) * conv->dilations[axis - 2] <= FURTHEST_CORNER;
    }
    return fits;
}

void describe_maps(const Lowering *lowering, const Node *node, const Gemm *gemm, Problem *problem) {
    TensorMap map;
    problem->suits_tma = !gemm->activation && !gemm->quantized.matrix &&
                         !gemm_has_narrow_weights(gemm) && !problem->right_runs_across &&
                         gemm->batch.count == 0 &&
                         expr_is_multiple(group_size(&gemm->columns), 8) &&
                         is_known_to_host(lowering, group_size(&gemm->rows)) &&
                         map_matrix(lowering, gemm, OPERAND_RIGHT, &map);
    problem->left_is_mapped =
        problem->suits_tma &&
        (map_matrix(lowering, gemm, OPERAND_LEFT, &map) || map_windows(lowering, node, gemm, &map));
}

static void define_windows(Kernel *kernel, const Node *node, const TensorMap *map) {
    const Convolution *conv = &node->conv;
    kernel_define(kernel, "TAP_STEPS", (int)(map->axes[0].extent->max / LINE_BYTES));
    kernel_define(kernel, "TAPS_X", (int)conv->weights.dims[3]->max);
    for (int axis = 2; axis <= 3; axis++) {
        Work *work = kernel->code.work;
        char letter = axis == 2 ? 'Y' : 'X';
        kernel_define(kernel, work_format(work, "STRIDE_%c", letter), (int)conv->strides[axis - 2]);
        kernel_define(kernel, work_format(work, "DILATION_%c", letter),
                      (int)conv->dilations[axis - 2]);
        kernel_define(kernel, work_format(work, "PAD_%c", letter),
                      (int)conv->pads_before[axis - 2]->max);
        kernel_define_size(kernel, axis == 2 ? "height" : "width", node->extents[axis]);
    }
}

static void emit_left_map(Kernel *kernel, const Node *node, const Gemm *gemm, const Tiling *tile) {
    TensorMap map;
    const char *form = "LeftForm::CHUNKS";
    if (map_matrix(kernel->lowering, gemm, OPERAND_LEFT, &map)) {
        form = "LeftForm::MATRIX";
        map.axes[1].box = tile->m;
        kernel_define_map(kernel, "left_map", &map);
    } else if (map_windows(kernel->lowering, node, gemm, &map)) {
        form = "LeftForm::WINDOWS";
        map.pixels = tile->m;
        kernel_define_map(kernel, "left_map", &map);
        define_windows(kernel, node, &map);
    }
    kernel_define_as(kernel, "LeftForm", "left_form", form);
}

// Lines land as column_of_line in kernels/fragments.cuh has them: a pair, for each of four lanes,
// for each pair in a run.
static void emit_right_map(Kernel *kernel, const Gemm *gemm, const Tiling *tile, int run) {
    Graph *graph = kernel->lowering->graph;
    TensorMap map;
    if (!map_matrix(kernel->lowering, gemm, OPERAND_RIGHT, &map)) {
        graph_fail(graph, THIMBLE_ERROR_INTERNAL, "internal error: the right operand has no map");
    }
    const Expr *line_bytes = map.axes[1].stride;
    const int counts[] = {2, 4, run / 2, tile->n / (4 * run)};
    const int lines_apart[] = {1, run, 2, 4 * run};
    for (map.rank = 1; map.rank < CUDA_MAP_MAX_RANK; map.rank++) {
        map.axes[map.rank].box = counts[map.rank - 1];
        map.axes[map.rank].extent = expr_integer(graph, counts[map.rank - 1]);
        map.axes[map.rank].stride = expr_times(line_bytes, lines_apart[map.rank - 1]);
    }
    map.axes[map.rank - 1].extent =
        expr_floor_divide(group_size(&gemm->columns), expr_integer(graph, 4LL * run));
    kernel_define_map(kernel, "right_map", &map);
}

void emit_maps(Kernel *kernel, const Node *node, const Gemm *gemm, const Tiling *tile, int run) {
    emit_left_map(kernel, node, gemm, tile);
    emit_right_map(kernel, gemm, tile, run);
}
