// Integers have 64 bits, but many formulas need far fewer, and vectors then hold more of them.
#include "base/element.h"
#include "runtime/cpu/machine/machine.h"

static bool is_bitwise(Operation op) {
    return op == OP_AND || op == OP_OR || op == OP_XOR;
}

// Whether the integers that it takes and gives can be of this type.
static bool allows(const HostLaunch *launch, const CpuFormula *formula,
                   const CpuInstruction *instruction, int type) {
    Operation op = instruction->op;
    const uint32_t *arguments = instruction->arguments;
    bool gives_integer = instruction->type == VALUE_INTEGER;
    if (op == OP_READ) {
        thimble_type element = formula->accesses[arguments[2]].element_type;
        bool matches = type_size(element) == value_bytes(type) &&
                       (element == THIMBLE_BOOL) == (type == VALUE_FLAG);
        return arguments[0] == CPU_NONE && arguments[1] == CPU_NONE && (!gives_integer || matches);
    }
    if (op == OP_SYMBOL) {
        return !gives_integer || type != VALUE_FLAG ||
               (uint64_t)launch_size(launch, arguments[0]) <= 1;
    }
    if (operation_arity(op) == 0) {
        return !gives_integer;
    }
    ValueType from = formula->instructions[arguments[0]].type;
    if (from != VALUE_INTEGER && !gives_integer) {
        return true;
    }
    if (type != VALUE_FLAG) { // the low bits of these depend on low bits alone
        return gives_integer && (is_bitwise(op) || op == OP_ADD || op == OP_MULTIPLY);
    }
    if (from != VALUE_INTEGER) {
        return from == VALUE_FLOAT && op != OP_CONVERT; // a comparison
    }
    return gives_integer ? is_bitwise(op) || op == OP_EQUAL : instruction->type == VALUE_FLOAT;
}

static bool can_store(const CpuFormula *formula, const CpuOutput *output, int type) {
    const CpuInstruction *value = &formula->instructions[output->value];
    if (output->offset != CPU_NONE || value->type != VALUE_INTEGER) {
        return output->offset == CPU_NONE;
    }
    if (output->access == CPU_NONE) {
        return false;
    }
    thimble_type element = formula->accesses[output->access].element_type;
    // A flag that is only read may be any byte, which no output may hold.
    return type == VALUE_FLAG ? element == THIMBLE_BOOL && value->op != OP_READ
                              : element != THIMBLE_BOOL && type_size(element) == value_bytes(type);
}

int narrowest_integers(const HostLaunch *launch, const CpuFormula *formula) {
    for (int type = VALUE_FLAG; type < REGISTER_TYPE_COUNT; type++) {
        bool fits = true;
        for (uint32_t i = 0; fits && i < formula->counts.outputs; i++) {
            fits = can_store(formula, &formula->outputs[i], type);
        }
        for (uint32_t i = 0; fits && i < formula->counts.instructions; i++) {
            fits = allows(launch, formula, &formula->instructions[i], type);
        }
        if (fits) {
            return type;
        }
    }
    return VALUE_INTEGER;
}
