// Keeps quantised tensors in 8 bits for as long as it can. Views and max pooling move in front of
// the dequantisation, any other map dequantises as it reads, and quantising again with the same
// scale does nothing. A quantiser's result gets the type that the target's kernels prefer.
//
//     x = float(q - z) * s;  y = maxpool(x);  r = quantize(y / s, z)  ->  r = maxpool(q)
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/decoding.h"
#include "builder/passes/passes.h"
#include "builder/passes/refill.h"
#include "builder/passes/usage.h"

#include <math.h>

// ---- Views and pooling ----

// The one decoding that all of a node's inputs have, if the node can go in front of it.
static bool find_common_decoding(const Node *node, Decoding *common) {
    ExprList loads = node_loads(node);
    if (loads.count == 0 || !is_decoded(loads.items[0]->tensor, common)) {
        return false;
    }
    for (int i = 1; i < loads.count; i++) {
        Decoding own;
        if (!is_decoded(loads.items[i]->tensor, &own)) {
            return false;
        }
        if (own.zero != common->zero || own.scale != common->scale ||
            own.load->tensor->type != common->load->tensor->type) {
            return false;
        }
    }
    // A maximum needs the order of the bytes to be that of the values.
    const Expr *scale = common->scale;
    bool keeps_order = !scale || (expr_is_constant(scale) && scale->value.real > 0);
    return common->zero->axes == 0 &&
           (keeps_order || (scale->axes == 0 && value_is_view(node->values[0])));
}

// What a value that only picks elements would pick among the bytes, where `holds` is known to be
// true. NULL if no byte stands for its padding.
static const Expr *pick_bytes(const Expr *value, const Decoding *common, const Expr *holds) {
    Graph *graph = value->graph;
    if (expr_is(value, -INFINITY)) {
        return expr_integer(graph, common->load->min);
    }
    if (expr_is_constant(value)) {
        const Expr *byte = expr_add(expr_convert(value, VALUE_INTEGER), common->zero);
        return byte->min >= common->load->min && byte->max <= common->load->max ? byte : NULL;
    }
    if (value->op == OP_LOAD) {
        Decoding own;
        is_decoded(value->tensor, &own);
        const Expr *is_valid = value->arguments[0];
        const Expr *load = expr_load_if(own.load->tensor, value->arguments + 1, is_valid);
        bool is_always_valid = expr_and(holds, is_valid) == holds;
        return is_always_valid ? load : expr_select(is_valid, load, common->zero);
    }
    if (value->op == OP_REDUCE_MAX) {
        const Expr *term = pick_bytes(value->arguments[0], common, holds);
        return term ? expr_reduce(OP_REDUCE_MAX, term) : NULL;
    }
    if (value->op == OP_MAX) {
        const Expr *a = pick_bytes(value->arguments[0], common, holds);
        const Expr *b = pick_bytes(value->arguments[1], common, holds);
        return a && b ? expr_max(a, b) : NULL;
    }
    const Expr *condition = value->arguments[0];
    const Expr *fails = expr_not(condition);
    const Expr *passes = expr_not(fails); // 0 or 1, as expr_and needs
    const Expr *a = pick_bytes(value->arguments[1], common, expr_and(holds, passes));
    const Expr *b = pick_bytes(value->arguments[2], common, expr_and(holds, fails));
    return a && b ? expr_select(condition, a, b) : NULL;
}

static bool move_before_decoding(Node *node) {
    Decoding common;
    if (!only_picks_elements(node) || !find_common_decoding(node, &common)) {
        return false;
    }
    Tensor *output = node->outputs[0];
    const Expr *picked = pick_bytes(node->values[0], &common, expr_integer(output->graph, 1));
    if (!picked) {
        return false;
    }
    Tensor *bytes = picked->tensor;
    if (!bytes || !shape_equal(&bytes->shape, &output->shape) || picked != load_in_place(bytes)) {
        bytes = compute_bytes_first(node, common.load->tensor->type, picked);
    }
    common.load = load_in_place(bytes);
    node->values[0] = decoding_value(common);
    return true;
}

// The largest of some bytes is one of them, so it need not be wrapped into their type.
static void unwrap_maximum(Node *node) {
    thimble_type type = node->outputs[0]->type;
    if (!type_is_byte(type) || node_extent_product(node, node->reduced)->min < 1) {
        return;
    }
    ExprList parts = {0};
    expr_collect(node->values[0], &parts);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        const Expr *term = part->op == OP_REDUCE_MAX ? part->arguments[0] : NULL;
        if (term && expr_cast(term, type) == term && expr_cast(part, type) == node->values[0]) {
            node->values[0] = part;
        }
    }
}

// ---- Other readers ----

static const Expr *decode_in_reader(const Expr *part, void *user) {
    Decoding decoding;
    if (part->op != OP_LOAD || !is_decoded(part->tensor, &decoding)) {
        return part;
    }
    // A bias is better stored as floats, and a table that is looked up as bytes.
    if (part->tensor->is_constant) {
        return value_is_view(part) ? part : inline_load(part);
    }
    node_add_origins(user, part->tensor->producer);
    return inline_load(part);
}

static void decode_inputs(Node *node) {
    Node fused = *node;
    fused.values[0] = expr_rewrite(node->values[0], decode_in_reader, &fused);
    if (fused.values[0] != node->values[0] && is_within_fusion_limits(&fused)) {
        *node = fused;
    }
}

// ---- Quantisers ----

// The bytes that a quantiser would give back as they were before they were decoded; or NULL.
static const Expr *requantized_bytes(const Quantizer *quantizer) {
    const double most_drift = 1e-5; // far from moving any byte by half a step
    const Expr *steps = quantizer->steps;
    const Expr *value = steps;
    double factor = 1;
    bool scales = steps->op == OP_DIVIDE || steps->op == OP_MULTIPLY;
    if (scales && expr_is_constant(steps->arguments[1])) {
        double constant = steps->arguments[1]->value.real;
        factor = steps->op == OP_DIVIDE ? 1 / constant : constant;
        value = steps->arguments[0];
    }
    Decoding decoding;
    if (!as_decoding(value, &decoding) || !expr_is_constant(decoding.scale) ||
        !(fabs(decoding.scale->value.real * factor - 1) < most_drift)) {
        return NULL;
    }
    const Expr *bytes = expr_plus(expr_subtract(decoding.load, decoding.zero), quantizer->zero);
    return expr_cast(bytes, quantizer->type) == bytes ? bytes : NULL;
}

// What to add to a quantiser's results to get the other 8-bit type, if that is preferred; or 0.
// The CPU multiplies uint8 inputs, and a GPU takes either type but is quicker with no zero point.
static int preferred_shift(const Quantizer *quantizer, const Target *target) {
    int shift = quantizer->type == THIMBLE_INT8 ? -INT8_MIN : INT8_MIN;
    bool is_preferred = target->device == THIMBLE_DEVICE_CPU ? quantizer->type == THIMBLE_INT8
                                                             : quantizer->zero + shift == 0;
    return is_preferred ? shift : 0;
}

static bool leaves_as_bytes(const Tensor *tensor, const NodeList *readers) {
    bool leaves = leaves_engine(tensor);
    for (int i = 0; i < readers->count; i++) {
        const Tensor *copy = readers->items[i]->outputs[0];
        leaves |= copy->output_index >= 0 && copy->type == tensor->type;
    }
    return leaves;
}

static void simplify_quantizer(Node *node, const NodeList *readers, const Target *target) {
    Quantizer quantizer;
    if (!as_quantizer(node->values[0], &quantizer)) {
        return;
    }
    const Expr *same = requantized_bytes(&quantizer);
    int shift = preferred_shift(&quantizer, target);
    if (same) {
        node->values[0] = same;
    } else if (shift != 0 && !leaves_as_bytes(node->outputs[0], readers)) {
        quantizer.type = shift > 0 ? THIMBLE_UINT8 : THIMBLE_INT8;
        quantizer.zero += shift;
        Tensor *bytes = compute_bytes_first(node, quantizer.type, quantizer_value(quantizer));
        node->values[0] = expr_plus(load_in_place(bytes), -shift);
    }
}

// ---- The pass ----

void keep_bytes(Graph *graph, const Target *target) {
    const NodeList *readers = find_readers(graph);
    const NodeList nodes = begin_refill(graph);
    for (int i = 0; i < nodes.count; i++) {
        Node *node = nodes.items[i];
        const Tensor *output = node->outputs[0];
        build_in_place_of(node);
        if (!node->opaque && !output->is_frozen && is_shallow(node)) {
            unwrap_maximum(node);
            if (!move_before_decoding(node)) {
                decode_inputs(node);
                simplify_quantizer(node, &readers[output->id], target);
            }
        }
        LIST_PUSH(graph->work, graph->nodes, node);
    }
    end_refill(graph);
}
