// Puts a quantiser on each candidate that has a scale, and a dequantiser after it.
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/decoding.h"
#include "builder/passes/quantize/candidates.h"
#include "builder/passes/quantize/quantization.h"
#include "builder/passes/refill.h"

#include <math.h>

typedef struct Encoding {
    thimble_type type;
    int zero;
    float step; // 0 if the tensor stays float
} Encoding;

static Encoding choose_encoding(const ByteGroup *group, const Scales *scales,
                                const Target *target) {
    float scale = 0;
    for (int i = 0; i < group->sources.count; i++) {
        float own = scales_find(scales, group->sources.items[i]->name);
        if (own == 0) {
            return (Encoding){0};
        }
        scale = fmaxf(scale, own);
    }
    Encoding encoding = {.type = THIMBLE_INT8, .step = scale};
    if (!group->is_signed) {
        encoding.type = THIMBLE_UINT8;
        encoding.step = (float)((double)scale * INT8_MAX / UINT8_MAX);
    } else if (target->device == THIMBLE_DEVICE_CPU) { // its kernels multiply uint8 by int8
        encoding.type = THIMBLE_UINT8;
        encoding.zero = -INT8_MIN;
    }
    return isnormal(encoding.step) && isnormal(1 / encoding.step) ? encoding : (Encoding){0};
}

static const Expr *encoded(const Expr *value, Encoding encoding) {
    const Expr *reciprocal = expr_number(value->graph, VALUE_FLOAT, 1.0 / encoding.step);
    return quantizer_value(
        (Quantizer){expr_multiply(value, reciprocal), encoding.type, encoding.zero});
}

static const Expr *decoded(Tensor *bytes, Encoding encoding) {
    Graph *graph = bytes->graph;
    return decoding_value((Decoding){load_in_place(bytes), expr_integer(graph, encoding.zero),
                                     expr_number(graph, VALUE_FLOAT, encoding.step)});
}

typedef struct Inserter {
    ByteCandidates candidates;
    int tensor_count;    // before any was added
    Encoding *encodings; // by tensor id
    Tensor **copies;     // by tensor id: the dequantised copy of a source that keeps its floats
} Inserter;

static void add_quantized_copy(const Inserter *inserter, Tensor *source) {
    Encoding encoding = inserter->encodings[source->id];
    if (encoding.step == 0 || !inserter->candidates.keeps_floats[source->id]) {
        return;
    }
    Graph *graph = source->graph;
    const Expr *value = encoded(load_in_place(source), encoding);
    Tensor *bytes = graph_map(graph, encoding.type, &source->shape, value);
    bytes->name = source->name;
    graph->origin = NULL; // the dequantiser computes none of the model's nodes
    inserter->copies[source->id] =
        graph_map(graph, source->type, &source->shape, decoded(bytes, encoding));
}

static const Expr *read_copy(const Expr *part, void *user) {
    const Inserter *inserter = user;
    bool is_original = part->op == OP_LOAD && part->tensor->id < inserter->tensor_count;
    Tensor *copy = is_original ? inserter->copies[part->tensor->id] : NULL;
    return copy ? expr_load_if(copy, part->arguments + 1, part->arguments[0]) : part;
}

static void rewrite_node(Inserter *inserter, Node *node) {
    Tensor *output = node->outputs[0];
    Encoding encoding = inserter->encodings[output->id];
    if (takes_byte_weights(node)) {
        node->left = expr_rewrite(node->left, read_copy, inserter);
    }
    if (encoding.step != 0 && inserter->candidates.is_moved[output->id]) {
        node_rewrite(node, read_copy, inserter);
    } else if (encoding.step != 0 && !inserter->candidates.keeps_floats[output->id]) {
        Tensor *bytes =
            compute_bytes_first(node, encoding.type, encoded(node->values[0], encoding));
        node->values[0] = decoded(bytes, encoding);
    }
    LIST_PUSH(output->graph->work, output->graph->nodes, node);
    for (int i = 0; i < node->output_count; i++) {
        add_quantized_copy(inserter, node->outputs[i]);
    }
}

// The first of a fused step's nodes is the convolution or the matmul itself.
static const char *name_of(const Node *product) {
    return product->origins.count > 0 ? product->origins.items[0] : product->outputs[0]->name;
}

static void report(Graph *graph, const Inserter *inserter) {
    const thimble_logger *logger = work_logger(graph->work);
    int products = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        products += node->right && node->right->tensor && node->right->tensor->is_constant;
    }
    int quantized = 0;
    for (int i = 0; i < inserter->candidates.groups.count; i++) {
        const ByteGroup *group = inserter->candidates.groups.items[i];
        if (inserter->encodings[group->sources.items[0]->id].step != 0) {
            quantized += group->products.count;
            continue;
        }
        for (int k = 0; k < group->products.count; k++) {
            const Node *product = group->products.items[k];
            log_message(logger, THIMBLE_LOG_INFO,
                        "\"%s\" keeps a float input: \"%s\" is sensitive, or has no scale",
                        name_of(product), product->left->tensor->name);
        }
    }
    log_message(logger, THIMBLE_LOG_INFO, "%d of %d layers with weights multiply in INT8",
                quantized, products);
}

// A cache that has none of the model's names would silently leave everything in floats.
static void check_scales_fit(Graph *graph, const Scales *scales) {
    TensorList tensors = activations_of(graph);
    bool fits = scales->list.count == 0;
    for (int i = 0; i < tensors.count && !fits; i++) {
        fits = scales_have(scales, tensors.items[i]->name);
    }
    if (!fits) {
        graph_fail(graph, THIMBLE_ERROR_ARGUMENT,
                   "the calibration cache is for another model: this one stores none of its "
                   "tensors, such as \"%s\"; write a new cache with `samples`",
                   scales->list.items[0]->tensor);
    }
}

void quantize_activations(Graph *graph, const Target *target) {
    const Quantization *request = graph->quantization;
    size_t count = (size_t)graph->tensor_count;
    Inserter inserter = {.candidates = find_candidates(graph),
                         .tensor_count = (int)count,
                         .encodings = WORK_NEW(graph->work, Encoding, count),
                         .copies = WORK_NEW(graph->work, Tensor *, count)};
    if (inserter.candidates.groups.count > 0) {
        check_scales_fit(graph, request->scales);
    }
    for (int i = 0; i < inserter.candidates.groups.count; i++) {
        const ByteGroup *group = inserter.candidates.groups.items[i];
        Encoding encoding = choose_encoding(group, request->scales, target);
        for (int k = 0; k < group->sources.count; k++) {
            inserter.encodings[group->sources.items[k]->id] = encoding;
        }
        for (int k = 0; k < group->moved.count; k++) {
            inserter.encodings[group->moved.items[k]->id] = encoding;
        }
    }
    if (request->is_reported) {
        report(graph, &inserter);
    }

    const NodeList nodes = begin_refill(graph);
    for (int i = 0; i < graph->inputs.count; i++) {
        add_quantized_copy(&inserter, graph->inputs.items[i]);
    }
    for (int i = 0; i < nodes.count; i++) {
        build_in_place_of(nodes.items[i]);
        rewrite_node(&inserter, nodes.items[i]);
    }
    end_refill(graph);
}
