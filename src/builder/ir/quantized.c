#include "builder/ir/quantized.h"

#include "base/element.h"
#include "builder/ir/bytes.h"
#include "builder/ir/exact_halves.h"
#include "builder/ir/folding.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

QuantizedMatrix *quantized_matrix(QuantizedMatrix parts) {
    QuantizedMatrix *matrix = WORK_NEW(parts.words->graph->work, QuantizedMatrix, 1);
    *matrix = parts;
    constant_of(matrix->words)->matrix = matrix;
    constant_of(matrix->scales)->is_for_blocks = true;
    if (matrix->zeros) {
        constant_of(matrix->zeros)->is_for_blocks = true;
    }
    return matrix;
}

QuantizedMatrix *matrix_of_words(const Tensor *tensor) {
    return tensor->is_constant ? constant_of(tensor)->matrix : NULL;
}

int64_t quantized_blocks(const QuantizedMatrix *matrix) {
    return matrix->scales->shape.dims[1]->max;
}

const Expr *load_of_line(Tensor *tensor, const Expr *line, const Expr *index) {
    const Expr *lanes = tensor->shape.dims[2];
    const Expr *indices[] = {expr_floor_divide(line, lanes), index, expr_modulo(line, lanes)};
    return expr_load(tensor, indices);
}

const Expr *quantized_weight(const QuantizedMatrix *matrix, const Expr *line, const Expr *k) {
    Graph *graph = k->graph;
    const Expr *in_word = expr_integer(graph, CODE_WORD_BITS / matrix->bits);
    const Expr *word = load_of_line(matrix->words, line, expr_floor_divide(k, in_word));
    const Expr *shifted =
        expr_binary(OP_SHIFT_RIGHT, word, expr_times(expr_modulo(k, in_word), matrix->bits));
    const Expr *code = expr_modulo(shifted, expr_integer(graph, 1 << matrix->bits));

    const Expr *block = expr_floor_divide(k, expr_integer(graph, matrix->block));
    const Expr *zero = matrix->zeros ? load_of_line(matrix->zeros, line, block)
                                     : expr_integer(graph, matrix->zero);
    const Expr *steps =
        expr_subtract(expr_convert(code, VALUE_FLOAT), expr_convert(zero, VALUE_FLOAT));
    return expr_multiply(steps, load_of_line(matrix->scales, line, block));
}

bool as_quantized_weights(const Node *product, QuantizedWeights *weights) {
    if (product->kind != NODE_MATMUL || product->right->tensor) {
        return false;
    }
    int columns = node_channel_axis(product);
    ExprList loads = {0};
    expr_collect_loads(product->right, &loads);
    for (int i = 0; i < loads.count && expr_is_constant(product->extents[columns]); i++) {
        const QuantizedMatrix *matrix = matrix_of_words(loads.items[i]->tensor);
        if (!matrix || !expr_is_constant(product->extents[columns + 1])) {
            continue;
        }
        const Expr *line = loads.items[i]->arguments[1];
        const Expr *first = expr_subtract(line, node_index(product, columns));
        if (expr_is_constant(first) &&
            product->right == quantized_weight(matrix, line, node_index(product, columns + 1))) {
            if (weights) {
                *weights = (QuantizedWeights){matrix, first->min, product->extents[columns]->max};
            }
            return true;
        }
    }
    return false;
}

// ---- Packing ----

static thimble_type scale_type(Tensor *scales) {
    const Expr *scale = load_in_place(scales);
    return weight_storage_type(scale) == THIMBLE_FLOAT16 || is_exact_as_halves(scale)
               ? THIMBLE_FLOAT16
               : THIMBLE_FLOAT32;
}

static Tensor *pack_lines(const QuantizedWeights *weights, Tensor *tensor, int lanes,
                          thimble_type type) {
    Graph *graph = tensor->graph;
    Shape shape = {3,
                   {expr_integer(graph, (weights->lines + lanes - 1) / lanes),
                    tensor->shape.dims[1], expr_integer(graph, lanes)}};
    const Expr *at[MAX_RANK];
    shape_indices(&shape, at);
    const Expr *line = expr_add(expr_times(at[0], lanes), at[2]);
    const Expr *value = load_of_line(tensor, expr_plus(line, weights->first_line), at[1]);
    value = expr_guard(value, expr_less(line, expr_integer(graph, weights->lines)));
    return pack_constant(graph, &shape, value, type);
}

const QuantizedMatrix *pack_quantized_weights(const QuantizedWeights *weights, int lanes) {
    const QuantizedMatrix *matrix = weights->matrix;
    QuantizedMatrix packed = *matrix;
    packed.lines = weights->lines;
    packed.lanes = lanes;
    packed.needs_exact_input |= matrix->scales->keeps_fp32;
    packed.words = pack_lines(weights, matrix->words, lanes, THIMBLE_UINT32);
    packed.scales = pack_lines(weights, matrix->scales, lanes, scale_type(matrix->scales));
    if (matrix->zeros) {
        thimble_type type = type_is_float(matrix->zeros->type) ? THIMBLE_FLOAT32 : THIMBLE_UINT8;
        packed.zeros = pack_lines(weights, matrix->zeros, lanes, type);
    }
    return quantized_matrix(packed);
}

bool quantized_weights_are_alike(const QuantizedMatrix *a, const QuantizedMatrix *b) {
    bool have_like_zeros = a->zeros && b->zeros ? a->zeros->type == b->zeros->type
                                                : !a->zeros && !b->zeros && a->zero == b->zero;
    return a->bits == b->bits && a->block == b->block && have_like_zeros &&
           quantized_blocks(a) == quantized_blocks(b) && a->scales->type == b->scales->type &&
           a->needs_exact_input == b->needs_exact_input;
}

const QuantizedMatrix *join_quantized_weights(const QuantizedWeights *parts, int count) {
    QuantizedMatrix joined = *parts[0].matrix;
    Work *work = joined.words->graph->work;
    Tensor **words = WORK_NEW(work, Tensor *, (size_t)count);
    Tensor **scales = WORK_NEW(work, Tensor *, (size_t)count);
    Tensor **zeros = WORK_NEW(work, Tensor *, (size_t)count);
    joined.lines = 0;
    for (int i = 0; i < count; i++) {
        const QuantizedMatrix *matrix = parts[i].matrix;
        joined.lines += parts[i].lines;
        words[i] = pack_lines(&parts[i], matrix->words, 1, matrix->words->type);
        scales[i] = pack_lines(&parts[i], matrix->scales, 1, matrix->scales->type);
        if (matrix->zeros) {
            zeros[i] = pack_lines(&parts[i], matrix->zeros, 1, matrix->zeros->type);
        }
    }
    joined.words = view_concat(words, count, 0);
    joined.scales = view_concat(scales, count, 0);
    joined.zeros = joined.zeros ? view_concat(zeros, count, 0) : NULL;
    return quantized_matrix(joined);
}

double stored_weight_bits(const Node *product) {
    QuantizedWeights weights;
    if (as_quantized_weights(product, &weights)) {
        const QuantizedMatrix *matrix = weights.matrix;
        size_t for_block = type_size(scale_type(matrix->scales)) + (matrix->zeros != NULL);
        return matrix->bits + 8 * (double)for_block / (double)matrix->block;
    }
    return has_byte_weights(product) ? 8
                                     : 8 * (double)type_size(weight_storage_type(product->right));
}
