// Chooses how each float tensor is stored; arithmetic is float32 regardless. An FP16 build halves
// large constants and, on a GPU, activations, except where float16's range or digits
// would not do.
#include "base/element.h"
#include "builder/ir/expr_map.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/flow.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

#include <math.h>

enum {
    FEWEST_HALVED_CONSTANTS = 4096, // smaller ones, such as biases, save too little
    FEWEST_SUMMED_TERMS = 16
};

// A mask that float16 only just holds overflows once a score or another mask is added to it, which
// only a model that asks for float16 has accepted.
static double largest_safe_constant(const Node *node) {
    return node->outputs[0]->type == THIMBLE_FLOAT16 ? FLOAT16_MAX : 0x1p15;
}

static bool is_huge_leaf(const Expr *part, double limit) {
    if (expr_is_constant(part)) {
        return isfinite(part->value.real) && fabs(part->value.real) > limit;
    }
    if (part->tensor && part->tensor->is_constant) {
        return constant_magnitude(part->tensor) > limit;
    }
    return part->tensor && part->tensor->may_be_huge;
}

// Whether a huge argument can make the result huge.
static bool passes_size_on(const Expr *part, const Expr *argument) {
    if (part->op == OP_MIN || part->op == OP_MAX) {
        return !expr_is_constant(argument); // a clamp at the largest float does nothing
    }
    // A softmax takes exp of what is at most 0.
    return part->op != OP_EXP && part->op != OP_SIGMOID && part->op != OP_TANH &&
           part->op != OP_ERF;
}

static bool may_be_huge(const Expr *value, double limit) {
    ExprList parts = {0};
    ExprList huge = {0};
    expr_collect(value, &parts);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->type == VALUE_INTEGER) {
            continue;
        }
        bool is_huge = is_huge_leaf(part, limit);
        for (int k = 0; k < part->argument_count; k++) {
            for (int h = 0; h < huge.count; h++) {
                is_huge |=
                    huge.items[h] == part->arguments[k] && passes_size_on(part, huge.items[h]);
            }
        }
        if (is_huge) {
            LIST_PUSH(value->graph->work, huge, part);
        }
    }
    return huge.count > 0 && huge.items[huge.count - 1] == value;
}

static bool operands_may_be_huge(const Node *node) {
    return node->left &&
           (may_be_huge(node->left, FLOAT16_MAX) || may_be_huge(node->right, FLOAT16_MAX));
}

// A long sum, or what is computed from such alone. `statistics` has the earlier ones, by tensor id.
static bool is_statistic(const Node *node, const bool *statistics) {
    if (node->kind != NODE_MAP) {
        return false;
    }
    Operation op = node->values[0]->op;
    if (node->reduced && op != OP_REDUCE_MIN && op != OP_REDUCE_MAX) {
        return node_extent_product(node, node->reduced)->max >= FEWEST_SUMMED_TERMS;
    }
    TensorList inputs = node_inputs(node);
    bool has_statistic = false;
    for (int i = 0; i < inputs.count; i++) {
        const Tensor *input = inputs.items[i];
        if (!input->is_constant && !statistics[input->id]) {
            return false;
        }
        has_statistic |=
            !input->is_constant && typical_elements(input) >= typical_elements(node->outputs[0]);
    }
    return has_statistic;
}

// A short sum has been written out by now. It is known by being broadcast back over its terms.
static bool is_short_statistic(const Node *node, const NodeList *readers) {
    ExprList loads = node_loads(node);
    bool reads_one_tensor = node->kind == NODE_MAP && loads.count > 1;
    for (int i = 1; i < loads.count; i++) {
        reads_one_tensor &= loads.items[i]->tensor == loads.items[0]->tensor;
    }
    for (int i = 0; i < readers->count && reads_one_tensor && !value_is_view(node->values[0]);
         i++) {
        const Node *reader = readers->items[i];
        if (typical_elements(reader->outputs[0]) > typical_elements(node->outputs[0]) &&
            value_reads(reader->values[0], loads.items[0]->tensor)) {
            return true;
        }
    }
    return false;
}

static bool is_tiny_floor(const Expr *x) {
    return expr_is_constant(x) && x->value.real > 0 && x->value.real < FLOAT16_LEAST_NORMAL;
}

static bool is_square(const Expr *x) {
    return x->op == OP_MULTIPLY && x->arguments[0] == x->arguments[1];
}

static bool is_scaling(Operation op) {
    return op == OP_ADD || op == OP_MULTIPLY || op == OP_DIVIDE || op == OP_MIN || op == OP_MAX ||
           op == OP_SQRT || op == OP_POWER || op == OP_SELECT || op == OP_REDUCE_SUM;
}

// Squares or a tiny floor, or a sum, root or reciprocal of such alone, however few the terms.
// `norms` has the earlier ones, by tensor id.
static bool is_norm(const Expr *value, const bool *norms) {
    ExprList parts = {0};
    ExprMap found = {0};
    expr_collect(value, &parts);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        bool has_floor = false;
        bool has_norm = false;
        bool has_other = false;
        for (int k = 0; k < part->argument_count && is_scaling(part->op); k++) {
            const Expr *argument = part->arguments[k];
            bool is_found = expr_map_find(&found, argument);
            has_floor |= argument->type != VALUE_INTEGER && is_tiny_floor(argument) &&
                         (part->op == OP_ADD || part->op == OP_MAX || part->op == OP_SELECT);
            has_norm |= is_found;
            has_other |= !is_found && argument->type != VALUE_INTEGER && !expr_is_size(argument);
        }
        if (has_floor || (has_norm && !has_other) || is_square(part) ||
            part->op == OP_REDUCE_VARIANCE || (part->tensor && norms[part->tensor->id])) {
            expr_map_put(&found, part);
        }
    }
    return expr_map_find(&found, value);
}

// Powers and exponentials leave the range long before their arguments do.
static bool grows_quickly(const Expr *value) {
    return value->op == OP_POWER || value->op == OP_EXP;
}

static bool feeds_only_products(const Tensor *tensor, const NodeList *readers) {
    for (int i = 0; i < readers->count; i++) {
        if (!is_operand_of(readers->items[i], tensor)) {
            return false;
        }
    }
    return true;
}

// A view moves large values as they are.
static bool moves_kept_values(const Node *node) {
    if (node->kind != NODE_MAP || !value_is_view(node->values[0])) {
        return false;
    }
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        if (inputs.items[i]->keeps_fp32) {
            return true;
        }
    }
    return false;
}

static void choose_for_constants(const Node *node) {
    TensorList inputs = node_inputs(node);
    for (int i = 0; i < inputs.count; i++) {
        Tensor *input = inputs.items[i];
        if (input->is_constant && value_type_of(input->type) == VALUE_FLOAT) {
            thimble_type type = weight_storage_type(load_in_place(input));
            bool is_large = typical_elements(input) >= FEWEST_HALVED_CONSTANTS;
            input->stored_type = is_large ? type : THIMBLE_FLOAT32;
            input->may_be_huge = type == THIMBLE_FLOAT32;
        }
    }
}

void choose_precision(Graph *graph, const Target *target) {
    bool halves_activations =
        graph->precision == THIMBLE_PRECISION_FP16 && target->device == THIMBLE_DEVICE_CUDA;
    if (graph->precision == THIMBLE_PRECISION_FP16) {
        keep_integers(graph);
        if (graph->weight_type == THIMBLE_FLOAT16) {
            keep_faint_weights(graph);
        }
        keep_coordinates(graph);
        keep_masks(graph);
    }
    const NodeList *readers = find_readers(graph);
    bool *statistics = new_marks(graph);
    bool *norms = new_marks(graph);

    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        Tensor *output = node->outputs[0];
        choose_for_constants(node);
        if (value_type_of(output->type) != VALUE_FLOAT || output->is_frozen) {
            continue;
        }
        thimble_type chosen = THIMBLE_FLOAT32;
        if (halves_activations) {
            bool is_huge = may_be_huge(node->values[0], largest_safe_constant(node)) ||
                           operands_may_be_huge(node);
            statistics[output->id] =
                is_statistic(node, statistics) || is_short_statistic(node, &readers[output->id]);
            norms[output->id] = is_norm(node->values[0], norms);
            bool is_at_risk =
                statistics[output->id] || norms[output->id] || grows_quickly(node->values[0]);
            bool fits = !is_at_risk || feeds_only_products(output, &readers[output->id]);
            output->keeps_fp32 |= moves_kept_values(node);
            bool is_kept = is_huge || output->keeps_fp32 || output->is_coordinate;
            chosen = fits && !is_kept ? graph->half_type : THIMBLE_FLOAT32;
            output->may_be_huge = is_huge;
        }
        output->stored_type = leaves_engine(output) ? output->type : chosen;
    }
    // Only now, since a kept tensor says nothing about the size of what is computed from it.
    TensorList activations = activations_of(graph);
    for (int i = 0; i < activations.count && halves_activations; i++) {
        activations.items[i]->may_be_huge |= activations.items[i]->keeps_fp32;
    }
}
