// float(max(a, b) - 3) becomes max(float(a), float(b)) + -3, until only reads are converted.
#include "builder/targets/cpu/byte_floats.h"

#include "builder/ir/bytes.h"

#include <math.h>

#define LARGEST_EXACT 0x1p24

// An integer as a float. Beyond LARGEST_EXACT only its order among the others is kept.
typedef struct Carried {
    const Expr *value; // NULL if the integer has no such form
    double min;
    double max;
} Carried;

typedef struct Carrier {
    Table done;          // from an expression's id to its Carried
    double fewest_terms; // these two are of a reduction
    double most_terms;
} Carrier;

const Expr *as_byte_read(const Expr *value, int *zero) {
    if (value->op != OP_CONVERT || value->type != VALUE_FLOAT) {
        return NULL;
    }
    const Expr *read = value->arguments[0];
    int64_t amount = 0;
    if (read->op == OP_ADD && read->type == VALUE_INTEGER) {
        int constant_side = expr_is_constant(read->arguments[0]) ? 0 : 1;
        if (!expr_is_constant(read->arguments[constant_side])) {
            return NULL;
        }
        amount = read->arguments[constant_side]->min;
        read = read->arguments[1 - constant_side];
    }
    if (read->op != OP_READ || !type_is_byte(read->tensor->stored_type)) {
        return NULL;
    }
    int least = least_byte(read->tensor->stored_type);
    // Where it is not valid, an access gives 0 whatever its zero is.
    bool is_guarded = !expr_is(read->arguments[0], 1);
    if (amount > -least || amount < -least - UINT8_MAX || (amount != 0 && is_guarded)) {
        return NULL;
    }
    *zero = (int)-amount;
    return read;
}

static bool is_exact(Carried x) {
    return x.value && x.min >= -LARGEST_EXACT && x.max <= LARGEST_EXACT;
}

static bool is_whole(const Expr *x) {
    if (x->op == OP_ADD && expr_is_constant(x->arguments[1])) {
        double amount = x->arguments[1]->value.real;
        return amount == floor(amount) && is_whole(x->arguments[0]);
    }
    return x->op == OP_ROUND;
}

// An integer has neither NaN nor -0.
static Carried carry_conversion(const Expr *whole) {
    if (whole->type != VALUE_FLOAT || !is_whole(whole)) {
        return (Carried){0};
    }
    const Expr *zero = expr_number(whole->graph, VALUE_FLOAT, 0);
    const Expr *is_kept =
        whole->op == OP_ADD ? expr_equal(whole, whole) : expr_less(zero, expr_unary(OP_ABS, whole));
    return (Carried){expr_select(is_kept, whole, zero), -INFINITY, INFINITY};
}

static Carried carry(Carrier *carrier, const Expr *x);

static Carried carry_reduction(Carrier *carrier, const Expr *x) {
    Carried term = carry(carrier, x->arguments[0]);
    if (!term.value || carrier->fewest_terms < 1) {
        return (Carried){0};
    }
    Carried result = {expr_reduce(x->op, term.value), term.min, term.max};
    if (x->op != OP_REDUCE_SUM) {
        return result;
    }
    result.min = fmin(term.min, term.min * carrier->most_terms);
    result.max = fmax(term.max, term.max * carrier->most_terms);
    return is_exact(result) ? result : (Carried){0};
}

// Of an operation on its last two arguments.
static Carried carry_pair(Carrier *carrier, const Expr *x) {
    Carried a = carry(carrier, x->arguments[x->argument_count - 2]);
    Carried b = carry(carrier, x->arguments[x->argument_count - 1]);
    if (!a.value || !b.value) {
        return (Carried){0};
    }
    switch (x->op) {
    case OP_SELECT:
        return (Carried){expr_select(x->arguments[0], a.value, b.value), fmin(a.min, b.min),
                         fmax(a.max, b.max)};
    case OP_MIN:
        return (Carried){expr_min(a.value, b.value), fmin(a.min, b.min), fmin(a.max, b.max)};
    case OP_MAX:
        return (Carried){expr_max(a.value, b.value), fmax(a.min, b.min), fmax(a.max, b.max)};
    case OP_MODULO: // as in a cast that changes nothing
        return is_exact(a) && a.min >= 0 && a.max < b.min ? a : (Carried){0};
    default: {
        Carried sum = {expr_add(a.value, b.value), a.min + b.min, a.max + b.max};
        return is_exact(a) && is_exact(b) && is_exact(sum) ? sum : (Carried){0};
    }
    }
}

static Carried carry_anew(Carrier *carrier, const Expr *x) {
    int zero = 0;
    const Expr *converted = expr_convert(x, VALUE_FLOAT);
    if (expr_is_constant(x) || as_byte_read(converted, &zero)) {
        return (Carried){converted, (double)x->min, (double)x->max};
    }
    switch (x->op) {
    case OP_CONVERT:
        return carry_conversion(x->arguments[0]);
    case OP_REDUCE_SUM:
    case OP_REDUCE_MIN:
    case OP_REDUCE_MAX:
        return carry_reduction(carrier, x);
    case OP_SELECT:
    case OP_MIN:
    case OP_MAX:
    case OP_MODULO:
    case OP_ADD:
        return carry_pair(carrier, x);
    default:
        return (Carried){0};
    }
}

static Carried carry(Carrier *carrier, const Expr *x) {
    Carried *carried = table_find(&carrier->done, &x->id, sizeof x->id);
    if (!carried) {
        carried = WORK_NEW(x->graph->work, Carried, 1);
        *carried = carry_anew(carrier, x);
        table_put(&carrier->done, &x->id, sizeof x->id, carried);
    }
    return *carried;
}

static const Expr *convert_early(const Expr *part, void *carrier) {
    bool converts_data = part->op == OP_CONVERT && part->type == VALUE_FLOAT &&
                         part->arguments[0]->type == VALUE_INTEGER &&
                         part->contents & (HAS_LOAD | HAS_ACCUMULATOR);
    Carried carried = converts_data ? carry(carrier, part->arguments[0]) : (Carried){0};
    return is_exact(carried) ? carried.value : part;
}

Result carry_bytes_in_floats(Result result, const Axis *axes, int axis_count) {
    Carrier carrier = {.done = {result.value->graph->work}, .fewest_terms = 1, .most_terms = 1};
    for (int i = 0; i < axis_count; i++) {
        carrier.fewest_terms *= axes[i].is_reduced ? (double)axes[i].extent->min : 1;
        carrier.most_terms *= axes[i].is_reduced ? (double)axes[i].extent->max : 1;
    }
    result.value = expr_rewrite(result.value, convert_early, &carrier);
    if (!result.offset || !type_is_byte(result.stored_type) ||
        result.value->type != VALUE_INTEGER) {
        return result;
    }
    Quantizer quantizer;
    if (as_quantizer(result.value, &quantizer) && quantizer.type == result.stored_type) {
        result.value = quantizer.steps;
        result.zero = quantizer.zero;
        return result;
    }
    Carried carried = carry(&carrier, result.value);
    int least = least_byte(result.stored_type);
    if (carried.value && carried.min >= least && carried.max <= least + UINT8_MAX) {
        result.value = carried.value;
    }
    return result;
}
