#include "builder/targets/cuda/products/names.h"

#include "builder/targets/cuda/products/products.h"

static void append_operator(Text *name, const Node *node, const char *before_stride) {
    text_append(name, node->kind == NODE_CONV ? "conv" : "matmul");
    for (int axis = 2; node->kind == NODE_CONV && axis < node->axis_count; axis++) {
        text_append(name, "%s%lld", axis == 2 ? " " : "x",
                    (long long)node->conv.weights.dims[axis]->max);
    }
    if (node->kind == NODE_CONV && node->conv.strides[0] > 1) {
        text_append(name, "%s%lld", before_stride, (long long)node->conv.strides[0]);
    }
}

const char *describe_weight_type(const Node *product) {
    QuantizedWeights weights;
    if (as_quantized_weights(product, &weights)) {
        return work_format(product->left->graph->work, " int%d weights in blocks of %lld",
                           weights.matrix->bits, (long long)weights.matrix->block);
    }
    double bits = stored_weight_bits(product);
    return bits == 8 ? " int8 weights" : bits == 32 ? " fp32" : "";
}

const char *problem_key(const Node *node, const Problem *problem) {
    Text name = {node->left->graph->work};
    append_operator(&name, node, "/");
    text_append(&name, " %lldx%lldx%lldx%lld", (long long)problem->batch, (long long)problem->rows,
                (long long)problem->columns, (long long)problem->depth);
    if (problem->epilogue_reads > 0) {
        text_append(&name, "+%d", problem->epilogue_reads);
    }
    if (problem->activation_cost > 0) {
        text_append(&name, " activated");
    }
    if (problem->element_bytes != 2) {
        text_append(&name, problem->element_bytes == 1 ? " int8" : " fp32");
    } else if (node->right->type == VALUE_INTEGER) {
        text_append(&name, " w8");
    }
    QuantizedWeights weights;
    if (as_quantized_weights(node, &weights)) {
        text_append(&name, " q%d", weights.matrix->bits);
    }
    return text_string(&name);
}

static const char *size_in_words(const Expr *size, int64_t estimate) {
    const char *formula = size_formula(size);
    return formula ? formula : work_format(size->graph->work, "about %lld", (long long)estimate);
}

const char *describe_product(const Node *node, const Gemm *gemm, const Problem *problem,
                             const Tiling *tile) {
    Text text = {node->left->graph->work};
    append_operator(&text, node, " stride ");
    text_append(&text, " (");
    if (!expr_is(group_size(&gemm->batch), 1)) {
        text_append(&text, "batch=%s, ", size_in_words(group_size(&gemm->batch), problem->batch));
    }
    text_append(&text, "M=%s, N=%s, K=%s)", size_in_words(group_size(&gemm->rows), problem->rows),
                size_in_words(group_size(&gemm->columns), problem->columns),
                size_in_words(product_depth(gemm, problem->family), problem->depth));
    if (problem->epilogue_reads > 0) {
        text_append(&text, " with %d more input%s", problem->epilogue_reads,
                    problem->epilogue_reads > 1 ? "s" : "");
    }
    if (problem->activation_cost > 0) {
        text_append(&text, " activated");
    }
    if (problem->element_bytes != 2) {
        text_append(&text, problem->element_bytes == 1 ? " int8" : " fp32");
    } else if (node->right->type == VALUE_INTEGER) {
        text_append(&text, " int8 weights");
    }
    if (gemm->quantized.matrix) {
        text_append(&text, "%s", describe_weight_type(node));
    }
    text_append(&text, " in %s tiles of %dx%dx%d, %dx%dx%d warps, %d stage%s",
                FAMILIES[tile->family].name, tile->m, tile->n, tile->k, tile->warps_m,
                tile->warps_n, tile->warps_k, tile->stages, tile->stages > 1 ? "s" : "");
    if (tile->split > 1) {
        text_append(&text, ", clusters of %d", tile->split);
    }
    if (tile->is_persistent) {
        text_append(&text, ", persistent");
    }
    return text_string(&text);
}
