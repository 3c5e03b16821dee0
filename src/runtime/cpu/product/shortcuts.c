// Choosing among the shortcuts that an engine allows and the processor has, and finding room for
// the rows that one packs. Results depend on the choice, so it does not depend on the threads.
#include "runtime/cpu/product/product.h"
enum {
    // Packing a row has to repay itself over its outputs, and finishing a tile over its terms.
    FEWEST_PAIRED_OUTPUTS = 256,
    FEWEST_PAIRED_INPUTS = 128,
    // Of rows that are packed in the patch. Shorter chunks leave room for more rows.
    MOST_INPUTS_IN_ONE_CHUNK = 256,
    INPUTS_IN_CHUNK = 192
};

static bool is_worthwhile(const Product *product) {
    return product->y->extent * product->x->extent >= CPU_FEWEST_PACKED_ROWS && product->inputs > 0;
}

static size_t spare_bytes(const Product *product) {
    return product->launch->scratch_bytes - product->scratch.total;
}

static bool applies(const Product *product, CpuShortcut kind) {
    if (kind == CPU_PAIRED_TERMS &&
        (!is_always_in_place(product) || product->inputs < FEWEST_PAIRED_INPUTS ||
         product->end_output - product->first_sum < FEWEST_PAIRED_OUTPUTS)) {
        return false;
    }
    if (kind != CPU_BFLOAT16_OPERANDS) {
        thimble_type weight_type = kind == CPU_PAIRED_TERMS ? THIMBLE_FLOAT32 : THIMBLE_FLOAT16;
        return product->taps == 1 && product->inputs % CPU_PAIRED_GROUP == 0 &&
               product->words->header->weight_type == weight_type;
    }
    return spare_bytes(product) >=
           cpu_rounding_scratch(product->taps * round_up(product->inputs, 2), CPU_PACKED_ROW_STEP);
}

void choose_shortcut(Product *product) {
    const CpuShortcuts *words = product->words->shortcuts;
    for (CpuShortcut kind = 0; words && kind < CPU_SHORTCUT_COUNT; kind++) {
        const Shortcut *shortcut = product->launch->kernels->shortcuts[kind];
        if (shortcut && words->allowed >> kind & 1 && is_worthwhile(product) &&
            applies(product, kind)) {
            product->shortcut = shortcut;
            product->packs_in_spare = kind == CPU_BFLOAT16_OPERANDS;
            return;
        }
    }
}

int64_t most_packed_inputs(const Product *product) {
    if (product->packs_in_spare) {
        return CPU_MOST_PACKED_TERMS / (product->y->chunk_taps * product->x->chunk_taps) / 2 * 2;
    }
    return product->inputs <= MOST_INPUTS_IN_ONE_CHUNK ? product->inputs : INPUTS_IN_CHUNK;
}

static int64_t rounded_terms(const Product *product) {
    return product->y->chunk_taps * product->x->chunk_taps * round_up(product->chunk_inputs, 2);
}

int64_t most_packed_rows(const Product *product) {
    int64_t rows = patch_floats(product) / product->chunk_inputs;
    if (product->packs_in_spare) {
        size_t weights = cpu_rounding_scratch(rounded_terms(product), 0);
        size_t row = cpu_rounding_scratch(rounded_terms(product), 1) - weights;
        rows = (int64_t)((spare_bytes(product) - weights) / row);
    }
    return rows - rows % product->shortcut->row_multiple;
}

// Rows that become float16 may be in the patch already, and then overwrite themselves.
void place_packed_rows(const Product *product, const Workspace *space, PackedRows *packed) {
    packed->weight_size = launch_float(product->launch, product->words->shortcuts->weight_size);
    packed->weights = space->spare;
    packed->data =
        product->packs_in_spare
            ? element_at(space->spare, (int64_t)cpu_rounding_scratch(rounded_terms(product), 0), 1)
            : space->patch;
}
