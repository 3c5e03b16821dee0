#include "builder/cuda/gemm.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"

void gemm_from_node(const Node *node, Gemm *gemm) {
    Node *product = &gemm->product;
    *product = node_as_product(node);
    bool is_conv = node->kind == NODE_CONV;
    gemm->column_axis = is_conv ? 1 : node->axis_count - 2;
    gemm->group_axis = -1;

    // The output channels of a grouped convolution become two axes: the group, and the channel in
    // it.
    if (is_conv && node->conv.groups > 1) {
        Graph *graph = node->left->graph;
        int64_t per_group = node->extents[1]->max / node->conv.groups;
        gemm->group_axis = product->axis_count++;
        product->extents[gemm->group_axis] = expr_integer(graph, node->conv.groups);
        product->extents[1] = expr_integer(graph, per_group);
        const Expr *indices[] = {
            NULL, expr_add(expr_times(node_index(product, gemm->group_axis), per_group),
                           node_index(product, 1))};
        product->left = expr_substitute(product->left, indices, 2);
        product->right = expr_substitute(product->right, indices, 2);
    }

    // An axis along which the right side stays the same is only more rows.
    uint32_t columns = 1U << gemm->column_axis;
    uint32_t batch = is_conv ? 0 : product->right->axes & ((1U << (gemm->column_axis - 1)) - 1);
    batch |= gemm->group_axis >= 0 ? 1U << gemm->group_axis : 0;
    gemm->batch = axis_group(product, batch, NULL);
    gemm->rows = axis_group(product, ~(batch | columns | product->reduced), NULL);
    gemm->columns = (AxisGroup){product, 1, {gemm->column_axis}, 1};
    gemm->depth = (AxisGroup){product, .lanes = 1};
    for (int axis = 0; axis < product->axis_count; axis++) {
        if (product->reduced >> axis & 1) {
            gemm->depth.axes[gemm->depth.count++] = axis;
        }
    }
}

// ---- Packing ----

static uint32_t packed_axes(const Gemm *gemm, const Expr *operand) {
    return operand->axes | gemm->product.reduced;
}

bool gemm_is_packable(const Gemm *gemm, const Expr *operand) {
    uint32_t axes = packed_axes(gemm, operand);
    for (int axis = 0; axis < gemm->product.axis_count; axis++) {
        if (axes >> axis & 1 && !expr_is_constant(gemm->product.extents[axis])) {
            return false;
        }
    }
    // A convolution's input would be stored once for each tap.
    bool is_conv_input = gemm->product.kind == NODE_CONV && operand != gemm->product.right;
    return value_is_constant(operand) && !is_conv_input && __builtin_popcount(axes) <= MAX_RANK;
}

void gemm_pack(Gemm *gemm, OperandSide side, int alignment, thimble_type stored_type) {
    const Node *product = &gemm->product;
    const Expr **operand = side == OPERAND_LEFT ? &gemm->product.left : &gemm->product.right;
    if (!gemm_is_packable(gemm, *operand)) {
        return;
    }
    int order[MAX_AXES];
    int count = 0;
    uint32_t lines = (*operand)->axes & ~product->reduced;
    uint32_t group = gemm->group_axis >= 0 ? lines & 1U << gemm->group_axis : 0;
    uint32_t runs[] = {group, lines & ~group, product->reduced};
    for (size_t run = 0; run < COUNT_OF(runs); run++) {
        for (uint32_t axes = runs[run]; axes; axes &= axes - 1) {
            order[count++] = __builtin_ctz(axes);
        }
    }

    Graph *graph = (*operand)->graph;
    Shape shape = {count};
    const Expr *from_packed[MAX_AXES] = {0};
    const Expr *from_product[MAX_RANK];
    const Expr *exists = expr_integer(graph, 1);
    for (int i = 0; i < count; i++) {
        const Expr *extent = product->extents[order[i]];
        int64_t multiple = i == count - 1 ? alignment : 1;
        shape.dims[i] = expr_integer(graph, (extent->max + multiple - 1) / multiple * multiple);
        from_packed[order[i]] = expr_index(i, shape.dims[i]);
        from_product[i] = node_index(product, order[i]);
        exists = expr_and(exists, expr_less(from_packed[order[i]], extent));
    }
    const Expr *value = expr_guard(expr_substitute(*operand, from_packed, MAX_AXES), exists);
    *operand = expr_load(pack_constant(graph, &shape, value, stored_type), from_product);
}

// ---- Code ----

void gemm_batch_indices(const Gemm *gemm, const Expr **indices) {
    start_indices(&gemm->product, indices);
    move_indices(&gemm->batch, expr_index(AXIS_BATCH, group_size(&gemm->batch)), NULL, indices);
}

Scope *open_operand_function(Kernel *kernel, const char *type, const char *name, OperandSide side) {
    const char *line = side == OPERAND_LEFT ? "row" : "column";
    Scope *body = open_function(
        kernel, work_format(kernel->code.work, "%s %s(PARAMETERS, int batch, int %s, int depth)",
                            type, name, line));
    bind_axis(body, AXIS_BATCH, "batch");
    bind_axis(body, side == OPERAND_LEFT ? AXIS_ROW : AXIS_COLUMN, line);
    bind_axis(body, AXIS_TERM, "depth");
    return body;
}

static void emit_epilogue(Kernel *kernel, const Gemm *gemm, const AxisGroup *columns) {
    const Node *product = &gemm->product;
    Graph *graph = kernel->lowering->graph;
    Scope *body = open_function(
        kernel, "void store_sums(PARAMETERS, int batch, int row, int column, const float *sums)");
    bind_axis(body, AXIS_BATCH, "batch");
    bind_axis(body, AXIS_ROW, "row");
    bind_axis(body, AXIS_COLUMN, "column");
    StoreList stores = {0};
    for (int lane = 0; lane < columns->lanes; lane++) {
        const Expr *indices[MAX_AXES];
        gemm_batch_indices(gemm, indices);
        move_indices(&gemm->rows, expr_index(AXIS_ROW, group_size(&gemm->rows)), NULL, indices);
        move_indices(columns, expr_index(AXIS_COLUMN, group_size(columns)),
                     expr_integer(graph, lane), indices);
        if (gemm->group_axis >= 0) {
            const Expr *start = expr_multiply(indices[gemm->group_axis], product->extents[1]);
            indices[1] = expr_add(start, indices[1]);
        }
        const Expr *sum = expr_placeholder(graph, VALUE_FLOAT, lane);
        bind_value(body, sum, work_format(graph->work, "sums[%d]", lane));
        const Expr *value =
            expr_replace(product->values[0], expr_accumulator(graph, VALUE_FLOAT), sum);
        Tensor *output = product->outputs[0];
        Store store = {output, tensor_offset(output, indices), value_at(product, value, indices)};
        LIST_PUSH(graph->work, stores, store);
    }
    emit_stores(body, &stores);
    close_scope(body);
}

static bool columns_are_contiguous(const Gemm *gemm) {
    const Tensor *output = gemm->product.outputs[0];
    int place = output->shape.rank - 1;
    while (place > 0 && expr_is(output->shape.dims[output->order[place]], 1)) {
        place--;
    }
    return output->order[place] == gemm->column_axis;
}

const Expr *emit_tile_parts(Kernel *kernel, const Gemm *gemm, int tile_m, int tile_n) {
    Graph *graph = kernel->lowering->graph;
    const Expr *rows = group_size(&gemm->rows);
    const Expr *columns = group_size(&gemm->columns);
    AxisGroup stored = gemm->columns;
    bool is_contiguous = columns_are_contiguous(gemm);
    stored.lanes = group_widest_lanes(&stored, is_contiguous ? MAX_LANES : 4);

    kernel_define(kernel, "TILE_M", tile_m);
    kernel_define(kernel, "TILE_N", tile_n);
    kernel_define_size(kernel, "ROWS", rows);
    kernel_define_size(kernel, "COLUMNS", columns);
    kernel_define(kernel, "IS_BATCHED", gemm->batch.count > 0);
    kernel_define(kernel, "ROWS_ARE_WHOLE", expr_is_multiple(rows, tile_m));
    kernel_define(kernel, "COLUMNS_ARE_WHOLE", expr_is_multiple(columns, tile_n));
    kernel_define(kernel, "STORE_LANES", stored.lanes);
    kernel_define(kernel, "STORES_DOWN_COLUMNS", !is_contiguous);
    emit_epilogue(kernel, gemm, &stored);

    const Expr *tiles[] = {group_size(&gemm->batch),
                           expr_ceil_divide(rows, expr_integer(graph, tile_m)),
                           expr_ceil_divide(columns, expr_integer(graph, tile_n))};
    return expr_product(graph, tiles, COUNT_OF(tiles));
}
