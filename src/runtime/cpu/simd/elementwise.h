// Arithmetic on strips of floats.
#ifndef THIMBLE_RUNTIME_CPU_SIMD_ELEMENTWISE_H
#define THIMBLE_RUNTIME_CPU_SIMD_ELEMENTWISE_H

#include "runtime/cpu/simd/functions.h"
#include "runtime/cpu/simd/rounding.h"

#define UNARY_OPERATIONS(X)                                                                        \
    X(OP_NEGATE, -a)                                                                               \
    X(OP_ABS, vector_abs(a))                                                                       \
    X(OP_FLOOR, vector_floor(a))                                                                   \
    X(OP_CEIL, -vector_floor(-a))                                                                  \
    X(OP_ROUND, vector_round(a))                                                                   \
    X(OP_SQRT, vector_sqrt(a))                                                                     \
    X(OP_LOG, vector_log(a))                                                                       \
    X(OP_LOG1P, vector_log1p(a))                                                                   \
    X(OP_TANH, vector_tanh(a))                                                                     \
    X(OP_ASIN, vector_asin(a))                                                                     \
    X(OP_ACOS, vector_acos(a))                                                                     \
    X(OP_ATAN, vector_atan(a))                                                                     \
    X(OP_ROUND_TO_FLOAT16, vector_round_to_float16(a))                                             \
    X(OP_ROUND_TO_BFLOAT16, vector_round_to_bfloat16(a))

#define BINARY_OPERATIONS(X)                                                                       \
    X(OP_ADD, a + b)                                                                               \
    X(OP_SUBTRACT, a - b)                                                                          \
    X(OP_MULTIPLY, (a) * (b))                                                                      \
    X(OP_DIVIDE, a / b)                                                                            \
    X(OP_MIN, vector_min(a, b))                                                                    \
    X(OP_MAX, vector_max(a, b))

INLINE Vector operate(Operation op, Vector a, Vector b) {
#define RETURN_RESULT(operation, result)                                                           \
    case operation:                                                                                \
        return result;
    switch (op) {
        UNARY_OPERATIONS(RETURN_RESULT)
        BINARY_OPERATIONS(RETURN_RESULT)
    default:
        return a;
    }
}

// An argument that does not vary along the row is loaded once, as `first` or `second`.
INLINE void operate_on_rows(Operation op, View a, bool a_varies, View b, bool b_varies, View out,
                            Extent extent) {
    for (int row = 0; row < extent.rows; row++) {
        const float *as = (const float *)a.data + row * a.row_step;
        const float *bs = (const float *)b.data + row * b.row_step;
        float *results = (float *)out.data + row * out.row_step;
        Vector first = vector_of(*as);
        Vector second = vector_of(*bs);
        ptrdiff_t i = 0;
        for (; i + LANES <= extent.columns; i += LANES) {
            first = a_varies ? vector_load(as + i) : first;
            second = b_varies ? vector_load(bs + i) : second;
            vector_store(results + i, operate(op, first, second));
        }
        if (i < extent.columns) {
            int count = extent.columns - (int)i;
            first = a_varies ? vector_load_first(as + i, count) : first;
            second = b_varies ? vector_load_first(bs + i, count) : second;
            vector_store_first(results + i, operate(op, first, second), count);
        }
    }
}

// Where neither argument varies, the result is one element.
INLINE void operate_on_pairs(Operation op, View a, View b, View out, Extent extent) {
    if (!b.column_step) {
        operate_on_rows(op, a, true, b, false, out, extent);
    } else if (!a.column_step) {
        operate_on_rows(op, a, false, b, true, out, extent);
    } else {
        operate_on_rows(op, a, true, b, true, out, extent);
    }
}

// ---- Functions that go abreast ----

// The vectors are a step apart in each view.
typedef struct Abreast {
    const float *from;
    const float *factors; // or NULL
    float *to;
    ptrdiff_t steps[3];
} Abreast;

INLINE void apply_abreast(Operation op, Abreast at, int vectors, int lanes) {
    Vector x[MOST_ABREAST];
    FOR_EACH_ABREAST {
        x[k] = vector_load_some(at.from + k * at.steps[0], lanes);
    }
    if (op == OP_EXP) {
        exps(x, vectors);
    } else if (op == OP_ERF) {
        erfs(x, vectors);
    } else {
        sigmoids(x, vectors);
    }
    FOR_EACH_ABREAST {
        x[k] = at.factors ? x[k] * vector_load_some(at.factors + k * at.steps[1], lanes) : x[k];
    }
    FOR_EACH_ABREAST {
        vector_store_first(at.to + k * at.steps[2], x[k], lanes);
    }
}

INLINE Abreast abreast_at(Abreast rows, ptrdiff_t row, ptrdiff_t column) {
    rows.from += row * rows.steps[0] + column;
    rows.factors = rows.factors ? rows.factors + row * rows.steps[1] + column : NULL;
    rows.to += row * rows.steps[2] + column;
    return rows;
}

// Several rows go abreast, and then stretches of each that is left.
INLINE void apply_function(Operation op, Abreast rows, Extent extent) {
    const ptrdiff_t width = (ptrdiff_t)MOST_ABREAST * LANES;
    ptrdiff_t whole_columns = extent.columns - extent.columns % LANES;
    ptrdiff_t grouped_rows = extent.rows - extent.rows % MOST_ABREAST;
    for (ptrdiff_t row = 0; row < grouped_rows; row += MOST_ABREAST) {
        for (ptrdiff_t column = 0; column < whole_columns; column += LANES) {
            apply_abreast(op, abreast_at(rows, row, column), MOST_ABREAST, LANES);
        }
    }
    for (ptrdiff_t row = 0; row < extent.rows; row++) {
        ptrdiff_t column = row < grouped_rows ? whole_columns : 0;
        for (; column + width <= extent.columns; column += width) {
            Abreast at = abreast_at(rows, row, column);
            at.steps[0] = at.steps[1] = at.steps[2] = LANES;
            apply_abreast(op, at, MOST_ABREAST, LANES);
        }
        for (; column < extent.columns; column += LANES) {
            apply_abreast(op, abreast_at(rows, row, column), 1, lanes_of(extent.columns - column));
        }
    }
}

static bool apply(Operation op, const View *arguments, const View *out, Extent extent) {
#define APPLY_UNARY(operation, result)                                                             \
    case operation:                                                                                \
        operate_on_rows(operation, arguments[0], true, arguments[0], false, *out, extent);         \
        return true;
#define APPLY_BINARY(operation, result)                                                            \
    case operation:                                                                                \
        operate_on_pairs(operation, arguments[0], arguments[1], *out, extent);                     \
        return true;
#define APPLY_FUNCTION(operation)                                                                  \
    case operation:                                                                                \
        apply_function(operation, rows, extent);                                                   \
        return true;
    Abreast rows = {arguments[0].data, NULL, out->data, {arguments[0].row_step, 0, out->row_step}};
    switch (op) {
        UNARY_OPERATIONS(APPLY_UNARY)
        BINARY_OPERATIONS(APPLY_BINARY)
        APPLY_FUNCTION(OP_EXP)
        APPLY_FUNCTION(OP_SIGMOID)
        APPLY_FUNCTION(OP_ERF)
    default:
        return false;
    }
}

INLINE Vector load_or_keep(bool varies, const float *from, int count, Vector kept) {
    return varies ? vector_load_some(from, count) : kept;
}

INLINE void operate_twice_on_rows(Operation first, Operation second, View a, View b, View c,
                                  View out, Extent extent) {
    for (int row = 0; row < extent.rows; row++) {
        const float *as = (const float *)a.data + row * a.row_step;
        const float *bs = (const float *)b.data + row * b.row_step;
        const float *cs = (const float *)c.data + row * c.row_step;
        float *results = (float *)out.data + row * out.row_step;
        Vector x = vector_of(*as);
        Vector y = vector_of(*bs);
        Vector z = vector_of(*cs);
        ptrdiff_t i = 0;
        for (; i + LANES <= extent.columns; i += LANES) {
            x = load_or_keep(a.column_step, as + i, LANES, x);
            y = load_or_keep(b.column_step, bs + i, LANES, y);
            z = load_or_keep(c.column_step, cs + i, LANES, z);
            vector_store(results + i, operate(second, operate(first, x, y), z));
        }
        if (i < extent.columns) {
            int count = extent.columns - (int)i;
            x = load_or_keep(a.column_step, as + i, count, x);
            y = load_or_keep(b.column_step, bs + i, count, y);
            z = load_or_keep(c.column_step, cs + i, count, z);
            vector_store_first(results + i, operate(second, operate(first, x, y), z), count);
        }
    }
}

INLINE View with_column_step(View view, ptrdiff_t step) {
    return (View){view.data, view.row_step, step};
}

// A scale and a shift, and a weighted sum, have loops of their own, with no tests of what varies.
INLINE void operate_twice(Operation first, Operation second, const View *arguments, View out,
                          Extent extent) {
    const View a = arguments[0];
    const View b = arguments[1];
    const View c = arguments[2];
    if (a.column_step && !b.column_step && !c.column_step) {
        operate_twice_on_rows(first, second, with_column_step(a, 1), with_column_step(b, 0),
                              with_column_step(c, 0), out, extent);
    } else if (a.column_step && b.column_step && c.column_step) {
        operate_twice_on_rows(first, second, with_column_step(a, 1), with_column_step(b, 1),
                              with_column_step(c, 1), out, extent);
    } else if (first == OP_MULTIPLY && second == OP_ADD && a.column_step && c.column_step) {
        operate_twice_on_rows(first, second, with_column_step(a, 1), with_column_step(b, 0),
                              with_column_step(c, 1), out, extent);
    } else {
        operate_twice_on_rows(first, second, a, b, c, out, extent);
    }
}

INLINE void apply_after(Operation first, Operation second, const View *arguments, View out,
                        Extent extent) {
    if (second == OP_ADD) {
        operate_twice(first, OP_ADD, arguments, out, extent);
    } else if (second == OP_SUBTRACT) {
        operate_twice(first, OP_SUBTRACT, arguments, out, extent);
    } else {
        operate_twice(first, OP_MULTIPLY, arguments, out, extent);
    }
}

INLINE bool is_limit(const View *view) {
    return !view->row_step && !view->column_step && !isnan(*(const float *)view->data);
}

// Limits that cannot be NaN take a third of the instructions.
INLINE void clamp_rows(const View *arguments, View out, Extent extent) {
    const View a = arguments[0];
    Vector low = vector_of(*(const float *)arguments[1].data);
    Vector high = vector_of(*(const float *)arguments[2].data);
    for (int row = 0; row < extent.rows; row++) {
        const float *from = (const float *)a.data + row * a.row_step;
        float *to = (float *)out.data + row * out.row_step;
        ptrdiff_t i = 0;
        for (; i + LANES <= extent.columns; i += LANES) {
            vector_store(to + i, vector_clamp(vector_load(from + i), low, high));
        }
        if (i < extent.columns) {
            int count = extent.columns - (int)i;
            Vector x = vector_load_first(from + i, count);
            vector_store_first(to + i, vector_clamp(x, low, high), count);
        }
    }
}

static void apply_two(Operation first, Operation second, const View *arguments, const View *out,
                      Extent extent) {
    if (first == OP_SIGMOID) {
        Abreast rows = {arguments[0].data,
                        arguments[2].data,
                        out->data,
                        {arguments[0].row_step, arguments[2].row_step, out->row_step}};
        apply_function(OP_SIGMOID, rows, extent);
    } else if (first == OP_MAX && is_limit(&arguments[1]) && is_limit(&arguments[2]) &&
               arguments[0].column_step) {
        clamp_rows(arguments, *out, extent);
    } else if (first == OP_MAX) {
        operate_twice(OP_MAX, OP_MIN, arguments, *out, extent);
    } else if (first == OP_MIN) {
        operate_twice(OP_MIN, OP_MAX, arguments, *out, extent);
    } else if (first == OP_ADD) {
        apply_after(OP_ADD, second, arguments, *out, extent);
    } else if (first == OP_SUBTRACT) {
        apply_after(OP_SUBTRACT, second, arguments, *out, extent);
    } else {
        apply_after(OP_MULTIPLY, second, arguments, *out, extent);
    }
}

INLINE Mask compare(Operation comparison, Vector a, Vector b) {
    if (comparison == OP_LESS) {
        return vector_less(a, b);
    }
    return comparison == OP_EQUAL ? vector_equal(a, b) : vector_less_equal(a, b);
}

INLINE void choose_by(Operation comparison, const View *arguments, View out, Extent extent) {
    for (int row = 0; row < extent.rows; row++) {
        // What does not vary is read from a vector of copies, so that the loop has no tests.
        float copies[4][LANES];
        const float *from[4];
        ptrdiff_t steps[4];
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const float *start = (const float *)arguments[k].data + row * arguments[k].row_step;
            vector_store(copies[k], vector_of(*start));
            from[k] = arguments[k].column_step ? start : copies[k];
            steps[k] = arguments[k].column_step ? LANES : 0;
        }
        float *results = (float *)out.data + row * out.row_step;
        Vector values[4];
        int i = 0;
        for (; i + LANES <= extent.columns; i += LANES) {
            UNROLLED
            for (int k = 0; k < 4; k++) {
                values[k] = vector_load(from[k]);
                from[k] += steps[k];
            }
            Mask mask = compare(comparison, values[0], values[1]);
            vector_store(results + i, vector_select(mask, values[2], values[3]));
        }
        if (i < extent.columns) {
            UNROLLED
            for (int k = 0; k < 4; k++) {
                values[k] = vector_load_first(from[k], extent.columns - i);
            }
            Mask mask = compare(comparison, values[0], values[1]);
            vector_store_first(results + i, vector_select(mask, values[2], values[3]),
                               extent.columns - i);
        }
    }
}

static void choose(Operation comparison, const View *arguments, const View *out, Extent extent) {
    if (comparison == OP_LESS) {
        choose_by(OP_LESS, arguments, *out, extent);
    } else if (comparison == OP_EQUAL) {
        choose_by(OP_EQUAL, arguments, *out, extent);
    } else {
        choose_by(OP_LESS_EQUAL, arguments, *out, extent);
    }
}

#endif
