#include "builder/targets/cuda/source/spelling.h"

#include <inttypes.h>
#include <math.h>

enum {
    DEEPEST_BOUNDED = 24,        // parts are shared, so a deep walk could take very long
    FAR_FROM_THE_LIMIT = 1 << 28 // at typical shapes
};

bool is_proved_narrow(const Expr *x) {
    return x->min > INT32_MIN && x->max <= INT32_MAX;
}

// A size that |x| never exceeds, or NULL if none is known.
static const Expr *magnitude(const Expr *x) {
    if (expr_is_size(x)) {
        return expr_unary(OP_ABS, x);
    }
    if (x->op == OP_INDEX) {
        return x->extent;
    }
    bool is_clamp = x->op == OP_MIN && x->min >= 0 && expr_is_size(x->arguments[1]);
    if (is_clamp || x->op == OP_MODULO) {
        return magnitude(x->arguments[1]);
    }
    bool combines = x->op == OP_ADD || x->op == OP_MULTIPLY || x->op == OP_MIN || x->op == OP_MAX ||
                    x->op == OP_SELECT || x->op == OP_FLOOR_DIVIDE;
    if (combines && x->depth < DEEPEST_BOUNDED) {
        const Expr *a = magnitude(x->arguments[x->argument_count - 2]);
        const Expr *b = magnitude(x->arguments[x->argument_count - 1]);
        const Expr *last = x->arguments[x->argument_count - 1];
        if (a && b && x->op == OP_FLOOR_DIVIDE) {
            return expr_is_size(last) && last->min >= 0 ? expr_ceil_divide(a, last) : a;
        }
        if (a && b) {
            return expr_binary(x->op == OP_ADD || x->op == OP_MULTIPLY ? x->op : OP_MAX, a, b);
        }
    }
    return is_proved_narrow(x) ? expr_integer(x->graph, x->max > -x->min ? x->max : -x->min) : NULL;
}

bool fits_32_bits(Kernel *kernel, const Expr *x) {
    if (is_proved_narrow(x)) {
        return true;
    }
    const Expr *bound = magnitude(x);
    bound = bound ? expr_over_all_rounds(bound) : NULL;
    int64_t typical = bound ? plan_estimate(kernel->lowering->plan, bound) : -1;
    if (typical < 0 || typical > FAR_FROM_THE_LIMIT) {
        return false;
    }
    kernel_assume_small(kernel, bound);
    return true;
}

static const char *spell_real(Work *work, ValueType type, double value) {
    if (!isfinite(value)) {
        const char *name = isnan(value) ? "not_a_number()" : "infinity()";
        return work_format(work, "(%s%s%s)", type == VALUE_DOUBLE ? "(double)" : "",
                           value < 0 ? "-" : "", name);
    }
    char *digits = work_format(work, type == VALUE_FLOAT ? "%.9e" : "%.17e", fabs(value));
    digits[1] = '.'; // whatever the locale says
    return work_format(work, signbit(value) ? "(-%s%s)" : "%s%s", digits,
                       type == VALUE_FLOAT ? "f" : "");
}

Operand spell_constant(const Expr *constant) {
    Work *work = constant->graph->work;
    if (constant->type != VALUE_INTEGER) {
        return (Operand){spell_real(work, constant->type, constant->value.real)};
    }
    int64_t value = constant->value.integer;
    if (is_proved_narrow(constant)) {
        return (Operand){work_format(work, value < 0 ? "(%" PRId64 ")" : "%" PRId64, value)};
    }
    return (Operand){work_format(work, "((long long)%" PRIu64 "ULL)", (uint64_t)value), true};
}

static const char *const SIGNS[OPERATION_COUNT] = {
    [OP_ADD] = "+",  [OP_SUBTRACT] = "-",    [OP_MULTIPLY] = "*", [OP_DIVIDE] = "/",
    [OP_LESS] = "<", [OP_LESS_EQUAL] = "<=", [OP_EQUAL] = "==",   [OP_AND] = "&",
    [OP_OR] = "|",   [OP_XOR] = "^",
};

static const char *spell_division(Kernel *kernel, const Expr *x, const Operand *arguments) {
    Work *work = kernel->code.work;
    const char *a = arguments[0].text;
    const char *b = arguments[1].text;
    const Expr *divisor = x->arguments[1];
    bool is_modulo = x->op == OP_MODULO;
    bool is_narrow = !arguments[0].is_wide && !arguments[1].is_wide;
    bool is_by_positive_constant = expr_is_constant(divisor) && divisor->min > 0;
    bool is_by_power_of_two = is_by_positive_constant && (divisor->min & (divisor->min - 1)) == 0;
    if (is_by_power_of_two && !arguments[1].is_wide) {
        return is_modulo
                   ? work_format(work, "%s & (%s - 1)", a, b)
                   : work_format(work, "%s >> %d", a, __builtin_ctzll((uint64_t)divisor->min));
    }
    if (!is_narrow || x->arguments[0]->min < 0 || divisor->min < 0 ||
        !is_host_size(kernel, divisor)) {
        return work_format(work, "%s<%s>(%s, %s)", operation_name(x->op),
                           is_narrow && divisor->min >= 0 ? "int" : "long long", a, b);
    }
    if (is_by_positive_constant) {
        return work_format(work, "(unsigned)%s %s %sU", a, is_modulo ? "%" : "/", b);
    }
    const Expr *reciprocal =
        expr_plus(expr_floor_divide(expr_integer(x->graph, (int64_t)1 << 62), divisor), 1);
    const char *quotient =
        work_format(work, "divide_by_reciprocal(%s, %s)", a, kernel_size(kernel, reciprocal));
    return is_modulo ? work_format(work, "%s - %s * %s", a, quotient, b) : quotient;
}

static const char *spell_on_integers(Kernel *kernel, const Expr *x, const Operand *arguments,
                                     bool is_wide) {
    Work *work = kernel->code.work;
    const char *a = arguments[0].text;
    const char *b = arguments[1].text;
    bool has_wide_argument = arguments[0].is_wide || arguments[1].is_wide;
    if (x->op == OP_FLOOR_DIVIDE || x->op == OP_MODULO) {
        return spell_division(kernel, x, arguments);
    }
    if ((x->op == OP_ADD || x->op == OP_MULTIPLY) && is_wide) {
        return work_format(work, "wrapping_%s(%s, %s)", operation_name(x->op), a, b);
    }
    if (SIGNS[x->op]) {
        return work_format(work, "%s %s %s", a, SIGNS[x->op], b);
    }
    if (x->op == OP_MIN || x->op == OP_MAX) {
        return work_format(work, "%s<%s>(%s, %s)", x->op == OP_MIN ? "smaller" : "larger",
                           has_wide_argument ? "long long" : "int", a, b);
    }
    return work_format(work, "integer_%s(%s, %s)", operation_name(x->op), a, b);
}

// As passes/silu_by_tanh.c writes it. Any other tanh stays exact.
static bool is_silu_by_tanh(const Expr *x) {
    const Expr *half = x->op == OP_ADD ? x->arguments[1] : NULL;
    const Expr *product = half ? x->arguments[0] : NULL;
    return product && product->op == OP_MULTIPLY && product->arguments[0] == half &&
           product->arguments[1]->op == OP_TANH && product->arguments[1]->arguments[0] == half;
}

// Returns NULL unless the operation has a quick form; kernel.c lists those too.
static const char *spell_approximately(Work *work, const Expr *x, const Operand *arguments) {
    const char *a = arguments[0].text;
    if (x->op == OP_EXP || x->op == OP_SIGMOID) {
        return work_format(work, x->op == OP_EXP ? "__expf(%s)" : "quick_sigmoid(%s)", a);
    }
    if (x->op == OP_ERF) {
        return work_format(work, "quick_erf(%s)", a);
    }
    if (is_silu_by_tanh(x)) {
        return work_format(work, "%s * quick_tanh(%s) + %s", arguments[1].text, arguments[1].text,
                           arguments[1].text);
    }
    if (x->op != OP_DIVIDE) {
        return NULL;
    }
    const Expr *divisor = x->arguments[1];
    if (expr_is_constant(divisor) && isnormal((float)(1 / divisor->value.real))) {
        return work_format(work, "%s * %s", a, spell_real(work, x->type, 1 / divisor->value.real));
    }
    return work_format(work, "quick_divide(%s, %s)", a, arguments[1].text);
}

static const char *spell_on_floats(Kernel *kernel, const Expr *x, const Operand *arguments) {
    Work *work = kernel->code.work;
    const char *a = arguments[0].text;
    const char *quick = kernel->is_approximate && x->type == VALUE_FLOAT
                            ? spell_approximately(work, x, arguments)
                            : NULL;
    if (quick) {
        return quick;
    }
    if (SIGNS[x->op]) {
        return work_format(work, "%s %s %s", a, SIGNS[x->op], arguments[1].text);
    }
    if (x->op == OP_NEGATE) {
        return work_format(work, "-%s", a);
    }
    if (operation_rounds_to_16_bits(x->op)) {
        return work_format(work, "%s(%s)", operation_name(x->op), a);
    }
    if (x->op == OP_SIN || x->op == OP_COS || x->op == OP_TAN) {
        return work_format(work, "stackless_%s(%s)", operation_name(x->op), a);
    }
    bool is_ours = x->op == OP_MIN || x->op == OP_MAX;
    const char *suffix = x->type == VALUE_FLOAT ? "f" : "";
    const char *name =
        work_format(work, "%s%s", operation_name(x->op), is_ours ? "_or_nan" : suffix);
    return x->argument_count == 1 ? work_format(work, "%s(%s)", name, a)
                                  : work_format(work, "%s(%s, %s)", name, a, arguments[1].text);
}

// Whether small_to_float takes it.
static bool is_small_datum(const Expr *x) {
    const int64_t limit = 1 << 22;
    return x->type == VALUE_INTEGER && x->contents & HAS_LOAD && x->min > -limit && x->max < limit;
}

const char *spell_operation(Kernel *kernel, const Expr *x, const Operand *arguments, bool is_wide) {
    Work *work = kernel->code.work;
    if (x->op == OP_SELECT) {
        return work_format(work, "%s ? %s : %s", arguments[0].text, arguments[1].text,
                           arguments[2].text);
    }
    if (x->op == OP_CONVERT && is_small_datum(x->arguments[0]) && x->type == VALUE_FLOAT) {
        return work_format(work, "small_to_float(%s)", arguments[0].text);
    }
    if (x->op == OP_CONVERT) {
        // The variable's type does the other conversions.
        return work_format(work, x->type == VALUE_INTEGER ? "to_integer(%s)" : "%s",
                           arguments[0].text);
    }
    return x->arguments[0]->type == VALUE_INTEGER ? spell_on_integers(kernel, x, arguments, is_wide)
                                                  : spell_on_floats(kernel, x, arguments);
}
