#include "builder/ir/bytes.h"

#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

#include <math.h>

static bool is_in_range(double value, thimble_type type) {
    return value >= least_byte(type) && value <= least_byte(type) + UINT8_MAX;
}

// The other argument of an operation with one constant, which goes to `constant`; or else NULL.
static const Expr *beside_constant(const Expr *x, Operation op, const Expr **constant) {
    for (int i = 0; x->op == op && i < 2; i++) {
        if (expr_is_constant(x->arguments[i])) {
            *constant = x->arguments[i];
            return x->arguments[1 - i];
        }
    }
    return NULL;
}

// ---- Operands ----

const Expr *byte_operand(const Expr *stored, int zero) {
    return expr_convert(expr_plus(stored, -zero), VALUE_FLOAT);
}

static bool is_from_integer(const Expr *value) {
    return value->op == OP_CONVERT && value->type == VALUE_FLOAT &&
           value->arguments[0]->type == VALUE_INTEGER;
}

// Finds the one type that a view's loads have. Those in its indices and conditions do not count.
static bool find_stored_type(const Expr *view, thimble_type *type) {
    if (view->op == OP_SELECT) {
        return find_stored_type(view->arguments[1], type) &&
               find_stored_type(view->arguments[2], type);
    }
    if (view->op == OP_LOAD && !*type) {
        *type = view->tensor->stored_type;
    }
    return view->op != OP_LOAD || view->tensor->stored_type == *type;
}

bool as_byte_operand(const Expr *value, ByteOperand *operand) {
    if (!is_from_integer(value)) {
        return false;
    }
    const Expr *offset = expr_integer(value->graph, 0);
    const Expr *stored = beside_constant(value->arguments[0], OP_ADD, &offset);
    *operand = (ByteOperand){stored ? stored : value->arguments[0]};
    bool is_byte =
        value_is_view(operand->stored) && find_stored_type(operand->stored, &operand->type) &&
        type_is_byte(operand->type) && is_in_range(-(double)offset->min, operand->type) &&
        is_in_range((double)operand->stored->min, operand->type) &&
        is_in_range((double)operand->stored->max, operand->type);
    operand->zero = is_byte ? (int)-offset->min : 0;
    return is_byte;
}

// ---- Products ----

bool has_byte_weights(const Node *product) {
    const Expr *right = product->right;
    return right && is_from_integer(right) && value_is_constant(right) &&
           right->arguments[0]->min >= INT8_MIN && right->arguments[0]->max <= INT8_MAX;
}

bool is_byte_product(const Node *product) {
    const int64_t most_terms = INT32_MAX / (UINT8_MAX * -INT8_MIN);
    ByteOperand left;
    if (!has_byte_weights(product) || !as_byte_operand(product->left, &left)) {
        return false;
    }
    Node whole = node_as_product(product);
    const Expr *terms = node_extent_product(&whole, whole.reduced);
    return expr_is_constant(terms) && terms->max <= most_terms;
}

const Expr *weight_sums(const Node *product) {
    Graph *graph = product->right->graph;
    Node whole = node_as_product(product);
    const Expr *weight = whole.right->arguments[0];
    int rank = whole.axis_count - __builtin_popcount(whole.reduced);

    const Expr *indices[MAX_AXES];
    for (int axis = 0; axis < rank; axis++) {
        whole.extents[axis] =
            weight->axes >> axis & 1 ? whole.extents[axis] : expr_integer(graph, 1);
        indices[axis] = node_index(&whole, axis);
    }
    const Expr *sum = expr_reduce(OP_REDUCE_SUM, weight);
    // Every profile and target asks again, and must get the same constant.
    int key[] = {sum->id, (int)node_extent_product(&whole, whole.reduced)->max, -rank};
    Tensor *sums = table_find(&graph->packed_constants, key, sizeof key);
    if (!sums) {
        Shape shape = {rank};
        for (int axis = 0; axis < rank; axis++) {
            shape.dims[axis] = whole.extents[axis];
        }
        sums = graph_tensor(graph, THIMBLE_FLOAT32, &shape);
        sums->is_constant = true;
        sums->keeps_fp32 = true;
        Node *recipe = graph_map_node(sums, expr_convert(sum, VALUE_FLOAT));
        recipe->axis_count = whole.axis_count;
        recipe->reduced = whole.reduced;
        for (int axis = rank; axis < whole.axis_count; axis++) {
            recipe->extents[axis] = whole.extents[axis];
        }
        table_put(&graph->packed_constants, key, sizeof key, sums);
    }
    return expr_load(sums, indices);
}

// ---- Results ----

const Expr *quantizer_value(Quantizer quantizer) {
    Graph *graph = quantizer.steps->graph;
    const Expr *value = expr_unary(OP_ROUND, quantizer.steps);
    if (quantizer.zero != 0) {
        value = expr_plus(value, quantizer.zero);
    }
    int least = least_byte(quantizer.type);
    value = expr_max(expr_convert(value, VALUE_INTEGER), expr_integer(graph, least));
    return expr_min(value, expr_integer(graph, least + UINT8_MAX));
}

bool as_quantizer(const Expr *value, Quantizer *quantizer) {
    const Expr *most = NULL;
    const Expr *other = NULL;
    const Expr *x = value->type == VALUE_INTEGER ? beside_constant(value, OP_MIN, &most) : NULL;
    x = x ? beside_constant(x, OP_MAX, &other) : NULL;
    if (!x || x->op != OP_CONVERT || x->arguments[0]->type != VALUE_FLOAT) {
        return false;
    }
    const Expr *shifted = beside_constant(x->arguments[0], OP_ADD, &other);
    const Expr *rounded = shifted ? shifted : x->arguments[0];
    thimble_type type = most->max == INT8_MAX ? THIMBLE_INT8 : THIMBLE_UINT8;
    if (rounded->op != OP_ROUND || (shifted && !is_in_range(other->value.real, type))) {
        return false;
    }
    *quantizer = (Quantizer){rounded->arguments[0], type, shifted ? (int)other->value.real : 0};
    return quantizer_value(*quantizer) == value;
}
