#include "builder/targets/cpu/encoder.h"

#include "base/element.h"
#include "builder/targets/cpu/byte_floats.h"
#include "format/cpu_attention.h"

#include <string.h>

// One formula's instructions, as they are added.
typedef struct Listing {
    Encoder *encoder;
    const Axis *axes;
    int axis_count;
    LIST(CpuInstruction) instructions;
    LIST(CpuAccess) accesses;
    Table numbers; // from an expression's id to its instruction's number
    int reduction_count;
} Listing;

static void append_words(Work *work, WordList *words, const void *structure, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, (const char *)structure + offset, sizeof word);
        LIST_PUSH(work, *words, word);
    }
}

void encode_words(Encoder *encoder, const void *structure, size_t bytes) {
    append_words(encoder->graph->work, &encoder->words, structure, bytes);
}

uint32_t encode_operand(Encoder *encoder, uint32_t buffer) {
    for (int i = 0; i < encoder->operands.count; i++) {
        if (encoder->operands.items[i] == buffer) {
            return (uint32_t)i;
        }
    }
    LIST_PUSH(encoder->graph->work, encoder->operands, buffer);
    return (uint32_t)encoder->operands.count - 1;
}

CpuRange encode_range(Encoder *encoder, Window window) {
    SizeId begin = plan_size(encoder->plan, window.begin);
    return (CpuRange){begin, plan_size(encoder->plan, window.extent)};
}

static uint32_t add_value(Listing *listing, const Expr *value);

static uint32_t add_instruction(Listing *listing, CpuInstruction instruction) {
    LIST_PUSH(listing->encoder->graph->work, listing->instructions, instruction);
    return (uint32_t)listing->instructions.count - 1;
}

static uint32_t innermost_bit(const Listing *listing) {
    int index = listing->axes[listing->axis_count - 1].index;
    return index == NO_INDEX ? 0 : 1U << index;
}

// What follows the innermost axis is joined last, so that the runtime can keep the two parts apart.
static CpuInstruction join_parts(Listing *listing, Operation op, const Expr *outer,
                                 const Expr *inner) {
    CpuInstruction instruction = {op, VALUE_INTEGER, {add_value(listing, outer)}};
    instruction.arguments[1] = add_value(listing, inner);
    return instruction;
}

static uint32_t add_offset(Listing *listing, const Expr *offset) {
    const Expr *inner = NULL;
    const Expr *outer = NULL;
    expr_split_terms(offset, innermost_bit(listing), &inner, &outer);
    if (expr_is(inner, 0) || expr_is(outer, 0)) {
        return add_value(listing, offset);
    }
    return add_instruction(listing, join_parts(listing, OP_ADD, outer, inner));
}

static bool is_conjunction(const Expr *value) {
    return value->op == OP_AND && value->arguments[0]->min >= 0 && value->arguments[0]->max <= 1 &&
           value->arguments[1]->min >= 0 && value->arguments[1]->max <= 1;
}

static void split_conjunction(const Expr *condition, uint32_t axes, const Expr **with_axes,
                              const Expr **rest) {
    if (is_conjunction(condition)) {
        split_conjunction(condition->arguments[0], axes, with_axes, rest);
        split_conjunction(condition->arguments[1], axes, with_axes, rest);
    } else {
        const Expr **part = condition->axes & axes ? with_axes : rest;
        *part = *part ? expr_and(*part, condition) : condition;
    }
}

// Puts what is linear in `offset` into an access, and gives the rest an instruction.
static uint32_t add_access(Listing *listing, uint32_t buffer, thimble_type type, const Expr *offset,
                           uint32_t *further_offset) {
    Encoder *encoder = listing->encoder;
    const Expr *zero = expr_integer(encoder->graph, 0);
    CpuAccess access = {.operand = encode_operand(encoder, buffer), .element_type = type};
    for (int i = 0; i < listing->axis_count; i++) {
        const Expr *stride = zero;
        const Expr *rest = offset;
        int index = listing->axes[i].index;
        bool is_linear = index != NO_INDEX && expr_split_linear(offset, index, &rest, &stride);
        offset = is_linear ? rest : offset;
        access.strides[i] = plan_size(encoder->plan, is_linear ? stride : zero);
    }
    const Expr *varying = NULL;
    const Expr *base = NULL;
    expr_split_terms(offset, UINT32_MAX, &varying, &base);
    if (!expr_is_size(base)) {
        varying = offset;
        base = zero;
    }
    access.base = plan_size(encoder->plan, base);
    *further_offset = varying == zero ? CPU_NONE : add_offset(listing, varying);
    LIST_PUSH(encoder->graph->work, listing->accesses, access);
    return (uint32_t)listing->accesses.count - 1;
}

static uint32_t place_of_index(const Listing *listing, const Expr *index) {
    for (int i = 0; i < listing->axis_count; i++) {
        if (listing->axes[i].index == index->value.integer) {
            return (uint32_t)i;
        }
    }
    graph_fail(index->graph, THIMBLE_ERROR_INTERNAL, "%s is not an axis of its launch",
               expr_to_string(index));
}

static void translate_read(Listing *listing, const Expr *read, int zero, uint32_t *arguments) {
    const Expr *is_valid = read->arguments[0];
    arguments[0] = expr_is(is_valid, 1) ? CPU_NONE : add_value(listing, is_valid);
    arguments[2] = add_access(listing, plan_buffer(listing->encoder->plan, read->tensor),
                              read->tensor->stored_type, read->arguments[1], &arguments[1]);
    listing->accesses.items[arguments[2]].zero = zero;
}

static CpuInstruction translate(Listing *listing, const Expr *value) {
    PlanBuilder *plan = listing->encoder->plan;
    CpuInstruction instruction = {.op = value->op, .type = value->type};
    uint32_t *arguments = instruction.arguments;
    const Expr *inner = NULL;
    const Expr *outer = NULL;
    if (is_conjunction(value)) {
        split_conjunction(value, innermost_bit(listing), &inner, &outer);
    }
    if (inner && outer) {
        return join_parts(listing, OP_AND, outer, inner);
    }
    int zero = 0;
    const Expr *read = value->op == OP_READ ? value : as_byte_read(value, &zero);
    if (expr_is_size(value)) {
        instruction.op = OP_SYMBOL;
        arguments[0] = plan_size(plan, value);
    } else if (value->op == OP_INDEX) {
        arguments[0] = place_of_index(listing, value);
    } else if (read) {
        instruction.op = OP_READ;
        translate_read(listing, read, zero, arguments);
    } else {
        for (int i = 0; i < value->argument_count; i++) {
            arguments[i] = add_value(listing, value->arguments[i]);
        }
    }
    if (operation_is_reduction(value->op) && ++listing->reduction_count > CPU_MAX_REDUCTIONS) {
        graph_fail(value->graph, THIMBLE_ERROR_UNSUPPORTED, "one step has more than %d reductions",
                   CPU_MAX_REDUCTIONS);
    }
    return instruction;
}

static uint32_t add_value(Listing *listing, const Expr *value) {
    Work *work = value->graph->work;
    uint32_t *number = table_find(&listing->numbers, &value->id, sizeof value->id);
    if (!number) {
        number = WORK_NEW(work, uint32_t, 1);
        *number = add_instruction(listing, translate(listing, value));
        table_put(&listing->numbers, &value->id, sizeof value->id, number);
    }
    return *number;
}

// A store rounds a float and keeps an integer's low bits, which is all that a cast to its type
// does.
static const Expr *without_cast(const Expr *value, thimble_type stored_type) {
    if ((value->op == OP_ROUND_TO_FLOAT16 && stored_type == THIMBLE_FLOAT16) ||
        (value->op == OP_ROUND_TO_BFLOAT16 && stored_type == THIMBLE_BFLOAT16)) {
        return value->arguments[0];
    }
    size_t size = type_size(stored_type);
    if (value->type != VALUE_INTEGER || stored_type == THIMBLE_BOOL || size == sizeof(int64_t)) {
        return value;
    }
    const Expr *wrapped = value;
    if (value->op == OP_ADD) {
        wrapped = value->arguments[expr_is_constant(value->arguments[0]) ? 1 : 0];
    }
    if (wrapped->op != OP_MODULO || !expr_is(wrapped->arguments[1], (double)(1LL << 8 * size))) {
        return value;
    }
    return expr_add(wrapped->arguments[0], expr_subtract(value, wrapped));
}

void encode_formula(Encoder *encoder, const Formula *formula, const Axis *axes, int axis_count) {
    Listing listing = {encoder, axes, axis_count, .numbers = {encoder->graph->work}};
    CpuOutput outputs[CPU_MAX_OUTPUTS];
    for (int i = 0; i < formula->result_count; i++) {
        Result result = carry_bytes_in_floats(formula->results[i], axes, axis_count);
        outputs[i] = (CpuOutput){.offset = CPU_NONE, .access = CPU_NONE};
        // The offset comes first, so that the last instruction can write straight to its place.
        if (result.offset) {
            result.value = without_cast(result.value, result.stored_type);
            outputs[i].access = add_access(&listing, result.buffer, result.stored_type,
                                           result.offset, &outputs[i].offset);
            listing.accesses.items[outputs[i].access].zero = result.zero;
        }
        outputs[i].value = add_value(&listing, result.value);
    }
    CpuFormulaCounts counts = {(uint32_t)listing.instructions.count,
                               (uint32_t)listing.accesses.count, (uint32_t)formula->result_count};
    encode_words(encoder, &counts, sizeof counts);
    encode_words(encoder, listing.instructions.items, counts.instructions * sizeof(CpuInstruction));
    encode_words(encoder, listing.accesses.items, counts.accesses * sizeof(CpuAccess));
    encode_words(encoder, outputs, counts.outputs * sizeof(CpuOutput));
}

Encoder encoder_begin(Graph *graph, PlanBuilder *plan, CpuLaunchKind kind) {
    return (Encoder){graph, plan, {.kind = kind}};
}

// A long formula holds many values at once, which would leave it tiny strips.
static size_t welcome_strip_bytes(const CpuFormula *formula) {
    enum {
        SHORT_FORMULA = 16,
        BYTES_PER_INSTRUCTION = 512,
        MOST_BYTES = 48 * 1024
    };
    size_t count = formula->counts.instructions;
    size_t bytes = count > SHORT_FORMULA ? (count - SHORT_FORMULA) * BYTES_PER_INSTRUCTION : 0;
    return bytes < MOST_BYTES ? bytes : MOST_BYTES;
}

// Reads the parts back as the runtime will.
static void measure_parts(Encoder *encoder) {
    CpuLaunch *launch = &encoder->launch;
    CpuWords words = {encoder->words.items, (size_t)encoder->words.count};
    for (; words.remaining > 0; launch->part_count++) {
        size_t bytes = 0;
        if (launch->kind == CPU_LAUNCH_MAP) {
            CpuMap map;
            cpu_read_map(&words, &map);
            bytes = cpu_map_scratch(&map) + welcome_strip_bytes(&map.formula);
        } else if (launch->kind == CPU_LAUNCH_ALGORITHM) {
            cpu_read_algorithm(&words, &(CpuAlgorithm){0});
        } else if (launch->kind == CPU_LAUNCH_ATTENTION) {
            CpuAttention attention;
            cpu_read_attention(&words, &attention);
            bytes = cpu_attention_scratch(&attention).total;
        } else if (launch->kind == CPU_LAUNCH_CHAIN) {
            CpuChain chain;
            cpu_read_chain(&words, &chain);
            bytes = cpu_chain_scratch(&chain);
        } else if (launch->kind == CPU_LAUNCH_PROJECTION) {
            CpuProjection projection;
            cpu_read_projection(&words, &projection);
            bytes = cpu_projection_scratch(&projection) + encoder->spare_scratch;
        } else {
            CpuProduct product;
            cpu_read_product_part(launch->kind, &words, &product);
            bytes = cpu_product_scratch(&product).total + encoder->spare_scratch;
        }
        if (bytes > launch->scratch_bytes) {
            launch->scratch_bytes = (uint32_t)bytes;
        }
    }
}

void encoder_finish(Encoder *encoder, const char *kernel) {
    Graph *graph = encoder->graph;
    CpuLaunch *launch = &encoder->launch;
    launch->scratch_bytes = (uint32_t)encoder->welcome_scratch;
    measure_parts(encoder);
    uint32_t scratch =
        plan_scratch(encoder->plan, expr_integer(graph, launch->scratch_bytes), true);
    launch->scratch = encode_operand(encoder, scratch);

    WordList words = {0};
    append_words(graph->work, &words, launch, sizeof *launch);
    append_words(graph->work, &words, encoder->words.items,
                 (size_t)encoder->words.count * sizeof(uint32_t));
    plan_launch(encoder->plan, kernel, encoder->operands, words);
}
