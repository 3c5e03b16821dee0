#include "builder/schedule/bands/reach.h"

#include "builder/schedule/bands/drift.h"

#include <math.h>

static const Reach NO_REACH = {.axis = -1};

double simple_ratio(const Expr *numerator, const Expr *denominator) {
    double ratio =
        fmax(1, (double)budgeted_size(numerator)) / fmax(1, (double)budgeted_size(denominator));
    return ratio >= 1 ? round(ratio) : 1 / round(1 / ratio);
}

static Reach scaled(Reach reach, double factor) {
    double a = reach.low * factor;
    double b = reach.high * factor;
    return (Reach){reach.axis, reach.slope * factor, fmin(a, b), fmax(a, b)};
}

// Follows sums, and products and quotients by constants. Convolutions, pooling, slices and nearest
// upsampling need no more.
static Reach derive(const Expr *row, int axis) {
    if (!(row->axes >> axis & 1)) {
        return (Reach){axis, 0, (double)row->min, (double)row->max};
    }
    if (row->op == OP_INDEX) {
        return (Reach){axis, 1, 0, 0};
    }
    bool scales = (row->op == OP_MULTIPLY || row->op == OP_FLOOR_DIVIDE) &&
                  expr_is_constant(row->arguments[1]) && row->arguments[1]->min > 0;
    Reach first = scales || row->op == OP_ADD ? derive(row->arguments[0], axis) : NO_REACH;
    if (first.axis < 0) {
        return NO_REACH;
    }
    if (row->op == OP_ADD) {
        Reach second = derive(row->arguments[1], axis);
        return (Reach){second.axis, first.slope + second.slope, first.low + second.low,
                       first.high + second.high};
    }
    double constant = (double)row->arguments[1]->min;
    if (row->op == OP_MULTIPLY) {
        return scaled(first, constant);
    }
    first.low -= constant - 1;
    return scaled(first, 1 / constant);
}

// With fixed shapes, anything else can be tried at every point: reflections, interpolation.
static Reach measure(const Node *product, const Expr *row, const Expr *row_count, int axis) {
    enum {
        MOST_POINTS = 1 << 16
    };
    int64_t points = 1;
    for (int k = 0; k < product->axis_count; k++) {
        if (row->axes >> k & 1) {
            points *= product->extents[k]->max;
            if (!expr_is_constant(product->extents[k]) || points > MOST_POINTS) {
                return NO_REACH;
            }
        }
    }
    if (row->contents & (HAS_SYMBOL | HAS_LOAD)) {
        return NO_REACH;
    }
    Reach reach = {axis, simple_ratio(row_count, product->extents[axis]), INFINITY, -INFINITY};
    for (int64_t point = 0; point < points; point++) {
        int64_t indices[MAX_AXES] = {0};
        int64_t rest = point;
        for (int k = 0; k < product->axis_count; k++) {
            int64_t extent = row->axes >> k & 1 ? product->extents[k]->max : 1;
            indices[k] = rest % extent;
            rest /= extent;
        }
        int64_t touched = expr_evaluate_at(row, &row->graph->budgeted, indices);
        if (touched >= 0 && touched < row_count->max) {
            double offset = (double)touched - reach.slope * (double)indices[axis];
            reach.low = fmin(reach.low, offset);
            reach.high = fmax(reach.high, offset);
        }
    }
    return reach;
}

// Aligned corners give a slope such as 539/1079, at which a band would have all the rows.
static bool is_nearly_simple(double slope, const Expr *row_count, const Expr *extent) {
    double rows_apart =
        fabs(slope - simple_ratio(row_count, extent)) * (double)budgeted_size(extent);
    return rows_apart > 0.01 && rows_apart < 1;
}

// `known` is what `derive` found, whose bounds on a size such as a centred crop's start are loose.
static Reach at_any_shape(const Node *product, const Expr *row, const Expr *row_count, int axis,
                          Reach known) {
    Reach reach = {axis,
                   known.axis < 0 ? simple_ratio(row_count, product->extents[axis]) : known.slope};
    bool is_tighter = find_drift(product, row, axis, reach.slope, &reach.low, &reach.high) &&
                      (known.axis < 0 || reach.high - reach.low < known.high - known.low);
    return is_tighter ? reach : known;
}

Reach find_reach(const Node *product, const Expr *load, int tensor_axis) {
    const double widest = 1 << 20;
    const Expr *row = load->arguments[1 + tensor_axis];
    uint32_t driving = row->axes & ~product->reduced;
    if (__builtin_popcount(driving) != 1 || row->contents & (HAS_REDUCTION | HAS_ACCUMULATOR)) {
        return NO_REACH;
    }
    int axis = __builtin_ctz(driving);
    Reach reach = derive(row, axis);
    const Expr *row_count = load->tensor->shape.dims[tensor_axis];
    if (reach.axis < 0 || is_nearly_simple(reach.slope, row_count, product->extents[axis])) {
        Reach measured = measure(product, row, row_count, axis);
        reach = measured.axis < 0 ? reach : measured;
    }
    if (reach.axis < 0 || row->contents & HAS_SYMBOL) {
        reach = at_any_shape(product, row, row_count, axis, reach);
    }
    bool is_useful = reach.slope > 0 && fabs(reach.low) < widest && fabs(reach.high) < widest;
    return is_useful ? reach : NO_REACH;
}
