// The constructors of expressions.
#include "builder/ir/expr_store.h"

#include "base/element.h"
#include "builder/ir/polynomial.h"

#include <math.h>

const Expr *expr_constant(Graph *graph, ValueType type, Value value) {
    if (type == VALUE_FLOAT) {
        value.real = (float)value.real;
    }
    return expr_intern(&(Expr){.graph = graph, .op = OP_CONSTANT, .type = type, .value = value});
}

const Expr *expr_integer(Graph *graph, int64_t value) {
    return expr_constant(graph, VALUE_INTEGER, (Value){.integer = value});
}

const Expr *expr_number(Graph *graph, ValueType type, double value) {
    Value real = {.real = value};
    return expr_constant(graph, type, operation_apply(OP_CONVERT, type, VALUE_DOUBLE, &real));
}

const Expr *expr_index(int axis, const Expr *extent) {
    return expr_intern(&(Expr){.graph = extent->graph,
                               .op = OP_INDEX,
                               .type = VALUE_INTEGER,
                               .value.integer = axis,
                               .extent = extent});
}

const Expr *expr_placeholder(Graph *graph, ValueType type, int number) {
    return expr_intern(
        &(Expr){.graph = graph, .op = OP_ACCUMULATOR, .type = type, .value.integer = number});
}

const Expr *expr_accumulator(Graph *graph, ValueType type) {
    return expr_placeholder(graph, type, 0);
}

bool expr_is_constant(const Expr *x) {
    return x->op == OP_CONSTANT;
}

bool expr_is(const Expr *x, double value) {
    return expr_is_constant(x) &&
           (x->type == VALUE_INTEGER ? (double)x->value.integer : x->value.real) == value;
}

bool expr_is_size(const Expr *x) {
    return x->axes == 0 && !expr_is_data(x);
}

// ---- Loads ----

// The element of a folded tensor, if the indices settle which it is.
static const Expr *known_element(const Tensor *tensor, const Expr *const *indices) {
    int64_t position = 0;
    int64_t count = 1;
    bool is_settled = true;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int64_t extent = tensor->shape.dims[axis]->min;
        const Expr *index = indices[axis];
        is_settled &= expr_is_constant(index) && index->min >= 0 && index->min < extent;
        position = is_settled ? position * extent + index->min : 0;
        count *= extent;
    }
    for (int64_t i = 1; i < count && !is_settled; i++) {
        if (tensor->elements[i] != tensor->elements[0]) {
            return NULL;
        }
    }
    return tensor->elements[position];
}

const Expr *expr_load_if(Tensor *tensor, const Expr *const *indices, const Expr *is_valid) {
    Graph *graph = tensor->graph;
    ValueType type = value_type_of(tensor->type);
    const Expr *zero = expr_number(graph, type, 0);
    const Expr *arguments[MAX_RANK + 1] = {is_valid};
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        const Expr *dim = tensor->shape.dims[axis];
        if (dim->max <= 0) {
            return zero;
        }
        arguments[1 + axis] = dim->max == 1 ? expr_integer(graph, 0) : indices[axis];
    }
    if (expr_is(is_valid, 0)) {
        return zero;
    }
    const Expr *element = tensor->elements ? known_element(tensor, arguments + 1) : NULL;
    if (element) {
        return expr_select(is_valid, element, zero);
    }
    return expr_intern(&(Expr){.graph = graph,
                               .op = OP_LOAD,
                               .type = type,
                               .argument_count = 1 + tensor->shape.rank,
                               .arguments = arguments,
                               .tensor = tensor});
}

const Expr *expr_load(Tensor *tensor, const Expr *const *indices) {
    return expr_load_if(tensor, indices, expr_integer(tensor->graph, 1));
}

const Expr *expr_read(Tensor *tensor, const Expr *offset, const Expr *is_valid) {
    ValueType type = value_type_of(tensor->type);
    if (expr_is(is_valid, 0)) {
        return expr_number(tensor->graph, type, 0);
    }
    const Expr *arguments[] = {is_valid, offset};
    return expr_intern(&(Expr){.graph = tensor->graph,
                               .op = OP_READ,
                               .type = type,
                               .argument_count = 2,
                               .arguments = arguments,
                               .tensor = tensor});
}

// ---- Operations ----

static void require_types(bool are_right, Operation op, const Expr *x) {
    if (!are_right) {
        graph_fail(x->graph, THIMBLE_ERROR_MODEL, "'%s' is applied to values of the wrong types",
                   operation_name(op));
    }
}

static const Expr *intern_unary(Operation op, ValueType type, const Expr *x) {
    if (expr_is_constant(x) && !operation_is_reduction(op)) {
        return expr_constant(x->graph, type, operation_apply(op, type, x->type, &x->value));
    }
    return expr_intern(
        &(Expr){.graph = x->graph, .op = op, .type = type, .argument_count = 1, .arguments = &x});
}

const Expr *expr_unary(Operation op, const Expr *x) {
    if (x->type != VALUE_INTEGER) {
        return intern_unary(op, x->type, x);
    }
    if (op == OP_NEGATE) {
        return expr_times(x, -1);
    }
    if (op == OP_ABS) {
        return expr_max(x, expr_times(x, -1));
    }
    require_types(op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND, op, x);
    return x;
}

static const Expr *truncated_quotient(const Expr *a, const Expr *b) {
    const Expr *floored = expr_floor_divide(a, b);
    if (a->min >= 0 && b->min >= 0) {
        return floored;
    }
    const Expr *zero = expr_integer(a->graph, 0);
    if (b->min > 0 && a->contents & HAS_LOAD) { // one division, where each element pays for it
        const Expr *raise = expr_select(expr_less(a, zero), expr_plus(b, -1), zero);
        return expr_floor_divide(expr_add(a, raise), b);
    }
    const Expr *is_inexact = expr_not(expr_equal(expr_modulo(a, b), zero));
    return expr_add(floored, expr_and(is_inexact, expr_less(floored, zero)));
}

// NULL for the operations that integers have directly.
static const Expr *rewrite_for_integers(Operation op, const Expr *a, const Expr *b) {
    switch (op) {
    case OP_SUBTRACT:
        return expr_add(a, expr_times(b, -1));
    case OP_LESS_EQUAL:
        return expr_may_wrap(b) ? expr_not(expr_less(b, a)) : expr_less(a, expr_plus(b, 1));
    case OP_DIVIDE:
        return truncated_quotient(a, b);
    case OP_REMAINDER:
        if (a->min >= 0 && b->min >= 0) {
            return expr_modulo(a, b);
        }
        return expr_subtract(a, expr_multiply(truncated_quotient(a, b), b));
    default:
        return NULL;
    }
}

static const Expr *float_binary(Operation op, ValueType type, const Expr *a, const Expr *b) {
    bool commutes = op == OP_ADD || op == OP_MULTIPLY || op == OP_MIN || op == OP_MAX;
    if (commutes && expr_is_constant(a)) {
        return float_binary(op, type, b, a);
    }
    bool is_identity =
        ((op == OP_ADD || op == OP_SUBTRACT) && expr_is(b, 0)) ||
        ((op == OP_MULTIPLY || op == OP_DIVIDE || op == OP_POWER) && expr_is(b, 1)) ||
        (op == OP_MIN && expr_is(b, INFINITY)) || (op == OP_MAX && expr_is(b, -INFINITY));
    if (is_identity) {
        return a;
    }
    if (op == OP_POWER && (expr_is(b, 2) || expr_is(b, 3))) {
        return expr_multiply(expr_is(b, 2) ? a : expr_multiply(a, a), a);
    }
    return expr_intern_binary(op, type, a, b);
}

const Expr *expr_binary(Operation op, const Expr *a, const Expr *b) {
    require_types(a->type == b->type, op, a);
    const Expr *rewritten = a->type == VALUE_INTEGER ? rewrite_for_integers(op, a, b) : NULL;
    if (rewritten) {
        return rewritten;
    }
    require_types(operation_accepts(op, a->type), op, a);
    bool compares = op == OP_LESS || op == OP_LESS_EQUAL || op == OP_EQUAL;
    ValueType type = compares ? VALUE_INTEGER : a->type;
    if (expr_is_constant(a) && expr_is_constant(b)) {
        Value values[] = {a->value, b->value};
        return expr_constant(a->graph, type, operation_apply(op, type, a->type, values));
    }
    return a->type == VALUE_INTEGER ? integer_binary(op, a, b) : float_binary(op, type, a, b);
}

const Expr *expr_select(const Expr *condition, const Expr *if_true, const Expr *if_false) {
    require_types(condition->type == VALUE_INTEGER && if_true->type == if_false->type, OP_SELECT,
                  condition);
    if (condition->min > 0 || condition->max < 0 || if_true == if_false) {
        return if_true;
    }
    if (expr_is(condition, 0)) {
        return if_false;
    }
    if (if_true->op == OP_SELECT && if_true->arguments[0] == condition) {
        return expr_select(condition, if_true->arguments[1], if_false);
    }
    if (if_false->op == OP_SELECT && if_false->arguments[0] == condition) {
        return expr_select(condition, if_true, if_false->arguments[2]);
    }
    bool is_positive_zero = expr_is_constant(if_false) && if_false->value.integer == 0;
    if (is_positive_zero && if_true->tensor && if_true->arguments[0] == condition) {
        return if_true;
    }
    if (is_positive_zero && expr_is_boolean(condition) && expr_is_boolean(if_true)) {
        return expr_and(condition, if_true);
    }
    // As in `size == 0 ? 0 : size`, which is how a reshape keeps an axis.
    if (condition->op == OP_EQUAL && if_true->type == VALUE_INTEGER &&
        condition->arguments[0] == if_false && condition->arguments[1] == if_true) {
        return if_false;
    }
    const Expr *arguments[] = {condition, if_true, if_false};
    return expr_intern(&(Expr){.graph = condition->graph,
                               .op = OP_SELECT,
                               .type = if_true->type,
                               .argument_count = 3,
                               .arguments = arguments});
}

// Exporters scale sizes in floats. Finds x = numerator / denominator where that is exact, so that
// the result stays an integer which can be reasoned about. Returns NULL otherwise.
static const Expr *as_fraction(const Expr *x, int64_t *denominator) {
    enum {
        FINEST = 1024
    };
    *denominator = 1;
    if (x->op == OP_CONVERT) {
        const Expr *source = x->arguments[0];
        return source->type == VALUE_INTEGER ? source : as_fraction(source, denominator);
    }
    bool scales = (x->op == OP_MULTIPLY || x->op == OP_DIVIDE) && expr_is_constant(x->arguments[1]);
    if (!scales && x->op != OP_FLOOR && x->op != OP_CEIL) {
        return NULL;
    }
    const Expr *numerator = as_fraction(x->arguments[0], denominator);
    if (!numerator || *denominator > (int64_t)FINEST * FINEST) {
        return NULL;
    }
    if (!scales) {
        const Expr *divisor = expr_integer(x->graph, *denominator);
        *denominator = 1;
        return x->op == OP_FLOOR ? expr_floor_divide(numerator, divisor)
                                 : expr_ceil_divide(numerator, divisor);
    }
    double constant = x->arguments[1]->value.real;
    if (x->op == OP_DIVIDE && constant >= 1 && constant <= FINEST && constant == floor(constant)) {
        *denominator *= (int64_t)constant;
        return numerator;
    }
    double scaled = constant * FINEST;
    if (x->op == OP_DIVIDE || scaled != floor(scaled) || fabs(constant) > FINEST) {
        return NULL;
    }
    // A quotient that was rounded may stay short of the integer that it should multiply back to.
    int64_t cancelled = greatest_common_divisor((int64_t)scaled, *denominator);
    bool is_power_of_two = (cancelled & (cancelled - 1)) == 0;
    if (!is_power_of_two) {
        return NULL;
    }
    *denominator *= FINEST;
    return expr_times(numerator, (int64_t)scaled);
}

const Expr *expr_convert(const Expr *x, ValueType type) {
    if (x->type == type) {
        return x;
    }
    int64_t denominator = 1;
    const Expr *numerator =
        type == VALUE_INTEGER && expr_is_size(x) ? as_fraction(x, &denominator) : NULL;
    if (numerator) {
        return expr_divide(numerator, expr_integer(x->graph, denominator));
    }
    return intern_unary(OP_CONVERT, type, x);
}

const Expr *expr_cast(const Expr *x, thimble_type type) {
    if (type == THIMBLE_BOOL) {
        return expr_is_boolean(x) ? x : expr_not(expr_equal(x, expr_number(x->graph, x->type, 0)));
    }
    const Expr *value = expr_convert(x, value_type_of(type));
    size_t size = type_size(type);
    if (value->type != VALUE_INTEGER || size == 8 || size == 0) {
        return value;
    }
    Bounds range = element_bounds(type);
    if (value->min >= range.min && value->max <= range.max) {
        return value;
    }
    const Expr *count = expr_integer(x->graph, range.max - range.min + 1);
    return expr_plus(expr_modulo(expr_plus(value, -range.min), count), range.min);
}

const Expr *expr_reduce(Operation op, const Expr *x) {
    require_types(op != OP_REDUCE_VARIANCE || x->type != VALUE_INTEGER, op, x);
    return intern_unary(op, x->type, x);
}

// ---- Shorthands ----

const Expr *expr_add(const Expr *a, const Expr *b) {
    return expr_binary(OP_ADD, a, b);
}

const Expr *expr_subtract(const Expr *a, const Expr *b) {
    return expr_binary(OP_SUBTRACT, a, b);
}

const Expr *expr_multiply(const Expr *a, const Expr *b) {
    return expr_binary(OP_MULTIPLY, a, b);
}

const Expr *expr_divide(const Expr *a, const Expr *b) {
    return expr_binary(OP_DIVIDE, a, b);
}

const Expr *expr_floor_divide(const Expr *a, const Expr *b) {
    return expr_binary(OP_FLOOR_DIVIDE, a, b);
}

const Expr *expr_modulo(const Expr *a, const Expr *b) {
    return expr_binary(OP_MODULO, a, b);
}

const Expr *expr_min(const Expr *a, const Expr *b) {
    return expr_binary(OP_MIN, a, b);
}

const Expr *expr_max(const Expr *a, const Expr *b) {
    return expr_binary(OP_MAX, a, b);
}

const Expr *expr_less(const Expr *a, const Expr *b) {
    return expr_binary(OP_LESS, a, b);
}

const Expr *expr_less_equal(const Expr *a, const Expr *b) {
    return expr_binary(OP_LESS_EQUAL, a, b);
}

const Expr *expr_equal(const Expr *a, const Expr *b) {
    return expr_binary(OP_EQUAL, a, b);
}

const Expr *expr_and(const Expr *a, const Expr *b) {
    return expr_binary(OP_AND, a, b);
}

const Expr *expr_or(const Expr *a, const Expr *b) {
    return expr_binary(OP_OR, a, b);
}

const Expr *expr_ceil_divide(const Expr *a, const Expr *b) {
    if (b->min >= (expr_is_data(b) ? 1 : 0) && !expr_may_wrap(a) && !expr_may_wrap(b)) {
        return expr_floor_divide(expr_add(a, expr_plus(b, -1)), b);
    }
    return expr_times(expr_floor_divide(expr_times(a, -1), b), -1);
}

const Expr *expr_plus(const Expr *x, int64_t amount) {
    return expr_add(x, expr_convert(expr_integer(x->graph, amount), x->type));
}

const Expr *expr_times(const Expr *x, int64_t factor) {
    return expr_multiply(x, expr_convert(expr_integer(x->graph, factor), x->type));
}

const Expr *expr_in_range(const Expr *index, const Expr *extent) {
    return expr_and(expr_less(expr_integer(index->graph, -1), index), expr_less(index, extent));
}

const Expr *expr_product(Graph *graph, const Expr *const *factors, int count) {
    const Expr *product = expr_integer(graph, 1);
    for (int i = 0; i < count; i++) {
        product = expr_multiply(product, factors[i]);
    }
    return product;
}
