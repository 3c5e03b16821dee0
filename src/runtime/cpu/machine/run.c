// Running a formula over strips.
#include "runtime/cpu/machine/machine.h"

#include <string.h>

static View own_view(const Machine *machine, const Register *reg) {
    ptrdiff_t column_step = reg->varies & BY_COLUMN ? 1 : 0;
    ptrdiff_t row_length = column_step ? machine->strip.columns : 1;
    return (View){reg->storage, reg->varies & BY_ROW ? row_length : 0, column_step};
}

static void fill_index(const Machine *machine, const Register *reg) {
    Extent extent = machine_extent(machine, reg->varies);
    int64_t *indices = reg->view.data;
    int64_t first = machine->position[reg->axis];
    for (int i = 0; i < extent.rows * extent.columns; i++) {
        indices[i] = first + i;
    }
}

static void fill_size(const Machine *machine, const Register *reg) {
    SizeId size = machine->formula->instructions[reg - machine->registers].arguments[0];
    if (reg->type >= VALUE_TYPE_COUNT) { // the host is little-endian
        memcpy(reg->view.data, &machine->launch->sizes[size], value_bytes(reg->type));
    } else {
        view_set(&reg->view, reg->type, 0, 0, machine->launch->sizes[size]);
    }
}

static int64_t reduced_in_strip(const Machine *machine) {
    int64_t rows = machine_reduces(machine, machine->row_axis) ? machine->strip.rows : 1;
    return machine_reduces(machine, machine->column_axis) ? rows * machine->strip.columns : rows;
}

// These two run for every instruction of every strip, so they go by the order of the operations.
static bool is_arithmetic(const Register *reg) {
    return reg->op >= OP_SELECT;
}

static bool is_reduction(const Register *reg) {
    return reg->op >= OP_REDUCE_SUM && reg->op <= OP_REDUCE_VARIANCE;
}

static void evaluate(const Machine *machine, Register *reg) {
    View out = reg->writes_output ? machine_output_view(machine, &machine->formula->outputs[0])
                                  : own_view(machine, reg);
    reg->view = out;
    if (is_arithmetic(reg)) {
        machine_compute(machine, reg, &out);
    } else if (reg->op == OP_READ) {
        machine_read(machine, reg, &out);
    } else if (reg->op == OP_ACCUMULATOR) {
        reg->view = machine->block;
    } else if (reg->op == OP_INDEX) {
        fill_index(machine, reg);
    } else if (reg->op == OP_SYMBOL) {
        fill_size(machine, reg);
    } else { // a reduction that one strip spans
        reduction_begin(machine, reg);
        reduction_fold(machine, reg, 0);
        reduction_finish(machine, reg, reduced_in_strip(machine));
    }
}

static bool folds_in_pass(const Machine *machine, const Register *reg, int pass) {
    return machine->pass_count > 1 && is_reduction(reg) && (reg->passes >> pass) & 1;
}

static void run_instructions(Machine *machine, int pass, int64_t seen) {
    uint32_t moved = machine->moved | ON_EVERY_STRIP;
    for (uint32_t i = 0; i < machine->register_count; i++) {
        Register *reg = &machine->registers[i];
        if (folds_in_pass(machine, reg, pass)) {
            reduction_fold(machine, reg, seen);
        } else if ((reg->triggers & moved) && (reg->passes >> pass) & 1) {
            evaluate(machine, reg);
        }
    }
    machine->moved = 0;
}

static void store_outputs(const Machine *machine) {
    for (uint32_t i = 0; i < machine->formula->counts.outputs; i++) {
        machine_store(machine, &machine->formula->outputs[i]);
    }
}

static void move_reduced_axis(Machine *machine, int axis, int64_t done) {
    INVARIANT(axis < CPU_MAX_AXES);
    machine->position[axis] = machine->domain.begins[axis] + done;
    machine->moved |= 1U << axis;
    int length = (int)smaller(machine_span(machine, axis), machine->domain.extents[axis] - done);
    if (axis == machine->column_axis) {
        machine->strip.columns = length;
    } else if (axis == machine->row_axis) {
        machine->strip.rows = length;
    }
}

// Returns false if there is nothing to reduce.
static bool rewind_reduced_axes(Machine *machine) {
    bool has_elements = true;
    for (int axis = 0; axis < machine->domain.axis_count; axis++) {
        if (machine_reduces(machine, axis)) {
            move_reduced_axis(machine, axis, 0);
            has_elements &= machine->domain.extents[axis] > 0;
        }
    }
    return has_elements;
}

static bool advance_reduced_axes(Machine *machine) {
    for (int axis = machine->domain.axis_count - 1; axis >= 0; axis--) {
        int64_t step = machine_span(machine, axis);
        if (!machine_reduces(machine, axis) || machine->domain.extents[axis] <= step) {
            continue;
        }
        int64_t next = machine->position[axis] - machine->domain.begins[axis] + step;
        bool wraps = next >= machine->domain.extents[axis];
        move_reduced_axis(machine, axis, wraps ? 0 : next);
        if (!wraps) {
            return true;
        }
    }
    return false;
}

static void begin_reductions(Machine *machine, int pass) {
    for (uint32_t i = 0; i < machine->register_count; i++) {
        Register *reg = &machine->registers[i];
        if (folds_in_pass(machine, reg, pass)) {
            reg->view = own_view(machine, reg);
            reduction_begin(machine, reg);
        }
    }
}

// Returns the number of elements that each result took in.
static int64_t fold_reductions(Machine *machine, int pass) {
    int64_t seen = 0;
    for (bool more = rewind_reduced_axes(machine); more; more = advance_reduced_axes(machine)) {
        run_instructions(machine, pass, seen);
        seen += reduced_in_strip(machine);
    }
    return seen;
}

static void finish_reductions(Machine *machine, int pass, int64_t seen) {
    for (uint32_t i = 0; i < machine->register_count; i++) {
        if (folds_in_pass(machine, &machine->registers[i], pass)) {
            reduction_finish(machine, &machine->registers[i], seen);
        }
    }
}

static void run_output_pass(Machine *machine, int pass) {
    bool shrinks = machine->domain.shrinks;
    bool more = rewind_reduced_axes(machine) || shrinks;
    while (more) {
        run_instructions(machine, pass, 0);
        store_outputs(machine);
        more = !shrinks && advance_reduced_axes(machine);
    }
}

static void move_to(Machine *machine, const int64_t *position, Extent strip) {
    for (int axis = 0; axis < machine->domain.axis_count; axis++) {
        machine->moved |= (uint32_t)(position[axis] != machine->position[axis]) << axis;
        machine->position[axis] = position[axis];
    }
    // Rows that were repeated down the strip do not depend on the row axis, yet may now be too few.
    if (strip.rows > machine->strip.rows || strip.columns != machine->strip.columns) {
        machine->moved |= 1U << machine->row_axis | 1U << machine->column_axis;
    }
    machine->strip = strip;
}

void machine_run_strip(Machine *machine, const int64_t *position, Extent strip) {
    move_to(machine, position, strip);
    if (machine->spans_reduced_axes) {
        run_instructions(machine, 0, 0);
        store_outputs(machine);
        return;
    }
    uint32_t moved = machine->moved;
    for (int pass = 0; pass + 1 < machine->pass_count; pass++) {
        begin_reductions(machine, pass);
        finish_reductions(machine, pass, fold_reductions(machine, pass));
        machine->moved = moved; // the next pass has registers that have not seen the move
    }
    run_output_pass(machine, machine->pass_count - 1);
}

// ---- Blocks ----

static void run_layers(Machine *machine, const int64_t *position, int first_layer, int end_layer,
                       Extent extent, Image image) {
    int row_axis = machine->row_axis;
    int64_t corner[CPU_MAX_AXES];
    memcpy(corner, position, sizeof corner);
    const CpuOutput *output = machine->formula->outputs;
    int type = output->access == CPU_NONE ? machine->registers[output->value].type : VALUE_FLOAT;
    Extent most = machine->capacity;
    for (int column = 0; column < extent.columns; column += most.columns) {
        for (int row = 0; row < extent.rows; row += most.rows) {
            Extent strip = {(int)smaller(most.rows, extent.rows - row),
                            (int)smaller(most.columns, extent.columns - column)};
            corner[row_axis] = position[row_axis] + row;
            corner[row_axis + 1] = position[row_axis + 1] + column;
            for (int layer = first_layer; layer < end_layer; layer++) {
                corner[row_axis - 1] = position[row_axis - 1] + layer;
                int64_t start = layer * image.y_step + row * image.x_step + column;
                machine->block =
                    (View){element_at(image.data, start, value_bytes(type)), image.x_step, 1};
                machine_run_strip(machine, corner, strip);
            }
        }
    }
}

void machine_run_block(Machine *machine, const int64_t *position, int layers, Extent extent,
                       Image image) {
    int step = machine->stack_axis == machine->row_axis - 1 ? layers : 1;
    for (int layer = 0; layer < layers; layer += step) {
        run_layers(machine, position, layer, layer + step, extent, image);
    }
}

// ---- Reductions in parts ----
//
// What a part saves is its number of elements, and then each reduction's totals.

int machine_split_axis(const Machine *machine) {
    bool strip_is_reduced = machine->domain.reduced >> machine->row_axis != 0;
    if (!machine->domain.shrinks || machine->pass_count != 2 || !strip_is_reduced) {
        return -1;
    }
    return __builtin_ctz(machine->domain.reduced);
}

size_t machine_saved_bytes(const Machine *machine) {
    size_t bytes = sizeof(int64_t);
    for (uint32_t i = 0; i < machine->register_count; i++) {
        if (folds_in_pass(machine, &machine->registers[i], 0)) {
            bytes += reduction_saved_bytes(machine, &machine->registers[i]);
        }
    }
    return bytes;
}

void machine_fold_part(Machine *machine, const int64_t *position, Extent strip, int64_t begin,
                       int64_t end, void *saved) {
    int axis = machine_split_axis(machine);
    machine->domain.begins[axis] = begin;
    machine->domain.extents[axis] = end - begin;
    move_to(machine, position, strip);
    begin_reductions(machine, 0);
    *(int64_t *)saved = fold_reductions(machine, 0);
    char *next = (char *)saved + sizeof(int64_t);
    for (uint32_t i = 0; i < machine->register_count; i++) {
        if (folds_in_pass(machine, &machine->registers[i], 0)) {
            reduction_save(machine, &machine->registers[i], next);
            next += reduction_saved_bytes(machine, &machine->registers[i]);
        }
    }
}

void machine_join_parts(Machine *machine, const int64_t *position, Extent strip, const void *saved,
                        int64_t part_count) {
    move_to(machine, position, strip);
    begin_reductions(machine, 0);
    const char *next = saved;
    int64_t seen = 0;
    for (int64_t part = 0; part < part_count; part++) {
        int64_t count = *(const int64_t *)next;
        next += sizeof(int64_t);
        for (uint32_t i = 0; i < machine->register_count; i++) {
            if (folds_in_pass(machine, &machine->registers[i], 0)) {
                reduction_join(machine, &machine->registers[i], next, count, seen);
                next += reduction_saved_bytes(machine, &machine->registers[i]);
            }
        }
        seen += count;
    }
    finish_reductions(machine, 0, seen);
    machine->moved = UINT32_MAX; // the output pass has seen none of the parts' moves
    run_output_pass(machine, 1);
}
