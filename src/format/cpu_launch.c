#include "format/cpu_launch.h"

#include "format/bytes.h"
#include "format/cpu_attention.h"

static const void *take(CpuWords *words, size_t count, size_t item_bytes) {
    size_t item_words = item_bytes / sizeof(uint32_t);
    if (words->is_short || count > words->remaining / item_words) {
        words->is_short = true;
        return NULL;
    }
    const uint32_t *items = words->next;
    words->next += count * item_words;
    words->remaining -= count * item_words;
    return items;
}

static CpuFormula read_formula(CpuWords *words) {
    CpuFormula formula = {0};
    const CpuFormulaCounts *counts = take(words, 1, sizeof *counts);
    if (counts) {
        formula.counts = *counts;
        formula.instructions = take(words, counts->instructions, sizeof(CpuInstruction));
        formula.accesses = take(words, counts->accesses, sizeof(CpuAccess));
        formula.outputs = take(words, counts->outputs, sizeof(CpuOutput));
    }
    return formula;
}

const CpuLaunch *cpu_read_launch(CpuWords *words) {
    return take(words, 1, sizeof(CpuLaunch));
}

void cpu_read_map(CpuWords *words, CpuMap *map) {
    map->header = take(words, 1, sizeof(CpuMapHeader));
    if (map->header) {
        map->ranges = take(words, map->header->axis_count, sizeof(CpuRange));
        map->formula = read_formula(words);
    }
}

void cpu_read_algorithm(CpuWords *words, CpuAlgorithm *algorithm) {
    const CpuAlgorithmHeader *header = take(words, 1, sizeof *header);
    algorithm->header = header;
    if (header) {
        algorithm->inputs = take(words, header->input_count, sizeof(CpuTensor));
        algorithm->outputs = take(words, header->output_count, sizeof(CpuTensor));
        algorithm->arguments = take(words, header->argument_count, sizeof(SizeId));
    }
}

void cpu_read_attention(CpuWords *words, CpuAttention *attention) {
    const CpuAttentionHeader *header = take(words, 1, sizeof *header);
    *attention = (CpuAttention){header};
    attention->batch = header ? take(words, header->batch_axes, sizeof(CpuRange)) : NULL;
    for (int role = 0; header && role < CPU_ATTENTION_ROLE_COUNT; role++) {
        if (header->roles >> role & 1) {
            attention->formulas[role] = read_formula(words);
        }
    }
}

void cpu_read_product(CpuWords *words, CpuProduct *product) {
    const CpuProductHeader *header = take(words, 1, sizeof *header);
    product->header = header;
    product->shortcuts = NULL;
    if (!header || header->piece_count > CPU_MAX_PIECES) {
        words->is_short = true;
        return;
    }
    bool has_bytes = header->weight_layout == CPU_WEIGHTS_QUADS;
    product->bytes = has_bytes ? take(words, 1, sizeof(CpuByteProduct)) : NULL;
    bool has_codes = header->weight_layout == CPU_WEIGHTS_CODES;
    product->codes = has_codes ? take(words, 1, sizeof(CpuCodes)) : NULL;
    product->positions = take(words, header->position_count, sizeof(CpuPositionAxis));
    for (uint32_t i = 0; i < header->piece_count; i++) {
        product->pieces[i].channels = take(words, 1, sizeof(CpuRange));
        product->pieces[i].formula = read_formula(words);
    }
    bool has_formula = header->weight_layout == CPU_WEIGHTS_FORMULA;
    product->weights = has_formula ? read_formula(words) : (CpuFormula){0};
    product->epilogue = read_formula(words);
}

void cpu_read_product_part(CpuLaunchKind kind, CpuWords *words, CpuProduct *product) {
    const CpuShortcuts *shortcuts =
        kind == CPU_LAUNCH_SHORTCUT_PRODUCT ? take(words, 1, sizeof *shortcuts) : NULL;
    cpu_read_product(words, product);
    product->shortcuts = shortcuts;
}

void cpu_read_projection(CpuWords *words, CpuProjection *projection) {
    const CpuProjectionHeader *header = take(words, 1, sizeof *header);
    projection->header = header;
    if (!header || header->product_count < 1 || header->product_count > CPU_MOST_PROJECTED) {
        words->is_short = true;
        return;
    }
    for (uint32_t i = 0; i < header->product_count; i++) {
        cpu_read_product(words, &projection->products[i]);
    }
}

void cpu_read_chain(CpuWords *words, CpuChain *chain) {
    const CpuChainHeader *header = take(words, 1, sizeof *header);
    chain->header = header;
    if (!header || header->product_count < 1 || header->product_count > CPU_LONGEST_CHAIN) {
        words->is_short = true;
        return;
    }
    for (uint32_t i = 0; i < header->product_count; i++) {
        cpu_read_product(words, &chain->products[i]);
    }
}

const CpuAccess *cpu_plain_input(const CpuProduct *product, uint32_t piece) {
    const CpuFormula *formula = &product->pieces[piece].formula;
    if (formula->counts.instructions != 1 || formula->instructions[0].op != OP_READ) {
        return NULL;
    }
    const CpuAccess *access = &formula->accesses[formula->instructions[0].arguments[2]];
    if (product->bytes) {
        bool has_same_zero = (uint32_t)access->zero == product->bytes->zero;
        return access->element_type == THIMBLE_UINT8 && has_same_zero ? access : NULL;
    }
    return access->element_type == THIMBLE_FLOAT32 ? access : NULL;
}

bool cpu_epilogue_is_empty(const CpuProduct *product) {
    return product->header->sums_in_output && product->epilogue.counts.instructions == 1 &&
           product->epilogue.instructions[0].op == OP_ACCUMULATOR;
}

// The interpreter takes only neighbouring positions.
static bool can_skip_positions(const CpuProduct *product) {
    for (uint32_t i = 0; i < product->header->piece_count; i++) {
        if (!cpu_plain_input(product, i)) {
            return false;
        }
    }
    return product->header->sums_in_output && cpu_epilogue_is_empty(product);
}

bool cpu_suits_gemv(const CpuProduct *product, int64_t inputs) {
    const CpuProductHeader *header = product->header;
    for (uint32_t i = 0; i < header->position_count; i++) {
        if (product->positions[i].taps != 1 || product->positions[i].stride != 1) {
            return false;
        }
    }
    return product->codes || (header->weight_layout == CPU_WEIGHTS_PANELS && header->groups == 1 &&
                              inputs > 0 && inputs <= CPU_PATCH_BYTES / (int64_t)sizeof(float));
}

bool cpu_suits_winograd(const CpuProduct *product) {
    const CpuProductHeader *header = product->header;
    for (uint32_t i = 0; i < header->position_count; i++) {
        const CpuPositionAxis *axis = &product->positions[i];
        bool is_plain_3 = axis->taps == 3 && axis->stride == 1 &&
                          (axis->dilation == 1 || can_skip_positions(product));
        if (i + 2 < header->position_count ? axis->taps != 1 : !is_plain_3) {
            return false;
        }
    }
    return header->weight_layout == CPU_WEIGHTS_PANELS && header->groups == 1;
}

bool cpu_suits_winograd_lines(const CpuProduct *product) {
    enum {
        MOST_TAPS = 33,
        MOST_DILATION = 48,
        MOST_WINDOW_TAPS = 128
    };
    const CpuProductHeader *header = product->header;
    const CpuPositionAxis *last = &product->positions[header->position_count - 1];
    for (const CpuPositionAxis *axis = product->positions; axis < last - 1; axis++) {
        if (axis->taps != 1) {
            return false;
        }
    }
    const CpuPositionAxis *rows = last - 1;
    if (rows->taps > 1 && (rows->dilation > 1 || last->dilation > 1 || last->taps < 3 ||
                           (uint64_t)rows->taps * last->taps > MOST_WINDOW_TAPS)) {
        return false;
    }
    return last->taps > 1 && last->taps <= MOST_TAPS && last->stride == 1 &&
           last->dilation <= MOST_DILATION && header->weight_layout == CPU_WEIGHTS_PANELS &&
           header->groups == 1;
}

static size_t formula_bytes(const CpuFormula *formula, size_t strip_bytes) {
    return strip_bytes + (size_t)formula->counts.instructions * CPU_BYTES_PER_INSTRUCTION;
}

size_t cpu_map_scratch(const CpuMap *map) {
    size_t partial_results = map->header->shrinks ? CPU_PARTIAL_RESULT_BYTES : 0;
    return formula_bytes(&map->formula, CPU_MAP_STRIP_BYTES) + partial_results;
}

// The operands' formulas take turns in the same memory.
static size_t operand_strip_bytes(const CpuProduct *product) {
    size_t most = 0;
    if (product->header->weight_layout == CPU_WEIGHTS_FORMULA) {
        most = formula_bytes(&product->weights, CPU_PRODUCT_STRIP_BYTES);
    }
    for (uint32_t i = 0; i < product->header->piece_count; i++) {
        const CpuFormula *formula = &product->pieces[i].formula;
        size_t bytes = formula_bytes(formula, CPU_PRODUCT_STRIP_BYTES);
        if (!cpu_plain_input(product, i) && bytes > most) {
            most = bytes;
        }
    }
    return most;
}

size_t cpu_prepared_row_bytes(const CpuCodes *codes) {
    size_t inputs = (size_t)codes->block * codes->block_count;
    return codes->rounds_input ? inputs / CPU_ROUNDED_GROUP * CPU_ROUNDED_GROUP_BYTES
                               : inputs / CPU_FLOAT_GROUP * CPU_FLOAT_GROUP_BYTES;
}

size_t cpu_rounding_scratch(int64_t terms, int64_t rows) {
    const size_t line = 64;
    size_t most = terms < CPU_MOST_PACKED_TERMS ? (size_t)terms : CPU_MOST_PACKED_TERMS;
    size_t bytes = align_up(most * sizeof(uint16_t), line);
    return bytes * 2 * CPU_PANEL + (size_t)rows * (bytes + line);
}

CpuProductScratch cpu_product_scratch(const CpuProduct *product) {
    const CpuProductHeader *header = product->header;
    CpuProductScratch scratch = {.tables = CPU_TABLE_BYTES,
                                 .operand_strips = operand_strip_bytes(product),
                                 .patch = CPU_PATCH_BYTES};
    if (!cpu_epilogue_is_empty(product)) {
        scratch.epilogue_strips = formula_bytes(&product->epilogue, CPU_PRODUCT_STRIP_BYTES);
    }
    bool widens =
        header->weight_layout == CPU_WEIGHTS_PANELS && header->weight_type == THIMBLE_INT8;
    if (product->codes) {
        widens = !product->codes->rounds_input;
        scratch.groups = (cpu_prepared_row_bytes(product->codes) + 63) / 64 * 64;
    }
    if (header->weight_layout == CPU_WEIGHTS_FORMULA || widens) {
        scratch.weight_block = CPU_WEIGHT_BLOCK_BYTES;
    }
    if (!header->sums_in_output || product->bytes) {
        scratch.sum_tile = CPU_SUM_TILE_BYTES;
    }
    scratch.total = scratch.tables + scratch.operand_strips + scratch.epilogue_strips +
                    scratch.weight_block + scratch.sum_tile + scratch.patch + scratch.groups;
    return scratch;
}

size_t cpu_projection_scratch(const CpuProjection *projection) {
    size_t bytes = cpu_product_scratch(&projection->products[0]).total;
    if (projection->header->product_count > 1) {
        CpuProductScratch second = cpu_product_scratch(&projection->products[1]);
        bytes += second.total - second.patch - second.groups;
    }
    return bytes;
}

size_t cpu_chain_scratch(const CpuChain *chain) {
    size_t most = 0;
    for (uint32_t i = 0; i < chain->header->product_count; i++) {
        size_t bytes = cpu_product_scratch(&chain->products[i]).total;
        most = bytes > most ? bytes : most;
    }
    return most;
}
