#include "format/cpu_attention.h"

#include "format/bytes.h"

const CpuAccess *cpu_plain_access(const CpuFormula *formula) {
    if (formula->counts.instructions != 1) {
        return NULL;
    }
    const CpuInstruction *only = formula->instructions;
    if (formula->outputs->access != CPU_NONE) {
        return only->op == OP_ACCUMULATOR ? &formula->accesses[formula->outputs->access] : NULL;
    }
    return only->op == OP_READ ? &formula->accesses[only->arguments[2]] : NULL;
}

static size_t take_floats(size_t *total, size_t count) {
    size_t start = *total;
    *total += count * sizeof(float);
    return start;
}

static size_t machine_bytes(const CpuFormula *formula) {
    const CpuAccess *plain = cpu_plain_access(formula);
    size_t count = formula->counts.instructions;
    bool is_needless = count == 0 || (plain && plain->element_type == THIMBLE_FLOAT32);
    return is_needless ? 0 : CPU_PRODUCT_STRIP_BYTES + count * CPU_BYTES_PER_INSTRUCTION;
}

CpuAttentionScratch cpu_attention_scratch(const CpuAttention *attention) {
    const CpuAttentionHeader *header = attention->header;
    size_t depth = align_up(header->depth, CPU_PANEL);
    size_t width = align_up(header->width, CPU_PANEL);
    size_t row_pitch = header->scratch_rows | CPU_PANEL;
    size_t operand_pitch = (depth > width ? depth : width) | CPU_PANEL;
    CpuAttentionScratch scratch = {.row_pitch = (int)row_pitch,
                                   .operand_pitch = (int)operand_pitch};
    size_t *total = &scratch.total;
    scratch.queries = take_floats(total, depth * row_pitch);
    scratch.sums = take_floats(total, width * row_pitch);
    scratch.scores = take_floats(total, CPU_ATTENTION_BLOCK_KEYS * row_pitch);
    scratch.operand = take_floats(total, CPU_ATTENTION_BLOCK_KEYS * operand_pitch);
    const size_t floats_of_row = 2 * sizeof(int64_t) / sizeof(float) + 2;
    scratch.rows = take_floats(total, floats_of_row * CPU_ATTENTION_MOST_ROWS);
    for (int role = 0; role < CPU_ATTENTION_ROLE_COUNT; role++) {
        scratch.machine_bytes[role] = machine_bytes(&attention->formulas[role]);
        scratch.machines[role] = *total;
        *total += scratch.machine_bytes[role];
    }
    return scratch;
}
