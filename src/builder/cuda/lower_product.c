// Chooses the kernel family for a convolution or a matmul.
#include "builder/cuda/gemm.h"
#include "builder/cuda/lower.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"

enum {
    LARGEST_SHORT_DEPTH = 32,
    FEWEST_HALVED_WEIGHTS = 4096
};

// Whether each output is best computed on its own, by the map kernel: there is too little to share
// between outputs, or the type is one that the matrix kernels lack.
static bool is_direct(const Gemm *gemm) {
    const Expr *depth = group_size(&gemm->depth);
    const Expr *channels = group_last_extent(&gemm->depth);
    const Expr *columns = gemm->product.extents[gemm->column_axis];
    bool is_depthwise = gemm->group_axis >= 0 && expr_is(channels, 1);
    bool is_short = expr_is_constant(depth) && depth->max <= LARGEST_SHORT_DEPTH;
    return gemm->product.left->type != VALUE_FLOAT || is_depthwise ||
           (is_short && (channels->max < 8 || columns->max < 4));
}

static bool may_use_mma(const DeviceTraits *device, const Gemm *gemm) {
    const Expr *right = gemm->product.right;
    // The channels of a group must start a chunk.
    bool has_aligned_groups =
        gemm->group_axis < 0 || expr_is_multiple(group_last_extent(&gemm->depth), 8);
    return device->has_tensor_cores && right->graph->precision == THIMBLE_PRECISION_FP16 &&
           !is_direct(gemm) && has_aligned_groups &&
           (!value_is_constant(right) || weight_storage_type(right) == THIMBLE_FLOAT16);
}

static bool is_mma_operand(const Gemm *gemm, OperandSide side) {
    const Expr *operand = side == OPERAND_LEFT ? gemm->product.left : gemm->product.right;
    if (gemm_is_packable(gemm, operand)) {
        return weight_storage_type(operand) == THIMBLE_FLOAT16;
    }
    return mma_can_read(gemm, side, operand);
}

bool product_can_read(const DeviceTraits *device, const Node *node, OperandSide side,
                      const Expr *operand) {
    Node trial = *node;
    *(side == OPERAND_LEFT ? &trial.left : &trial.right) = operand;
    Gemm gemm;
    gemm_from_node(&trial, &gemm);
    bool is_huge = operand->tensor && operand->tensor->may_be_huge;
    return !may_use_mma(device, &gemm) || is_huge || is_mma_operand(&gemm, side);
}

static void lower_direct(const Lowering *lowering, const Node *node, const Gemm *gemm) {
    Node packed = *node;
    const Shape *weights = &node->conv.weights;
    if (node->kind == NODE_CONV && node->right->type == VALUE_FLOAT &&
        value_is_constant(node->right)) {
        // The axis that a thread's vector runs along goes last: output channels, if it has several.
        bool has_channel_vectors = weights->dims[0]->max >= 4;
        Shape shape = {weights->rank};
        const Expr *from_packed[MAX_RANK];
        const Expr *from_weights[MAX_RANK];
        for (int place = 0; place < shape.rank; place++) {
            int from_end = shape.rank - 1 - place;
            int axis = from_end >= 2 ? place + 2 : has_channel_vectors ? from_end : 1 - from_end;
            shape.dims[place] = weights->dims[axis];
            from_packed[axis] = expr_index(place, weights->dims[axis]);
            from_weights[place] = expr_index(axis, weights->dims[axis]);
        }
        bool is_large = shape_element_count(lowering->graph, weights)->max >= FEWEST_HALVED_WEIGHTS;
        thimble_type type = is_large ? weight_storage_type(node->right) : THIMBLE_FLOAT32;
        const Expr *value = expr_substitute(node->right, from_packed, shape.rank);
        packed.right = expr_load(pack_constant(lowering->graph, &shape, value, type), from_weights);
    }
    Node map = node_as_map(&packed);
    const char *role = node->kind == NODE_CONV ? "direct conv" : "direct matmul";
    cuda_lower_map(lowering, &map, gemm->group_axis >= 0 ? "depthwise conv" : role);
}

void cuda_lower_product(const Lowering *lowering, const Node *node) {
    Gemm gemm;
    gemm_from_node(node, &gemm);
    if (is_direct(&gemm)) {
        lower_direct(lowering, node, &gemm);
    } else if (may_use_mma(lowering->device, &gemm) && is_mma_operand(&gemm, OPERAND_LEFT) &&
               is_mma_operand(&gemm, OPERAND_RIGHT)) {
        gemm_pack(&gemm, OPERAND_LEFT, 8, THIMBLE_FLOAT16);
        gemm_pack(&gemm, OPERAND_RIGHT, 8, THIMBLE_FLOAT16);
        lower_mma(lowering, &gemm);
    } else {
        // The same layout as for tensor cores, so that an engine for both holds it once.
        const Expr *right = gemm.product.right;
        if (gemm_is_packable(&gemm, right)) {
            thimble_type type = weight_storage_type(right);
            gemm_pack(&gemm, OPERAND_RIGHT, type == THIMBLE_FLOAT16 ? 8 : 1, type);
        }
        lower_simt(lowering, &gemm);
    }
}
