// Stores weights as int8, with a scale for each output channel and for each row of a table that is
// looked up. The bytes are recipes, so they too are computed only on their way into the engine. If
// 4 bits are asked for, matmuls and tables get those, in blocks.
#include "builder/ir/folding.h"
#include "builder/ir/magnitudes.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/decoding.h"
#include "builder/passes/quantize/blocks.h"
#include "builder/passes/quantize/candidates.h"
#include "builder/passes/quantize/quantization.h"
#include "builder/passes/tables.h"
#include "builder/passes/usage.h"

#include <float.h>
#include <math.h>

enum {
    // Smaller ones would save too little, unless they allow a product of bytes.
    FEWEST_WEIGHTS = 1024,
    FEWEST_TABLE_ELEMENTS = 1 << 14,
    SHORTEST_TABLE_ROW = 16
};

typedef struct ScaledBytes {
    Tensor *bytes; // NULL if some weight is not finite
    Tensor *scales;
} ScaledBytes;

// An axis of -1 means one scale for all.
static ScaledBytes quantize_along(Tensor *weights, int axis) {
    Graph *graph = weights->graph;
    const Shape *shape = &weights->shape;
    Shape channels = {1, {axis >= 0 ? shape->dims[axis] : expr_integer(graph, 1)}};
    size_t count = (size_t)channels.dims[0]->max;
    bool are_finite = false;
    float *step_sizes = largest_along(weights, axis, &are_finite);
    if (!are_finite) {
        return (ScaledBytes){0};
    }
    for (size_t i = 0; i < count; i++) {
        step_sizes[i] = fmaxf(step_sizes[i] / INT8_MAX, FLT_MIN); // a channel may be all zeros
    }
    Source source = source_from_bytes(step_sizes, count * sizeof(float));
    Tensor *scales = graph_literal(graph, weights->name, THIMBLE_FLOAT32, &channels, &source, 0);
    scales->keeps_fp32 = true;

    const Expr *channel = expr_index(axis >= 0 ? axis : 0, channels.dims[0]);
    const Expr *steps = expr_divide(load_in_place(weights), expr_load(scales, &channel));
    Tensor *bytes =
        graph_map(graph, THIMBLE_INT8, shape, quantizer_value((Quantizer){steps, THIMBLE_INT8}));
    bytes->name = weights->name;
    graph->has_int8_weights = true;
    return (ScaledBytes){bytes, scales};
}

// The same element from the bytes. `known` keeps weights that are shared from being stored twice.
static const Expr *load_quantized(Table *known, const Expr *load, int axis) {
    Graph *graph = load->graph;
    WeightLines lines = {load->tensor, axis};
    if (load->tensor->shape.rank == 2 && axis >= 0) {
        lines = weight_lines(load->tensor, axis);
    }
    int key[] = {lines.tensor->id, lines.axis};
    ScaledBytes *quantized = table_find(known, key, sizeof key);
    if (!quantized) {
        quantized = WORK_NEW(graph->work, ScaledBytes, 1);
        *quantized = quantize_along(lines.tensor, lines.axis);
        table_put(known, key, sizeof key, quantized);
    }
    if (!quantized->bytes) {
        return load;
    }
    Tensor *bytes =
        lines.axis == axis ? quantized->bytes : view_transpose(quantized->bytes, (int[]){1, 0});
    const Expr *zero = expr_integer(graph, 0);
    const Expr *is_valid = load->arguments[0];
    const Expr *channel = axis >= 0 ? load->arguments[1 + axis] : zero;
    return decoding_value((Decoding){expr_load_if(bytes, load->arguments + 1, is_valid), zero,
                                     expr_load_if(quantized->scales, &channel, is_valid)});
}

// NULL if the weights are not to have 4 bits.
static const Expr *load_in_4_bits(Table *known, WeightLines lines, const Expr *line,
                                  const Expr *k) {
    if (!k->graph->quantization->prefers_4_bits || k->max + 1 < USUAL_BLOCK) {
        return NULL;
    }
    int key[] = {lines.tensor->id, lines.axis, 4};
    const QuantizedMatrix *matrix = table_find(known, key, sizeof key);
    matrix = matrix ? matrix : quantize_in_blocks(lines.tensor, lines.axis);
    if (!matrix) {
        return NULL;
    }
    table_put(known, key, sizeof key, (void *)matrix);
    return quantized_weight(matrix, line, k);
}

static void quantize_product(Table *known, Node *product) {
    const Expr *load = product->right;
    Decoding input;
    bool has_byte_input = product->left->tensor && is_decoded(product->left->tensor, &input);
    if (!has_byte_input && typical_elements(load->tensor) < FEWEST_WEIGHTS) {
        return;
    }
    int channels = product->kind == NODE_CONV ? 0 : node_channel_axis(product);
    WeightLines lines = matmul_lines(product);
    const Expr *codes = lines.tensor && !has_byte_input
                            ? load_in_4_bits(known, lines, node_index(product, channels),
                                             node_index(product, channels + 1))
                            : NULL;
    if (codes) {
        product->right = codes;
        return;
    }
    int axis = -1;
    for (int i = 0; i < load->tensor->shape.rank; i++) {
        axis = load->arguments[1 + i]->axes == 1U << channels ? i : axis;
    }
    product->right = load_quantized(known, load, axis);
}

static const Expr *quantize_table(const Expr *part, void *known) {
    Tensor *table = part->tensor;
    if (!is_look_up(part) || table->keeps_fp32 || table->stays_float ||
        constant_of(table)->is_for_blocks || part->type != VALUE_FLOAT) {
        return part;
    }
    double elements = typical_elements(table);
    bool is_worth_it = elements >= FEWEST_TABLE_ELEMENTS &&
                       elements >= SHORTEST_TABLE_ROW * (double)table->shape.dims[0]->max;
    if (!is_worth_it) {
        return part;
    }
    const Expr *codes =
        table->shape.rank == 2
            ? load_in_4_bits(known, weight_lines(table, 0), part->arguments[1], part->arguments[2])
            : NULL;
    return codes ? expr_guard(codes, part->arguments[0]) : load_quantized(known, part, 0);
}

void quantize_weights(Graph *graph) {
    Table known = {graph->work};
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (takes_byte_weights(node)) {
            quantize_product(&known, node);
        }
        Node trial = *node;
        trial.values[0] = expr_rewrite(node->values[0], quantize_table, &known);
        if (trial.values[0] != node->values[0] && node_inputs(&trial).count <= MAX_NODE_TENSORS) {
            *node = trial;
        }
    }
}
