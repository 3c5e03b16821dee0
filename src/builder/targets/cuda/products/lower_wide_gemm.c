// Generates what kernels/wide_gemm.cu needs.
#include "base/element.h"
#include "builder/ir/sum_type.h"
#include "builder/targets/cuda/products/float_chunks.h"
#include "builder/targets/cuda/products/products.h"

enum {
    THREADS = 256,
    TEAM = 16,
    TILE_ELEMENTS = 4 * THREADS,
    FEWEST_LINES = 8,
    BLOCKS_PER_MULTIPROCESSOR = 2 // that must remain if the squares are to be large
};

bool suits_wide_gemm(const Lowering *lowering, const Gemm *gemm) {
    const AxisGroup *sides[] = {&gemm->rows, &gemm->columns, &gemm->depth};
    bool suits = gemm->product.left->type != VALUE_FLOAT && gemm->group_axis < 0;
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        // With no profile, a first axis is guessed to be 1.
        const Expr *size = group_size(sides[i]);
        suits &= size->max > INT16_MAX || plan_estimate(lowering->plan, size) >= FEWEST_LINES;
    }
    return suits;
}

static void move_to(const AxisGroup *group, int axis, const Expr **indices) {
    move_indices(group, expr_index(axis, group_size(group)), NULL, indices);
}

static void emit_operand(Kernel *kernel, const Gemm *gemm, OperandSide side) {
    bool is_left = side == OPERAND_LEFT;
    const Expr *indices[MAX_AXES];
    gemm_batch_indices(gemm, indices);
    move_to(is_left ? &gemm->rows : &gemm->columns, is_left ? AXIS_ROW : AXIS_COLUMN, indices);
    move_to(&gemm->depth, AXIS_TERM, indices);
    kernel_define(kernel, is_left ? "LEFT_RUNS_DEEP" : "RIGHT_RUNS_DEEP", runs_deep(gemm, side));
    Scope *body = open_operand_function(kernel, "Element", is_left ? "left" : "right", side);
    const Expr *value = value_at(&gemm->product, gemm_operand(gemm, side), indices);
    emit_line(body, "return %s;", emit_value(body, value));
    close_scope(body);
}

static void emit_store(Kernel *kernel, const Gemm *gemm) {
    const Node *product = &gemm->product;
    Graph *graph = product->left->graph;
    const Expr *indices[MAX_AXES];
    gemm_batch_indices(gemm, indices);
    move_to(&gemm->rows, AXIS_ROW, indices);
    move_to(&gemm->columns, AXIS_COLUMN, indices);
    Scope *body = open_function(kernel, "void store(int batch, int row, int column, Element raw)");
    bind_axis(body, AXIS_BATCH, "batch");
    bind_axis(body, AXIS_ROW, "row");
    bind_axis(body, AXIS_COLUMN, "column");
    emit_line(body, "const %s sum = raw;", value_type_name(product->left->type));
    bind_value(body, expr_accumulator(graph, product->left->type), "sum");
    StoreList stores = {0};
    LIST_PUSH(graph->work, stores, store_at(product, 0, product->values[0], indices));
    emit_stores(body, &stores);
    close_scope(body);
}

static const Expr *count_squares(const Gemm *gemm, int side) {
    const Expr *length = expr_integer(gemm->product.left->graph, side);
    return expr_multiply(group_size(&gemm->batch),
                         expr_multiply(expr_ceil_divide(group_size(&gemm->rows), length),
                                       expr_ceil_divide(group_size(&gemm->columns), length)));
}

void lower_wide_gemm(const Lowering *lowering, const Gemm *gemm) {
    thimble_type type = product_sum_type(&gemm->product);
    int64_t wanted = (int64_t)BLOCKS_PER_MULTIPROCESSOR * lowering->device->multiprocessors;
    int each = plan_estimate(lowering->plan, count_squares(gemm, 4 * TEAM)) >= wanted ? 4 : 2;
    int side = each * TEAM;

    Kernel kernel = kernel_begin(lowering, &gemm->product);
    const char *integer = type == THIMBLE_INT32 ? "unsigned" : "unsigned long long"; // these wrap
    kernel_define_type(&kernel, "Element", type == THIMBLE_FLOAT64 ? "double" : integer);
    kernel_define(&kernel, "EACH", each);
    kernel_define_size(&kernel, "rows", group_size(&gemm->rows));
    kernel_define_size(&kernel, "columns", group_size(&gemm->columns));
    kernel_define_size(&kernel, "depth", group_size(&gemm->depth));
    emit_operand(&kernel, gemm, OPERAND_LEFT);
    emit_operand(&kernel, gemm, OPERAND_RIGHT);
    emit_store(&kernel, gemm);
    const KernelLaunch launch = {
        .family = "wide_gemm",
        .description = work_format(lowering->graph->work, "%s product in tiles of %dx%d",
                                   type_name(type), side, side),
        .blocks = count_squares(gemm, side),
        .threads = THREADS,
        .shared_bytes = 2 * TILE_ELEMENTS / side * (side + 1) * (int)type_size(type)};
    kernel_launch(&kernel, &launch);
}
