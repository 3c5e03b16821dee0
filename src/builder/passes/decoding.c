#include "builder/passes/decoding.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/usage.h"

#include <math.h>

const Expr *decoding_value(Decoding decoding) {
    const Expr *centered = expr_subtract(decoding.load, decoding.zero);
    return decoding.scale ? expr_multiply(expr_convert(centered, VALUE_FLOAT), decoding.scale)
                          : centered;
}

// Whether a value can be a zero point or a scale.
static bool is_parameter(const Expr *value) {
    return !(value->contents & (HAS_ACCUMULATOR | HAS_REDUCTION)) &&
           (value->axes == 0 || value_is_constant(value));
}

static bool split_zero(const Expr *centered, Decoding *decoding) {
    ExprList loads = {0};
    if (centered->op == OP_LOAD || centered->op == OP_ADD) {
        expr_collect_loads(centered, &loads);
    }
    for (int i = 0; i < loads.count; i++) {
        const Expr *load = loads.items[i];
        if (!type_is_byte(load->tensor->type) || load->axes != centered->axes) {
            continue;
        }
        const Expr *zero = expr_subtract(load, centered);
        if (zero->min >= load->min && zero->max <= load->max && is_parameter(zero)) {
            decoding->load = load;
            decoding->zero = zero;
            return true;
        }
    }
    return false;
}

bool as_decoding(const Expr *value, Decoding *decoding) {
    decoding->scale = NULL;
    if (value->type == VALUE_INTEGER) {
        return split_zero(value, decoding);
    }
    bool is_scaled = value->op == OP_MULTIPLY;
    const Expr *steps = is_scaled ? value->arguments[0] : value;
    if (value->type != VALUE_FLOAT || steps->op != OP_CONVERT ||
        steps->arguments[0]->type != VALUE_INTEGER) {
        return false;
    }
    decoding->scale = is_scaled ? value->arguments[1] : expr_number(value->graph, VALUE_FLOAT, 1);
    return split_zero(steps->arguments[0], decoding) && is_parameter(decoding->scale);
}

bool is_decoded(const Tensor *tensor, Decoding *decoding) {
    if (!is_pointwise_result(tensor) || !as_decoding(tensor->producer->values[0], decoding)) {
        return false;
    }
    Tensor *bytes = decoding->load->tensor;
    return !bytes->is_frozen && shape_equal(&bytes->shape, &tensor->shape) &&
           decoding->load == load_in_place(bytes);
}

// Padding must be something that a byte stands for: 0, or minus infinity where it never wins.
static bool picks(const Expr *value, bool is_in_maximum) {
    switch (value->op) {
    case OP_CONSTANT:
        return value->type == VALUE_INTEGER || expr_is(value, 0) ||
               (is_in_maximum && expr_is(value, -INFINITY));
    case OP_REDUCE_MAX:
        return picks(value->arguments[0], true);
    case OP_MAX: // pooling that is written out, and not a Relu
        return !expr_is_constant(value->arguments[1]) && picks(value->arguments[0], true) &&
               picks(value->arguments[1], true);
    case OP_SELECT:
        return !(value->arguments[0]->contents & (HAS_LOAD | HAS_REDUCTION)) &&
               picks(value->arguments[1], is_in_maximum) &&
               picks(value->arguments[2], is_in_maximum);
    default:
        return value_is_view(value);
    }
}

bool only_picks_elements(const Node *node) {
    return node->kind == NODE_MAP && !node->outputs[0]->is_frozen && is_shallow(node) &&
           node->values[0]->contents & HAS_LOAD && picks(node->values[0], false) &&
           node_extent_product(node, node->reduced)->min > 0;
}
