// Arithmetic on strips. Floats go to the vector kernels, the integer operations that indices use
// have loops here, and operation_apply does the rest, an element at a time.
#include "runtime/cpu/machine.h"

typedef struct Operands {
    View arguments[4];
    View out;
    Extent extent;
} Operands;

static bool has_no_gaps(const View *view, int columns) {
    return view->row_step == columns * view->column_step;
}

// Makes one long row of them where it can.
static Operands arrange(const Machine *machine, const Register *reg, const View *out) {
    Operands operands = {.out = *out, .extent = machine_extent(machine, reg->varies)};
    bool is_flat = has_no_gaps(out, operands.extent.columns);
    for (int i = 0; i < reg->argument_count; i++) {
        View *argument = &operands.arguments[i];
        *argument = reg->arguments[i]->view;
        is_flat &= has_no_gaps(argument, operands.extent.columns);
        if (reg->varies == BY_ROW) {
            argument->column_step = argument->row_step;
        }
    }
    if (is_flat || reg->varies == BY_ROW) {
        operands.extent = (Extent){1, operands.extent.rows * operands.extent.columns};
    }
    operands.out.column_step = 1;
    return operands;
}

// Sets each result to `formula`, which is over `a` and `b`.
#define EACH(Result, Argument, formula)                                                            \
    for (int row = 0; row < extent.rows; row++) {                                                  \
        const Argument *as = (const Argument *)first.data + row * first.row_step;                  \
        const Argument *bs = (const Argument *)second.data + row * second.row_step;                \
        Result *results = (Result *)out.data + row * out.row_step;                                 \
        for (int column = 0; column < extent.columns; column++) {                                  \
            Argument a = as[column * first.column_step];                                           \
            Argument b = bs[column * second.column_step];                                          \
            (void)b;                                                                               \
            results[column] = (Result)(formula);                                                   \
        }                                                                                          \
    }                                                                                              \
    return true

static int64_t floor_divide(int64_t a, int64_t positive) {
    return a / positive - (a % positive < 0);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
static bool divide_by_constant(Operation op, View first, View second, View out, Extent extent) {
    int64_t divisor = *(const int64_t *)second.data;
    if (second.row_step || second.column_step || divisor <= 0) {
        return false;
    }
    bool is_power_of_two = (divisor & (divisor - 1)) == 0;
    int shift = __builtin_ctzll((uint64_t)divisor);
    if (is_power_of_two && op == OP_FLOOR_DIVIDE) {
        EACH(int64_t, int64_t, a >> shift);
    }
    if (is_power_of_two) {
        EACH(int64_t, int64_t, a & (b - 1));
    }
    if (op == OP_FLOOR_DIVIDE) {
        EACH(int64_t, int64_t, floor_divide(a, b));
    }
    EACH(int64_t, int64_t, a % b + (a % b < 0 ? b : 0));
}

static bool apply_to_integers(Operation op, View first, View second, View out, Extent extent) {
    switch (op) {
    case OP_ADD:
        EACH(uint64_t, uint64_t, a + b);
    case OP_MULTIPLY:
        EACH(uint64_t, uint64_t, a * b);
    case OP_MIN:
        EACH(int64_t, int64_t, a < b ? a : b);
    case OP_MAX:
        EACH(int64_t, int64_t, a > b ? a : b);
    case OP_LESS:
        EACH(int64_t, int64_t, a < b);
    case OP_EQUAL:
        EACH(int64_t, int64_t, a == b);
    case OP_AND:
        EACH(int64_t, int64_t, a & b);
    case OP_OR:
        EACH(int64_t, int64_t, a | b);
    case OP_XOR:
        EACH(int64_t, int64_t, a ^ b);
    case OP_FLOOR_DIVIDE:
    case OP_MODULO:
        return divide_by_constant(op, first, second, out, extent);
    default:
        return false;
    }
}

static bool compare_floats(Operation op, View first, View second, View out, Extent extent) {
    switch (op) {
    case OP_LESS:
        EACH(int64_t, float, a < b);
    case OP_LESS_EQUAL:
        EACH(int64_t, float, a <= b);
    case OP_EQUAL:
        EACH(int64_t, float, a == b);
    default:
        return false;
    }
}

static bool integers_to_floats(View first, View second, View out, Extent extent) {
    EACH(float, int64_t, a);
}
// NOLINTEND(bugprone-macro-parentheses)

static void select_floats(const Kernels *kernels, const Operands *operands) {
    const View *condition = &operands->arguments[0];
    // Conditions on indices hold for long stretches of rows, and each stretch is one copy.
    for (int row = 0, end = 0; row < operands->extent.rows; row = end) {
        const int64_t *conditions = condition->data;
        bool is_true = conditions[row * condition->row_step];
        while (end < operands->extent.rows &&
               (conditions[end * condition->row_step] != 0) == is_true) {
            end++;
        }
        View from = operands->arguments[is_true ? 1 : 2];
        View to = operands->out;
        from.data = (float *)from.data + row * from.row_step;
        to.data = (float *)to.data + row * to.row_step;
        kernels->copy(&from, &to, (Extent){end - row, operands->extent.columns});
    }
}

static void select_each(ValueType type, const Operands *operands) {
    for (int row = 0; row < operands->extent.rows; row++) {
        for (int column = 0; column < operands->extent.columns; column++) {
            bool is_true = view_get(&operands->arguments[0], VALUE_INTEGER, row, column).integer;
            const View *from = &operands->arguments[is_true ? 1 : 2];
            view_set(&operands->out, type, row, column, view_get(from, type, row, column));
        }
    }
}

static void apply_to_each(const Register *reg, const Operands *operands) {
    ValueType argument_type = reg->arguments[0]->type;
    for (int row = 0; row < operands->extent.rows; row++) {
        for (int column = 0; column < operands->extent.columns; column++) {
            Value values[2];
            for (int i = 0; i < reg->argument_count; i++) {
                values[i] = view_get(&operands->arguments[i], argument_type, row, column);
            }
            view_set(&operands->out, reg->type, row, column,
                     operation_apply(reg->op, reg->type, argument_type, values));
        }
    }
}

static bool apply_quickly(const Kernels *kernels, const Register *reg, const Operands *operands) {
    ValueType argument_type = reg->arguments[0]->type;
    if (reg->type == VALUE_FLOAT && argument_type == VALUE_FLOAT) {
        return kernels->apply(reg->op, operands->arguments, &operands->out, operands->extent);
    }
    View first = operands->arguments[0];
    View second = operands->arguments[reg->argument_count - 1];
    if (argument_type == VALUE_FLOAT) {
        return compare_floats(reg->op, first, second, operands->out, operands->extent);
    }
    if (argument_type == VALUE_INTEGER && reg->type == VALUE_INTEGER) {
        return apply_to_integers(reg->op, first, second, operands->out, operands->extent);
    }
    if (argument_type == VALUE_INTEGER && reg->type == VALUE_FLOAT) {
        return integers_to_floats(first, second, operands->out, operands->extent);
    }
    return false;
}

void machine_compute(const Machine *machine, const Register *reg, const View *out) {
    const Kernels *kernels = machine->launch->kernels;
    Operands operands = arrange(machine, reg, out);
    if (reg->op != OP_SELECT) {
        if (!apply_quickly(kernels, reg, &operands)) {
            apply_to_each(reg, &operands);
        }
    } else if (reg->argument_count == 4) {
        kernels->choose(reg->comparison, operands.arguments, &operands.out, operands.extent);
    } else if (reg->type == VALUE_FLOAT && !operands.arguments[0].column_step) {
        select_floats(kernels, &operands);
    } else {
        select_each(reg->type, &operands);
    }
}
