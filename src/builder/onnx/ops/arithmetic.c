// Arithmetic, comparisons, logic and casts, element by element.
#include "builder/ir/algorithms/bit_cast.h"
#include "builder/onnx/formula.h"

#include <math.h>

// ---- One input ----

static void lower_unary(Call *call) {
    Tensor *x = call->inputs[0];
    Operation op = (Operation)call->op->variant;
    bool does_nothing = op == OP_ABS && !type_is_signed(x->type);
    set_output(call, 0, does_nothing ? x : map_like(x, expr_unary(op, load_in_place(x))));
}

static void lower_reciprocal(Call *call) {
    Tensor *x = call->inputs[0];
    set_output(call, 0, map_like(x, reciprocal(load_in_place(x))));
}

static void lower_sign(Call *call) {
    Tensor *input = call->inputs[0];
    const Expr *x = load_in_place(input);
    const Expr *nonzero_sign = number_like(x, 1);
    if (type_is_signed(input->type)) {
        nonzero_sign = expr_select(is_negative(x), number_like(x, -1), nonzero_sign);
    }
    const Expr *stays = expr_or(expr_equal(x, number_like(x, 0)), is_nan(x));
    set_output(call, 0, map_like(input, expr_select(stays, x, nonzero_sign)));
}

static void lower_not(Call *call) {
    Tensor *x = call->inputs[0];
    set_output(call, 0, map_like(x, expr_not(load_in_place(x))));
}

static const Expr *complement(const Expr *x) {
    return expr_binary(OP_XOR, x, number_like(x, -1));
}

static void lower_bitwise_not(Call *call) {
    Tensor *x = call->inputs[0];
    set_output(call, 0, map_like(x, complement(load_in_place(x))));
}

static void lower_is_nan(Call *call) {
    Tensor *x = call->inputs[0];
    set_output(call, 0, graph_map(call->graph, THIMBLE_BOOL, &x->shape, is_nan(load_in_place(x))));
}

static void lower_is_inf(Call *call) {
    Tensor *input = call->inputs[0];
    const Expr *x = load_in_place(input);
    const Expr *found = expr_integer(call->graph, 0);
    if (flag_attribute(call, "detect_negative", true)) {
        found = expr_or(found, expr_equal(x, number_like(x, -INFINITY)));
    }
    if (flag_attribute(call, "detect_positive", true)) {
        found = expr_or(found, expr_equal(x, number_like(x, INFINITY)));
    }
    set_output(call, 0, graph_map(call->graph, THIMBLE_BOOL, &input->shape, found));
}

// ---- Casts ----

// Whether the tensor only moves elements of this type, as a Resize does between two casts.
static bool holds_only(const Tensor *tensor, thimble_type type, int *steps_left) {
    if (tensor->type == type) {
        return true;
    }
    const Node *view = tensor->producer;
    if (!view || view->kind != NODE_MAP || !value_is_view(view->values[0]) || --*steps_left < 0) {
        return false;
    }
    ExprList parts = {0};
    expr_collect(view->values[0], &parts);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        bool is_other_number =
            expr_is_constant(part) && part->type != VALUE_INTEGER && !expr_is(part, 0);
        if (is_other_number || (part->tensor && !holds_only(part->tensor, type, steps_left))) {
            return false;
        }
    }
    return true;
}

// Elsewhere a 16-bit float is only a storage format, but a model's own cast to one rounds.
static Tensor *cast_to(Tensor *x, thimble_type type) {
    enum {
        MOST_VIEWS = 16
    };
    if (wide_type(type) == type || holds_only(x, type, &(int){MOST_VIEWS})) {
        return map_cast(x, type);
    }
    Operation op = type == THIMBLE_FLOAT16 ? OP_ROUND_TO_FLOAT16 : OP_ROUND_TO_BFLOAT16;
    const Expr *value = convert_element(load_in_place(x), x->type, type);
    bool is_exact = type_size(x->type) == 1;
    return graph_map(x->graph, type, &x->shape, is_exact ? value : expr_unary(op, value));
}

static void lower_cast(Call *call) {
    set_output(call, 0, cast_to(call->inputs[0], type_attribute(call, "to", 0)));
}

static void lower_cast_like(Call *call) {
    set_output(call, 0, cast_to(call->inputs[0], call->inputs[1]->type));
}

static void lower_bit_cast(Call *call) {
    Tensor *x = call->inputs[0];
    thimble_type type = type_attribute(call, "to", 0);
    if (type_size(type) != type_size(x->type)) {
        call_fail(call, "%s and %s differ in size", type_name(x->type), type_name(type));
    }
    bool has_floats = type != x->type && (type_is_float(type) || type_is_float(x->type));
    set_output(call, 0, has_floats ? graph_bit_cast(x, type) : map_cast(x, type));
}

// ---- Two inputs ----

typedef struct BinaryOperands {
    Shape shape;
    thimble_type type; // the first one's
    const Expr *a;
    const Expr *b;
} BinaryOperands;

static BinaryOperands broadcast_operands(Tensor *a, Tensor *b) {
    BinaryOperands operands = {broadcast_shapes(a->graph, &a->shape, &b->shape), a->type};
    operands.a = load_broadcast(a, &operands.shape);
    operands.b = load_broadcast(b, &operands.shape);
    return operands;
}

static Tensor *map_result(const BinaryOperands *operands, const Expr *value) {
    return graph_map(value->graph, operands->type, &operands->shape, value);
}

// From signed divisions: halve the dividend, double the quotient, and correct it by at most one.
static const Expr *uint64_quotient(const Expr *a, const Expr *b) {
    const Expr *half = expr_binary(OP_SHIFT_RIGHT, a, number_like(a, 1));
    const Expr *estimate =
        expr_select(is_negative(b), number_like(a, 0), scaled(expr_floor_divide(half, b), 2));
    const Expr *rest = expr_subtract(a, expr_multiply(estimate, b));
    const Expr *fits_again =
        expr_less_equal(flip_for_order(b, THIMBLE_UINT64), flip_for_order(rest, THIMBLE_UINT64));
    const Expr *zero = number_like(a, 0);
    return expr_select(expr_equal(b, zero), zero, expr_add(estimate, fits_again));
}

static const Expr *apply_binary(Operation op, thimble_type type, const Expr *a, const Expr *b) {
    if (op == OP_MIN || op == OP_MAX) {
        return flip_for_order(expr_binary(op, flip_for_order(a, type), flip_for_order(b, type)),
                              type);
    }
    return op == OP_DIVIDE && type == THIMBLE_UINT64 ? uint64_quotient(a, b)
                                                     : expr_binary(op, a, b);
}

// One map for each further input, so that there is no limit on their number.
static Tensor *fold_inputs(const Call *call, Operation op) {
    Tensor *result = call->inputs[0];
    for (int i = 1; i < call->input_count && call->inputs[i]; i++) {
        BinaryOperands operands = broadcast_operands(result, call->inputs[i]);
        result = map_result(&operands, apply_binary(op, operands.type, operands.a, operands.b));
    }
    return result;
}

static void lower_fold(Call *call) {
    set_output(call, 0, fold_inputs(call, (Operation)call->op->variant));
}

static void lower_mean(Call *call) {
    Tensor *sum = fold_inputs(call, OP_ADD);
    set_output(call, 0, map_like(sum, scaled(load_in_place(sum), 1.0 / call->input_count)));
}

static void compare(Call *call, Tensor *left, Tensor *right) {
    BinaryOperands operands = broadcast_operands(left, right);
    const Expr *a = flip_for_order(operands.a, operands.type);
    const Expr *b = flip_for_order(operands.b, operands.type);
    const Expr *holds = expr_binary((Operation)call->op->variant, a, b);
    set_output(call, 0, graph_map(call->graph, THIMBLE_BOOL, &operands.shape, holds));
}

static void lower_comparison(Call *call) {
    compare(call, call->inputs[0], call->inputs[1]);
}

static void lower_reversed_comparison(Call *call) {
    compare(call, call->inputs[1], call->inputs[0]);
}

static void lower_pow(Call *call) {
    BinaryOperands operands = broadcast_operands(call->inputs[0], call->inputs[1]);
    const Expr *base = operands.a;
    const Expr *exponent = operands.b;
    if (base->type == VALUE_INTEGER && exponent->type != VALUE_INTEGER) {
        base = convert_element(base, operands.type, THIMBLE_FLOAT64);
    }
    const Expr *power = expr_binary(OP_POWER, base, expr_convert(exponent, base->type));
    set_output(call, 0, map_result(&operands, power));
}

// The remainder that takes the divisor's sign.
static const Expr *floored_remainder(const Expr *a, const Expr *b) {
    if (a->type == VALUE_INTEGER) {
        return expr_modulo(a, b);
    }
    const Expr *rest = expr_binary(OP_REMAINDER, a, b);
    const Expr *zero = expr_select(is_negative(b), number_like(a, -0.0), number_like(a, 0));
    const Expr *signs_agree = expr_equal(is_negative(rest), is_negative(b));
    return expr_select(expr_equal(rest, zero), zero,
                       expr_select(signs_agree, rest, expr_add(rest, b)));
}

static void lower_mod(Call *call) {
    BinaryOperands operands = broadcast_operands(call->inputs[0], call->inputs[1]);
    const Expr *a = operands.a;
    const Expr *b = operands.b;
    const Expr *rest;
    if (operands.type == THIMBLE_UINT64) {
        rest = expr_subtract(a, expr_multiply(uint64_quotient(a, b), b));
    } else if (flag_attribute(call, "fmod", false)) {
        rest = expr_binary(OP_REMAINDER, a, b);
    } else {
        rest = floored_remainder(a, b);
    }
    set_output(call, 0, map_result(&operands, rest));
}

static void lower_bit_shift(Call *call) {
    static const char *const DIRECTIONS[] = {"LEFT", "RIGHT", NULL};
    required_attribute(call, "direction", ATTRIBUTE_STRING);
    bool goes_right = choice_attribute(call, "direction", DIRECTIONS) == 1;
    BinaryOperands operands = broadcast_operands(call->inputs[0], call->inputs[1]);
    const Expr *x = operands.a;
    const Expr *all_bits = number_like(x, 64);
    const Expr *amount = expr_select(expr_in_range(operands.b, all_bits), operands.b, all_bits);
    const Expr *result = expr_binary(goes_right ? OP_SHIFT_RIGHT : OP_SHIFT_LEFT, x, amount);
    if (goes_right && type_is_signed(operands.type)) {
        const Expr *filled_with_ones =
            complement(expr_binary(OP_SHIFT_RIGHT, complement(x), amount));
        result = expr_select(is_negative(x), filled_with_ones, result);
    }
    set_output(call, 0, map_result(&operands, result));
}

static void lower_where(Call *call) {
    Tensor *condition = call->inputs[0];
    Tensor *if_true = call->inputs[1];
    Tensor *if_false = call->inputs[2];
    Shape values = broadcast_shapes(call->graph, &if_true->shape, &if_false->shape);
    Shape shape = broadcast_shapes(call->graph, &values, &condition->shape);
    const Expr *choice =
        expr_select(load_broadcast(condition, &shape), load_broadcast(if_true, &shape),
                    load_broadcast(if_false, &shape));
    set_output(call, 0, graph_map(call->graph, if_true->type, &shape, choice));
}

static const Operator ROWS[] = {
    {"Abs", 6, lower_unary, "number", .variant = OP_ABS},
    {"Acos", 7, lower_unary, "float", .variant = OP_ACOS},
    {"Acosh", 9, lower_unary, "float", .variant = OP_ACOSH},
    {"Add", 7, lower_fold, "Number Number", .variant = OP_ADD},
    {"And", 7, lower_fold, "bool bool", .variant = OP_AND},
    {"Asin", 7, lower_unary, "float", .variant = OP_ASIN},
    {"Asinh", 9, lower_unary, "float", .variant = OP_ASINH},
    {"Atan", 7, lower_unary, "float", .variant = OP_ATAN},
    {"Atanh", 9, lower_unary, "float", .variant = OP_ATANH},
    {"BitCast", 26, lower_bit_cast, "any", "to"},
    {"BitShift", 11, lower_bit_shift, "Integer Integer", "direction"},
    {"BitwiseAnd", 18, lower_fold, "Integer Integer", .variant = OP_AND},
    {"BitwiseNot", 18, lower_bitwise_not, "integer"},
    {"BitwiseOr", 18, lower_fold, "Integer Integer", .variant = OP_OR},
    {"BitwiseXor", 18, lower_fold, "Integer Integer", .variant = OP_XOR},
    {"Cast", 6, lower_cast, "any", "round_mode saturate to"},
    {"CastLike", 15, lower_cast_like, "any any", "round_mode saturate"},
    {"Ceil", 6, lower_unary, "float", .variant = OP_CEIL},
    {"Cos", 7, lower_unary, "float", .variant = OP_COS},
    {"Cosh", 9, lower_unary, "float", .variant = OP_COSH},
    {"Div", 7, lower_fold, "Number Number", .variant = OP_DIVIDE,
     .limits = "An integer divided by 0 gives 0."},
    {"Equal", 7, lower_comparison, "Any Any", .variant = OP_EQUAL},
    {"Erf", 9, lower_unary, "float", .variant = OP_ERF},
    {"Exp", 6, lower_unary, "float", .variant = OP_EXP},
    {"Expm1", 29, lower_unary, "float", .variant = OP_EXPM1},
    {"Floor", 6, lower_unary, "float", .variant = OP_FLOOR},
    {"Greater", 7, lower_reversed_comparison, "Number Number", .variant = OP_LESS},
    {"GreaterOrEqual", 12, lower_reversed_comparison, "Number Number", .variant = OP_LESS_EQUAL},
    {"IsInf", 10, lower_is_inf, "float", "detect_negative detect_positive"},
    {"IsNaN", 9, lower_is_nan, "float"},
    {"Less", 7, lower_comparison, "Number Number", .variant = OP_LESS},
    {"LessOrEqual", 12, lower_comparison, "Number Number", .variant = OP_LESS_EQUAL},
    {"Log", 6, lower_unary, "float", .variant = OP_LOG},
    {"Log1p", 29, lower_unary, "float", .variant = OP_LOG1P},
    {"Max", 6, lower_fold, "Number Number*", .variant = OP_MAX},
    {"Mean", 6, lower_mean, "Float Float*"},
    {"Min", 6, lower_fold, "Number Number*", .variant = OP_MIN},
    {"Mod", 10, lower_mod, "Number Number", "fmod"},
    {"Mul", 7, lower_fold, "Number Number", .variant = OP_MULTIPLY},
    {"Neg", 6, lower_unary, "number", .variant = OP_NEGATE},
    {"Not", 1, lower_not, "bool"},
    {"Or", 7, lower_fold, "bool bool", .variant = OP_OR},
    {"Pow", 7, lower_pow, "number number"},
    {"Reciprocal", 6, lower_reciprocal, "float"},
    {"Round", 11, lower_unary, "float", .variant = OP_ROUND},
    {"Sign", 9, lower_sign, "number"},
    {"Sin", 7, lower_unary, "float", .variant = OP_SIN},
    {"Sinh", 9, lower_unary, "float", .variant = OP_SINH},
    {"Sqrt", 6, lower_unary, "float", .variant = OP_SQRT},
    {"Sub", 7, lower_fold, "Number Number", .variant = OP_SUBTRACT},
    {"Sum", 6, lower_fold, "Float Float*", .variant = OP_ADD},
    {"Tan", 7, lower_unary, "float", .variant = OP_TAN},
    {"Where", 9, lower_where, "bool Any Any"},
    {"Xor", 7, lower_fold, "bool bool", .variant = OP_XOR},
};

const OperatorFamily ARITHMETIC_OPERATORS = {"Arithmetic and logic", ROWS, COUNT_OF(ROWS)};
