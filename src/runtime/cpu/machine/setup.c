// Preparing a formula for the shapes at hand: what each value varies over, and which pass needs it.
#include "base/element.h"
#include "runtime/cpu/machine/machine.h"

enum {
    NARROW_COLUMNS = 8, // rows this short would leave most of a vector idle
    WORTH_REUSING = 4   // instructions
};

static bool is_float_comparison(const Register *reg) {
    bool compares = reg->op == OP_LESS || reg->op == OP_LESS_EQUAL || reg->op == OP_EQUAL;
    return compares && reg->arguments[0]->type == VALUE_FLOAT;
}

// This keeps the 8-byte condition of a leaky ReLU and its like from ever being stored.
static void fuse_comparison(Register *choice) {
    const Register *condition = choice->arguments[0];
    if (choice->type != VALUE_FLOAT) {
        return;
    }
    choice->comparison = condition->op;
    choice->argument_count = FUSED_CHOICE_ARGUMENTS;
    choice->arguments[3] = choice->arguments[2];
    choice->arguments[2] = choice->arguments[1];
    choice->arguments[1] = condition->arguments[1];
    choice->arguments[0] = condition->arguments[0];
}

static bool is_zero(const Machine *machine, const Register *reg) {
    const CpuInstruction *source = &machine->formula->instructions[reg - machine->registers];
    return reg->op == OP_SYMBOL && launch_size(machine->launch, source->arguments[0]) == 0;
}

// IsNaN is a comparison that is negated, which the choice can undo by swapping its sides.
static void undo_negation(const Machine *machine, Register *choice) {
    const Register *condition = choice->arguments[0];
    if (condition->op == OP_EQUAL && is_float_comparison(condition->arguments[0]) &&
        is_zero(machine, condition->arguments[1])) {
        Register *if_true = choice->arguments[1];
        choice->arguments[0] = condition->arguments[0];
        choice->arguments[1] = choice->arguments[2];
        choice->arguments[2] = if_true;
    }
}

static bool is_simple(Operation op) {
    return op == OP_ADD || op == OP_SUBTRACT || op == OP_MULTIPLY;
}

// The pairs that Kernels.apply_two takes.
static bool can_come_first(const Register *reg, int side) {
    const Register *first = reg->arguments[side];
    Operation second = reg->op;
    bool is_pair = (is_simple(first->op) && is_simple(second)) ||
                   (first->op == OP_MAX && second == OP_MIN) ||
                   (first->op == OP_MIN && second == OP_MAX) ||
                   (first->op == OP_SIGMOID && second == OP_MULTIPLY &&
                    reg->arguments[1 - side]->varies & BY_COLUMN);
    if (!is_pair || first->argument_count > 2 || !(first->arguments[0]->varies & BY_COLUMN)) {
        return false;
    }
    // What the strips share is better computed once, unless it is cheap and as large as a strip.
    bool is_shared = reg->arguments[1 - side]->triggers & ~first->triggers;
    return !is_shared || (is_simple(first->op) && first->arguments[0]->varies == BY_BOTH);
}

// Two operations in one pass halve the loads and stores of a normalisation, a clamp or a gate.
static void fuse_arithmetic(Register *second) {
    bool commutes = second->op == OP_ADD || second->op == OP_MULTIPLY;
    int side = commutes && !can_come_first(second, 0) ? 1 : 0;
    const Register *first = second->arguments[side];
    if (can_come_first(second, side)) {
        second->first_op = first->op;
        second->argument_count = FUSED_ARITHMETIC_ARGUMENTS;
        second->arguments[2] = second->arguments[1 - side];
        second->arguments[1] = first->arguments[first->argument_count - 1];
        second->arguments[0] = first->arguments[0];
    }
}

// Padding and max pooling choose between a read and a constant on the read's own condition.
static void fuse_fill(const Machine *machine, Register *choice) {
    const Register *read = choice->arguments[1];
    Register *fill = choice->arguments[2];
    if (choice->type != VALUE_FLOAT || read->op != OP_READ || fill->op != OP_SYMBOL) {
        return;
    }
    const CpuInstruction *source = &machine->formula->instructions[read - machine->registers];
    if (source->op == OP_READ &&
        source->arguments[0] == choice->arguments[0] - machine->registers) {
        *choice = *read;
        choice->arguments[READ_FILL] = fill;
    }
}

// Moves to `column_part` whatever of `row_part` varies along the row.
static void split_by_direction(Operation joining, Register **row_part, Register **column_part) {
    Register *whole = *row_part;
    if (!whole || !(whole->varies & BY_COLUMN)) {
        return;
    }
    bool splits = whole->op == joining && !(whole->arguments[0]->varies & BY_COLUMN);
    *row_part = splits ? whole->arguments[0] : NULL;
    *column_part = splits ? whole->arguments[1] : whole;
}

static void decode(Machine *machine, Register *reg, const CpuInstruction *instruction) {
    *reg = (Register){.op = (uint8_t)instruction->op,
                      .type = (uint8_t)instruction->type,
                      .triggers = ON_FIRST_STRIP};
    if (reg->op == OP_INDEX) {
        reg->axis = (uint8_t)instruction->arguments[0];
        reg->triggers |= 1U << reg->axis;
    } else if (reg->op == OP_ACCUMULATOR) {
        reg->triggers |= (1U << machine->domain.axis_count) - 1;
    } else if (reg->op == OP_READ) {
        reg->argument_count = 2;
        reg->access = &machine->formula->accesses[instruction->arguments[2]];
        for (int axis = 0; axis < machine->domain.axis_count; axis++) {
            reg->triggers |= (uint32_t)(machine_stride(machine, reg->access, axis) != 0) << axis;
        }
    } else if (operation_is_reduction(reg->op)) {
        reg->argument_count = 1;
    } else {
        reg->argument_count = (uint8_t)operation_arity(reg->op);
    }
    for (int i = 0; i < reg->argument_count; i++) {
        uint32_t argument = instruction->arguments[i];
        reg->arguments[i] = argument == CPU_NONE ? NULL : &machine->registers[argument];
    }
}

// Rearranges a register's arguments, and takes over their work where that saves a pass.
static void fuse(const Machine *machine, Register *reg) {
    if (reg->op == OP_READ) {
        reg->argument_count = READ_ARGUMENT_COUNT;
        Register **arguments = reg->arguments;
        split_by_direction(OP_AND, &arguments[READ_ROW_IS_VALID], &arguments[READ_COLUMN_IS_VALID]);
        split_by_direction(OP_ADD, &arguments[READ_ROW_OFFSET], &arguments[READ_COLUMN_OFFSET]);
    } else if (reg->op == OP_SELECT) {
        INVARIANT(reg->arguments[0] && reg->arguments[1] && reg->arguments[2]);
        undo_negation(machine, reg);
        if (is_float_comparison(reg->arguments[0])) {
            fuse_comparison(reg);
        } else {
            fuse_fill(machine, reg);
        }
    } else if (reg->type == VALUE_FLOAT && reg->argument_count == 2) {
        INVARIANT(reg->arguments[0] && reg->arguments[1]);
        fuse_arithmetic(reg);
    }
}

static unsigned directions_of(const Machine *machine, uint32_t axes) {
    unsigned by_row = (axes >> machine->row_axis) & 1 ? BY_ROW : 0;
    unsigned by_column = (axes >> machine->column_axis) & 1 ? BY_COLUMN : 0;
    return by_row | by_column;
}

static bool needs_conversion(const CpuAccess *access, const Register *value) {
    return type_size(access->element_type) != value_bytes(value->type);
}

static bool can_point(const Machine *machine, const Register *read) {
    const Register *offset = read->arguments[READ_ROW_OFFSET];
    if (needs_conversion(read->access, read) || (offset && offset->varies) ||
        read->arguments[READ_COLUMN_OFFSET]) {
        return false;
    }
    int inner_axis = read->varies & BY_COLUMN ? machine->column_axis : machine->row_axis;
    return !read->varies || machine_stride(machine, read->access, inner_axis) == 1;
}

// Sets what a register depends on and varies over, from its arguments.
static void classify(const Machine *machine, Register *reg) {
    const MachineDomain *domain = &machine->domain;
    for (int i = 0; i < reg->argument_count; i++) {
        const Register *argument = reg->arguments[i];
        if (argument) {
            reg->triggers |= argument->triggers & ~(uint32_t)ON_EVERY_STRIP;
            reg->varies |= argument->varies;
            reg->depth = (uint8_t)larger(reg->depth, argument->depth);
        }
    }
    if (operation_is_reduction(reg->op)) {
        reg->triggers &= ~domain->reduced;
        reg->varies &= ~directions_of(machine, domain->reduced);
        reg->depth++;
        return;
    }

    unsigned directions = directions_of(machine, reg->triggers);
    reg->varies |= directions;
    reg->may_point = reg->op == OP_READ && can_point(machine, reg);
    bool is_single_row = domain->extents[machine->row_axis] == 1;
    if (directions == BY_BOTH || (is_single_row && (directions & BY_COLUMN))) {
        reg->triggers |= ON_EVERY_STRIP;
    }

    // Repeating a short row down the strip, once, lets later instructions treat it as one long row.
    bool is_narrow = domain->extents[machine->column_axis] <= NARROW_COLUMNS && !is_single_row;
    if (is_narrow && !domain->reduced && reg->op == OP_READ && reg->varies == BY_COLUMN) {
        reg->varies = BY_BOTH;
        reg->may_point = false;
    }
}

static void use(Register *reg, uint32_t passes, uint32_t user) {
    if (reg) {
        reg->passes |= passes;
        reg->last_use = (uint32_t)larger(reg->last_use, user);
    }
}

static void assign_passes(Machine *machine) {
    const CpuFormula *formula = machine->formula;
    int depth = 0;
    for (uint32_t i = 0; i < machine->register_count; i++) {
        depth = (int)larger(depth, machine->registers[i].depth);
    }
    machine->pass_count = depth + 1;

    for (uint32_t i = 0; i < formula->counts.outputs; i++) {
        const CpuOutput *output = &formula->outputs[i];
        Register *value = &machine->registers[output->value];
        use(value, 1U << depth, machine->register_count);
        if (output->offset != CPU_NONE) {
            use(&machine->registers[output->offset], 1U << depth, machine->register_count);
            machine->registers[output->offset].may_point = false;
        }
        // Storing one output may overwrite the input that another would point to.
        value->may_point &= formula->counts.outputs == 1;
    }
    for (uint32_t i = machine->register_count; i-- > 0;) {
        Register *reg = &machine->registers[i];
        if (reg->passes && operation_is_reduction(reg->op)) {
            reg->passes = 1U << (reg->depth - 1);
        }
        for (int k = 0; reg->passes && k < reg->argument_count; k++) {
            use(reg->arguments[k], reg->passes, i);
        }
    }
}

static void mark_transients(Machine *machine) {
    for (uint32_t i = 0; i < machine->register_count; i++) {
        Register *reg = &machine->registers[i];
        bool is_output = reg->last_use == machine->register_count;
        bool is_reduction = operation_is_reduction(reg->op);
        reg->is_transient = reg->triggers & ON_EVERY_STRIP || (!is_output && !is_reduction);
        for (int k = 0; reg->passes && k < reg->argument_count; k++) {
            Register *argument = reg->arguments[k];
            if (argument && !(argument->triggers & ON_EVERY_STRIP)) {
                argument->is_transient &= !is_reduction && argument->triggers == reg->triggers &&
                                          argument->varies == reg->varies;
            }
        }
    }
}

static void mark_direct_output(Machine *machine) {
    const CpuFormula *formula = machine->formula;
    const CpuOutput *output = &formula->outputs[0];
    Register *value = &machine->registers[output->value];
    bool is_last = formula->counts.outputs == 1 && output->value + 1 == machine->register_count;
    if (!is_last || !(value->triggers & ON_EVERY_STRIP)) {
        return;
    }
    if (output->access == CPU_NONE) {
        value->writes_output = true;
        return;
    }
    const CpuAccess *access = &formula->accesses[output->access];
    bool is_linear = output->offset == CPU_NONE || !machine->registers[output->offset].varies;
    if (!is_linear || machine_stride(machine, access, machine->column_axis) != 1) {
        return;
    }
    value->only_moves = value->op == OP_READ && needs_conversion(access, value) &&
                        value->access->element_type == access->element_type && !access->zero &&
                        !value->access->zero && !value->arguments[READ_FILL];
    value->writes_output = value->only_moves || !needs_conversion(access, value);
}

static bool strip_spans_reduced_axes(const Machine *machine) {
    for (int axis = 0; axis < machine->domain.axis_count; axis++) {
        if (machine_reduces(machine, axis) &&
            machine->domain.extents[axis] != machine_span(machine, axis)) {
            return false;
        }
    }
    return true;
}

static void merge_passes(Machine *machine) {
    machine->pass_count = 1;
    for (uint32_t i = 0; i < machine->register_count; i++) {
        machine->registers[i].passes = machine->registers[i].passes != 0;
    }
}

// How many computed values vary along the strip, but not along `axis`.
static int count_reusable(const Machine *machine, int axis, unsigned directions) {
    int count = 0;
    for (uint32_t i = 0; i < machine->register_count; i++) {
        const Register *reg = &machine->registers[i];
        count += reg->passes && reg->varies & directions && reg->op != OP_READ &&
                 !(reg->triggers & (ON_EVERY_STRIP | 1U << axis));
    }
    return count;
}

static int choose_stack_axis(const Machine *machine) {
    int layer_axis = machine->row_axis - 1;
    if (machine->domain.reduced) {
        return -1;
    }
    int over_layers = layer_axis >= 0 ? count_reusable(machine, layer_axis, BY_BOTH) : 0;
    int over_rows = count_reusable(machine, machine->row_axis, BY_COLUMN);
    if (over_layers >= WORTH_REUSING && over_layers >= over_rows) {
        return layer_axis;
    }
    bool cuts_rows = machine->capacity.columns < machine->domain.extents[machine->column_axis];
    return cuts_rows && over_rows >= WORTH_REUSING ? machine->row_axis : -1;
}

Machine *machine_create(const HostLaunch *launch, const CpuFormula *formula,
                        const MachineDomain *domain, void *memory, size_t bytes) {
    Machine *machine = memory;
    *machine = (Machine){.launch = launch,
                         .formula = formula,
                         .domain = *domain,
                         .row_axis = domain->axis_count - 2,
                         .column_axis = domain->axis_count - 1,
                         .registers = (Register *)(machine + 1),
                         .register_count = formula->counts.instructions,
                         .moved = ON_FIRST_STRIP};
    int integer_type = narrowest_integers(launch, formula);
    for (uint32_t i = 0; i < machine->register_count; i++) {
        decode(machine, &machine->registers[i], &formula->instructions[i]);
        if (machine->registers[i].type == VALUE_INTEGER) {
            machine->registers[i].type = (uint8_t)integer_type;
        }
        fuse(machine, &machine->registers[i]);
        classify(machine, &machine->registers[i]);
    }
    assign_passes(machine);
    mark_transients(machine);
    mark_direct_output(machine);

    machine_lay_out(machine, bytes);
    machine->stack_axis = choose_stack_axis(machine);
    machine->spans_reduced_axes = strip_spans_reduced_axes(machine);
    if (machine->spans_reduced_axes) {
        merge_passes(machine);
    }
    return machine;
}
