#include "builder/targets/cuda/products/gemm.h"

#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/products/chunks.h"

void gemm_from_node(const Node *node, Gemm *gemm) {
    Node *product = &gemm->product;
    *product = node_as_product(node);
    bool is_conv = node->kind == NODE_CONV;
    gemm->column_axis = is_conv ? 1 : node->axis_count - 2;
    gemm->group_axis = -1;
    gemm->fill = NULL;
    gemm->activation = NULL;
    gemm->quantized = (QuantizedWeights){0};
    as_quantized_weights(node, &gemm->quantized);

    // The output channels of a grouped convolution become two axes: group and channel.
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
    gemm->pixels = axis_group(product, 0, NULL);
    gemm->columns =
        (AxisGroup){.node = product, .count = 1, .axes = {gemm->column_axis}, .lanes = 1};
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

void gemm_pack_codes(Gemm *gemm) {
    if (gemm->quantized.matrix) {
        Node *product = &gemm->product;
        gemm->quantized.matrix = pack_quantized_weights(&gemm->quantized, 1);
        gemm->quantized.first_line = 0;
        product->right =
            quantized_weight(gemm->quantized.matrix, node_index(product, gemm->column_axis),
                             node_index(product, gemm->column_axis + 1));
    }
}

void gemm_pack_weights(Gemm *gemm) {
    const Expr *right = gemm->product.right;
    if (gemm->quantized.matrix) {
        gemm_pack_codes(gemm);
    } else if (right->type == VALUE_INTEGER) {
        gemm_pack(gemm, OPERAND_RIGHT, INT8_CHUNK, THIMBLE_INT8);
    } else if (gemm_is_packable(gemm, right)) {
        thimble_type type = weight_storage_type(right);
        gemm_pack(gemm, OPERAND_RIGHT, type == THIMBLE_FLOAT32 ? 1 : HALF_CHUNK, type);
    }
}

const Expr *gemm_packed_weight(const Gemm *gemm) {
    Gemm packed = *gemm;
    if (has_byte_weights(&gemm->product)) {
        packed.product.right = gemm->product.right->arguments[0];
    }
    gemm_pack_weights(&packed);
    return packed.product.right;
}

// ---- Code ----

void gemm_batch_indices(const Gemm *gemm, const Expr **indices) {
    start_indices(&gemm->product, indices);
    move_indices(&gemm->batch, expr_index(AXIS_BATCH, group_size(&gemm->batch)), NULL, indices);
}

Scope *open_operand_function(Kernel *kernel, const char *type, const char *name, OperandSide side) {
    const char *line = side == OPERAND_LEFT ? "row" : "column";
    Scope *body =
        open_function(kernel, work_format(kernel->code.work, "%s %s(int batch, int %s, int depth)",
                                          type, name, line));
    bind_axis(body, AXIS_BATCH, "batch");
    bind_axis(body, side == OPERAND_LEFT ? AXIS_ROW : AXIS_COLUMN, line);
    bind_axis(body, AXIS_TERM, "depth");
    return body;
}
