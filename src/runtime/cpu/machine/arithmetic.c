// Arithmetic on strips. The common operations go to the vector kernels, and operation_apply does
// the rest, an element at a time.
#include "runtime/cpu/machine/machine.h"

typedef struct Operands {
    View arguments[FUSED_CHOICE_ARGUMENTS];
    View out;
    Extent extent;
} Operands;

static bool has_no_gaps(const View *view, int columns) {
    return view->row_step == columns * view->column_step;
}

// Makes one long row of them where it can.
static void arrange(const Machine *machine, const Register *reg, const View *out,
                    Operands *operands) {
    Extent extent = machine_extent(machine, reg->varies);
    bool is_flat = has_no_gaps(out, extent.columns);
    for (int i = 0; i < reg->argument_count; i++) {
        const View *view = &reg->arguments[i]->view;
        is_flat &= has_no_gaps(view, extent.columns);
        operands->arguments[i] = (View){view->data, view->row_step,
                                        reg->varies == BY_ROW ? view->row_step : view->column_step};
    }
    bool is_one_row = is_flat || reg->varies == BY_ROW;
    operands->extent = is_one_row ? (Extent){1, extent.rows * extent.columns} : extent;
    operands->out = (View){out->data, out->row_step, 1};
}

static void select_by_row(const Kernels *kernels, size_t size, const Operands *operands) {
    const View *condition = &operands->arguments[0];
    // Conditions on indices hold for long stretches of rows, and each stretch is one copy.
    for (int row = 0, end = 0; row < operands->extent.rows; row = end) {
        const int64_t *conditions = condition->data;
        bool is_true = conditions[row * condition->row_step];
        while (end < operands->extent.rows &&
               (conditions[end * condition->row_step] != 0) == is_true) {
            end++;
        }
        View from = view_from(operands->arguments[is_true ? 1 : 2], row, 0, size);
        View to = view_from(operands->out, row, 0, size);
        kernels->move(&from, &to, (Extent){end - row, operands->extent.columns}, size);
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
    int from = reg->arguments[0]->type;
    const View *arguments = operands->arguments;
    bool is_float = from == VALUE_FLOAT && reg->type == VALUE_FLOAT;
    return (is_float && kernels->apply(reg->op, arguments, &operands->out, operands->extent)) ||
           kernels->apply_to_values(reg->op, from, reg->type, arguments, &operands->out,
                                    operands->extent);
}

// The index arithmetic of a strip's outer axes is a dozen or so operations on single integers.
static int64_t compute_one_integer(const Register *reg) {
    Value values[3] = {0};
    for (int i = 0; i < reg->argument_count; i++) {
        values[i] = *(const Value *)reg->arguments[i]->view.data;
    }
    int64_t a = values[0].integer;
    int64_t b = values[1].integer;
    switch (reg->op) {
    case OP_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case OP_MULTIPLY:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case OP_MIN:
        return smaller(a, b);
    case OP_MAX:
        return larger(a, b);
    case OP_LESS:
        return a < b;
    default:
        return operation_apply(reg->op, VALUE_INTEGER, VALUE_INTEGER, values).integer;
    }
}

void machine_compute(const Machine *machine, const Register *reg, const View *out) {
    INVARIANT(reg->argument_count >= (reg->op == OP_SELECT ? 3 : 1));
    if (!reg->varies && reg->type == VALUE_INTEGER && reg->arguments[0]->type == VALUE_INTEGER) {
        *(int64_t *)out->data = compute_one_integer(reg);
        return;
    }
    const Kernels *kernels = machine->launch->kernels;
    Operands operands;
    arrange(machine, reg, out, &operands);
    if (reg->argument_count == FUSED_CHOICE_ARGUMENTS) {
        kernels->choose(reg->comparison, operands.arguments, &operands.out, operands.extent);
    } else if (reg->op == OP_SELECT && reg->arguments[0]->type == VALUE_INTEGER &&
               !operands.arguments[0].column_step) {
        select_by_row(kernels, value_bytes(reg->type), &operands);
    } else if (reg->op != OP_SELECT && reg->argument_count == FUSED_ARITHMETIC_ARGUMENTS) {
        kernels->apply_two(reg->first_op, reg->op, operands.arguments, &operands.out,
                           operands.extent);
    } else if (!apply_quickly(kernels, reg, &operands)) {
        apply_to_each(reg, &operands);
    }
}
