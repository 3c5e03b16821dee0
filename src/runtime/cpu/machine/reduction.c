// Reductions over strips.
//
// Vector kernels reduce one strip in floats, and the strips' results are combined in doubles, so a
// long sum is as accurate as a short one. A variance is taken about each strip's own mean and
// combined by Chan's formula, so it needs one pass and does not cancel.
#include "runtime/cpu/machine/machine.h"

#include <math.h>

enum {
    MAX_FLOAT_TERMS = 256 // that are summed one after another in floats
};

// The arrays in a reduction's storage, after its result. Each has an element for each of its own.
typedef struct State {
    Value *totals; // for a variance, the means
    double *spreads;
    Partials partials;
    int count;
} State;

static Value identity_of(const Register *reg) {
    bool is_integer = reg->type == VALUE_INTEGER;
    switch (reg->op) {
    case OP_REDUCE_PRODUCT:
        return is_integer ? (Value){.integer = 1} : (Value){.real = 1};
    case OP_REDUCE_MIN:
        return is_integer ? (Value){.integer = INT64_MAX} : (Value){.real = INFINITY};
    case OP_REDUCE_MAX:
        return is_integer ? (Value){.integer = INT64_MIN} : (Value){.real = -INFINITY};
    default:
        return is_integer ? (Value){.integer = 0} : (Value){.real = 0};
    }
}

// Pooling is like this: the strip is all outputs, and each tap is one vector operation on them.
static bool combines_in_result(const Machine *machine, const Register *reg) {
    if (reg->type != VALUE_FLOAT || reg->op == OP_REDUCE_VARIANCE ||
        machine_reduces(machine, machine->row_axis) ||
        machine_reduces(machine, machine->column_axis)) {
        return false;
    }
    double terms = 1;
    for (int axis = 0; axis < machine->row_axis; axis++) {
        terms *= machine_reduces(machine, axis) ? (double)machine->domain.extents[axis] : 1;
    }
    return reg->op == OP_REDUCE_MIN || reg->op == OP_REDUCE_MAX || terms <= MAX_FLOAT_TERMS;
}

size_t reduction_bytes(const Machine *machine, const Register *reg) {
    if (combines_in_result(machine, reg)) {
        return sizeof(float);
    }
    return 2 * sizeof(Value) + sizeof(double) + 3 * sizeof(float);
}

static State state_of(const Machine *machine, const Register *reg) {
    Extent extent = machine_extent(machine, reg->varies);
    State state = {.count = extent.rows * extent.columns};
    state.totals = (Value *)reg->storage + state.count;
    state.spreads = (double *)(state.totals + state.count);
    state.partials.value = (float *)(state.spreads + state.count);
    state.partials.distances = state.partials.value + state.count;
    state.partials.squares = state.partials.distances + state.count;
    return state;
}

void reduction_begin(const Machine *machine, Register *reg) {
    if (combines_in_result(machine, reg)) {
        return;
    }
    State state = state_of(machine, reg);
    Value identity = identity_of(reg);
    for (int i = 0; i < state.count; i++) {
        state.totals[i] = identity;
        state.spreads[i] = 0;
    }
}

// `share` is the new elements' part of all so far, and `seen` the number before them.
static void merge_moments(const State *state, int i, double mean, double spread, double share,
                          double seen) {
    double shift = mean - state->totals[i].real;
    state->totals[i].real += shift * share;
    state->spreads[i] += spread + shift * shift * share * seen;
}

static void merge_value(const Register *reg, const State *state, int i, Value value) {
    ValueType type = reg->type == VALUE_INTEGER ? VALUE_INTEGER : VALUE_DOUBLE;
    Value pair[2] = {state->totals[i], value};
    state->totals[i] = operation_apply(reduction_step(reg->op), type, type, pair);
}

// Each partial stands for `length` elements.
static void merge_partials(const Register *reg, const State *state, int length, int64_t seen) {
    const Partials *partials = &state->partials;
    if (reg->op == OP_REDUCE_SUM) {
        for (int i = 0; i < state->count; i++) {
            state->totals[i].real += partials->value[i];
        }
    } else if (reg->op == OP_REDUCE_VARIANCE) {
        double share = (double)length / (double)(seen + length);
        double inverse_length = 1.0 / length;
        for (int i = 0; i < state->count; i++) {
            double correction = partials->distances[i] * inverse_length;
            double spread = partials->squares[i] - correction * partials->distances[i];
            merge_moments(state, i, partials->value[i] + correction, spread < 0 ? 0 : spread, share,
                          (double)seen);
        }
    } else {
        for (int i = 0; i < state->count; i++) {
            double value = partials->value[i];
            double total = state->totals[i].real;
            bool is_better = reg->op == OP_REDUCE_MAX ? value > total : value < total;
            state->totals[i].real = is_better || isnan(value) ? value : total;
        }
    }
}

static void fold_each_element(const Machine *machine, const Register *reg, Extent extent,
                              int64_t seen) {
    State state = state_of(machine, reg);
    bool by_row = machine_reduces(machine, machine->row_axis);
    bool by_column = machine_reduces(machine, machine->column_axis);
    for (int row = 0; row < extent.rows; row++) {
        for (int column = 0; column < extent.columns; column++) {
            Value value = view_get(&reg->arguments[0]->view, reg->type, row, column);
            int i = (int)(row * reg->view.row_step + column * reg->view.column_step);
            if (reg->op == OP_REDUCE_VARIANCE) {
                int64_t in_rows = by_row ? (int64_t)row * (by_column ? extent.columns : 1) : 0;
                double before = (double)(seen + in_rows + (by_column ? column : 0));
                merge_moments(&state, i, value.real, 0, 1 / (before + 1), before);
            } else if (reg->op == OP_REDUCE_SUM && reg->type != VALUE_INTEGER) {
                state.totals[i].real += value.real;
            } else {
                merge_value(reg, &state, i, value);
            }
        }
    }
}

// Joins a run of one row to its totals, which are integers or doubles.
static void fold_run(const Machine *machine, const Register *reg, View run, int count,
                     Value *totals) {
    const Kernels *kernels = machine->launch->kernels;
    Operation step = reduction_step(reg->op);
    ValueType type = reg->type == VALUE_INTEGER ? VALUE_INTEGER : VALUE_DOUBLE;
    Extent extent = {1, count};
    double widened[CHUNK_COLUMNS];
    if (reg->type == VALUE_FLOAT) {
        View doubles = {widened, 0, 1};
        kernels->apply_to_values(OP_CONVERT, VALUE_FLOAT, VALUE_DOUBLE, &run, &doubles, extent);
        run = doubles;
    }
    if (machine_reduces(machine, machine->column_axis)) {
        kernels->fold_values(step, type, run.data, count, totals);
    } else {
        View arguments[] = {{totals, 0, 1}, run};
        kernels->apply_to_values(step, type, type, arguments, &arguments[0], extent);
    }
}

static void fold_runs(const Machine *machine, const Register *reg, Extent extent) {
    View x = reg->arguments[0]->view;
    View totals = {state_of(machine, reg).totals, reg->view.row_step, reg->view.column_step};
    if (x.row_step == extent.columns && totals.row_step == extent.columns * totals.column_step) {
        extent = (Extent){1, extent.rows * extent.columns};
    }
    int most = reg->type == VALUE_FLOAT ? CHUNK_COLUMNS : extent.columns;
    for (int row = 0; row < extent.rows; row++) {
        for (int column = 0; column < extent.columns; column += most) {
            fold_run(machine, reg, view_from(x, row, column, value_bytes(reg->type)),
                     (int)smaller(most, extent.columns - column),
                     view_from(totals, row, column, sizeof(Value)).data);
        }
    }
}

static void combine_in_result(const Machine *machine, const Register *reg, int64_t seen) {
    const Kernels *kernels = machine->launch->kernels;
    Extent extent = machine_extent(machine, reg->varies);
    View arguments[2] = {reg->view, reg->arguments[0]->view};
    if (arguments[1].row_step == reg->view.row_step) {
        extent = (Extent){1, extent.rows * extent.columns};
        arguments[0].column_step = 1;
        arguments[1].column_step = 1;
    }
    if (seen == 0) {
        kernels->copy(&arguments[1], &arguments[0], extent);
    } else {
        kernels->apply(reduction_step(reg->op), arguments, &arguments[0], extent);
    }
}

void reduction_fold(const Machine *machine, Register *reg, int64_t seen) {
    if (combines_in_result(machine, reg)) {
        combine_in_result(machine, reg, seen);
        return;
    }
    const Kernels *kernels = machine->launch->kernels;
    bool by_row = machine_reduces(machine, machine->row_axis);
    bool by_column = machine_reduces(machine, machine->column_axis);
    Extent extent =
        machine_extent(machine, reg->varies | (by_row ? BY_ROW : 0) | (by_column ? BY_COLUMN : 0));
    View x = reg->arguments[0]->view;
    State state = state_of(machine, reg);

    bool has_kernel = reg->type == VALUE_FLOAT && reg->op != OP_REDUCE_PRODUCT && x.column_step;
    if (!has_kernel || (!by_row && !by_column)) {
        if (x.column_step && reg->op != OP_REDUCE_VARIANCE) {
            fold_runs(machine, reg, extent);
        } else {
            fold_each_element(machine, reg, extent, seen);
        }
    } else if (!by_column) {
        kernels->fold_each_column(reg->op, &x, extent, &state.partials);
        merge_partials(reg, &state, extent.rows, seen);
    } else if (!by_row) {
        kernels->fold_each_row(reg->op, &x, extent, &state.partials);
        merge_partials(reg, &state, extent.columns, seen);
    } else {
        for (int row = 0; row < extent.rows; row++) {
            View line = {(float *)x.data + row * x.row_step, 0, 1};
            kernels->fold_each_row(reg->op, &line, (Extent){1, extent.columns}, &state.partials);
            merge_partials(reg, &state, extent.columns, seen + (int64_t)row * extent.columns);
        }
    }
}

void reduction_finish(const Machine *machine, Register *reg, int64_t seen) {
    bool is_in_result = combines_in_result(machine, reg);
    if (is_in_result && seen > 0) {
        return;
    }
    State state = state_of(machine, reg);
    View results = {reg->storage, 0, 1};
    for (int i = 0; i < state.count; i++) {
        Value result = is_in_result ? identity_of(reg) : state.totals[i];
        if (reg->op == OP_REDUCE_VARIANCE) {
            result.real = state.spreads[i] / (double)seen;
        }
        view_set(&results, reg->type, 0, i, result);
    }
}

typedef struct Saved {
    Value total;
    double spread;
} Saved;

size_t reduction_saved_bytes(const Machine *machine, const Register *reg) {
    size_t rows = reg->varies & BY_ROW ? (size_t)machine->capacity.rows : 1;
    size_t columns = reg->varies & BY_COLUMN ? (size_t)machine->capacity.columns : 1;
    return rows * columns * sizeof(Saved);
}

void reduction_save(const Machine *machine, const Register *reg, void *saved) {
    State state = state_of(machine, reg);
    for (int i = 0; i < state.count; i++) {
        ((Saved *)saved)[i] = (Saved){state.totals[i], state.spreads[i]};
    }
}

void reduction_join(const Machine *machine, Register *reg, const void *saved, int64_t count,
                    int64_t seen) {
    State state = state_of(machine, reg);
    double share = (double)count / (double)(seen + count);
    for (int i = 0; i < state.count; i++) {
        Saved part = ((const Saved *)saved)[i];
        if (reg->op == OP_REDUCE_VARIANCE) {
            merge_moments(&state, i, part.total.real, part.spread, share, (double)seen);
        } else {
            merge_value(reg, &state, i, part.total);
        }
    }
}
