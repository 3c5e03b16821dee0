#include "format/plan_encoding.h"

#include <string.h>

// Failure is sticky: after it every read gives 0, so every list is empty.
typedef struct Decoder {
    const uint8_t *bytes;
    size_t remaining;
    uint32_t version;
    bool has_failed;
    Carver *carver;
} Decoder;

static void give_up(Decoder *decoder) {
    decoder->has_failed = true;
    decoder->remaining = 0;
}

static const uint8_t *take(Decoder *decoder, size_t size) {
    if (size > decoder->remaining) {
        give_up(decoder);
        return NULL;
    }
    const uint8_t *bytes = decoder->bytes;
    decoder->bytes += size;
    decoder->remaining -= size;
    return bytes;
}

static uint32_t get_u32(Decoder *decoder) {
    const uint8_t *bytes = take(decoder, sizeof(uint32_t));
    return bytes ? load_u32(bytes) : 0;
}

static uint64_t get_u64(Decoder *decoder) {
    const uint8_t *bytes = take(decoder, sizeof(uint64_t));
    return bytes ? load_u64(bytes) : 0;
}

static uint32_t get_below(Decoder *decoder, uint32_t limit) {
    uint32_t value = get_u32(decoder);
    if (value >= limit) {
        give_up(decoder);
        return 0;
    }
    return value;
}

static bool get_flag(Decoder *decoder) {
    return get_below(decoder, 2) == 1;
}

// No item is smaller than a word, which bounds the memory that a false count can ask for.
static uint32_t bounded_count(Decoder *decoder, uint64_t count) {
    if (count > UINT32_MAX || count > decoder->remaining / sizeof(uint32_t)) {
        give_up(decoder);
        return 0;
    }
    return (uint32_t)count;
}

static uint32_t get_count(Decoder *decoder) {
    return bounded_count(decoder, get_u32(decoder));
}

static const char *get_string(Decoder *decoder) {
    size_t length = get_u32(decoder);
    const uint8_t *bytes = take(decoder, length);
    if (!bytes || length == 0) {
        return "";
    }
    char *text = CARVE(decoder->carver, char, length + 1);
    if (text) {
        memcpy(text, bytes, length);
        text[length] = '\0';
    }
    return text;
}

// Sets `list` to `count` items of `type`, each read by `get`. While counting they are dropped.
#define GET_LIST(decoder, type, list, count, get)                                                  \
    do {                                                                                           \
        uint32_t item_count = (count);                                                             \
        void *items = CARVE((decoder)->carver, type, item_count);                                  \
        for (uint32_t i = 0; i < item_count && !(decoder)->has_failed; i++) {                      \
            type item = (get)(decoder);                                                            \
            if (items) {                                                                           \
                ((type *)items)[i] = item;                                                         \
            }                                                                                      \
        }                                                                                          \
        (list) = items;                                                                            \
    } while (0)

static const uint32_t *get_words(Decoder *decoder, uint32_t *count) {
    const uint32_t *words = NULL;
    *count = get_count(decoder);
    GET_LIST(decoder, uint32_t, words, *count, get_u32);
    return words;
}

static PlanSize get_size(Decoder *decoder) {
    PlanSize size = {0};
    size.op = (Operation)get_below(decoder, OPERATION_COUNT);
    size.type = (ValueType)get_below(decoder, VALUE_TYPE_COUNT);
    int arity = operation_arity(size.op);
    if (arity == 0) {
        size.value.integer = (int64_t)get_u64(decoder);
    }
    for (int i = 0; i < arity; i++) {
        size.arguments[i] = get_u32(decoder);
    }
    return size;
}

static PlanSymbol get_symbol(Decoder *decoder) {
    PlanSymbol symbol = {0};
    symbol.is_repeat_index = get_flag(decoder);
    symbol.input = get_u32(decoder);
    symbol.axis = get_u32(decoder);
    if (decoder->version >= 2) {
        symbol.is_unbounded = get_flag(decoder);
        symbol.is_mismatch = get_flag(decoder);
        symbol.forecast = get_u32(decoder);
    }
    return symbol;
}

static PlanConstraint get_constraint(Decoder *decoder) {
    PlanConstraint constraint = {0};
    constraint.left = get_u32(decoder);
    constraint.right = get_u32(decoder);
    constraint.kind = (ConstraintKind)get_below(decoder, CONSTRAINT_KIND_COUNT);
    constraint.checked_at = get_u32(decoder);
    constraint.node = get_string(decoder);
    constraint.subject = get_string(decoder);
    return constraint;
}

static PlanCheck get_check(Decoder *decoder) {
    PlanCheck check = {0};
    check.kind = (CheckKind)get_below(decoder, CHECK_KIND_COUNT);
    check.node = get_string(decoder);
    check.subject = get_string(decoder);
    return check;
}

static PlanPort get_port(Decoder *decoder) {
    PlanPort port = {0};
    port.name = get_string(decoder);
    port.type = (thimble_type)get_u32(decoder);
    port.rank = get_below(decoder, THIMBLE_MAX_RANK + 1);
    for (uint32_t axis = 0; axis < port.rank; axis++) {
        port.dims[axis] = get_u32(decoder);
        port.bounds[axis] = get_u32(decoder);
        port.dim_names[axis] = get_string(decoder);
    }
    port.may_be_absent = decoder->version >= 2 && get_flag(decoder);
    port.varying_rank = decoder->version >= 2 ? get_u32(decoder) : 0;
    return port;
}

static thimble_shape_range get_range(Decoder *decoder) {
    int rank = (int)get_below(decoder, THIMBLE_MAX_RANK + 1);
    thimble_shape_range range = {.min.rank = rank, .opt.rank = rank, .max.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        range.min.dims[axis] = (int64_t)get_u64(decoder);
        range.opt.dims[axis] = (int64_t)get_u64(decoder);
        range.max.dims[axis] = (int64_t)get_u64(decoder);
    }
    return range;
}

static PlanState get_state(Decoder *decoder) {
    PlanState state = {0};
    state.name = get_string(decoder);
    state.type = (thimble_type)get_u32(decoder);
    state.stored_type = (thimble_type)get_u32(decoder);
    state.shape.rank = (int)get_below(decoder, THIMBLE_MAX_RANK + 1);
    for (int axis = 0; axis < state.shape.rank; axis++) {
        state.shape.dims[axis] = (int64_t)get_u64(decoder);
    }
    state.axis = (int)get_below(decoder, (uint32_t)state.shape.rank + 1) - 1;
    state.length_symbol = get_u32(decoder);
    state.next_length = get_u32(decoder);
    state.offset = get_u64(decoder);
    state.next_offset = get_u64(decoder);
    return state;
}

static PlanKernel get_kernel(Decoder *decoder) {
    PlanKernel kernel = {0};
    kernel.entry = get_string(decoder);
    kernel.cubin.offset = get_u64(decoder);
    kernel.cubin.size = get_u64(decoder);
    kernel.ptx.offset = get_u64(decoder);
    kernel.ptx.size = get_u64(decoder);
    return kernel;
}

static PlanTarget get_target(Decoder *decoder) {
    PlanTarget target = {0};
    target.architecture = get_u32(decoder);
    target.compiler_version = get_u32(decoder);
    target.kernel_count = get_count(decoder);
    GET_LIST(decoder, PlanKernel, target.kernels, target.kernel_count, get_kernel);
    return target;
}

static PlanStep get_step(Decoder *decoder) {
    PlanStep step = {.kernel = ""};
    step.kind = (StepKind)get_below(decoder, STEP_KIND_COUNT);
    step.name = get_string(decoder);
    if (step.kind == STEP_REPEAT) {
        step.count = get_u32(decoder);
        step.index_symbol = get_u32(decoder);
        step.body_steps = get_u32(decoder);
        return step;
    }
    step.kernel = get_string(decoder);
    step.node_count = get_count(decoder);
    GET_LIST(decoder, const char *, step.nodes, step.node_count, get_string);
    step.operands = get_words(decoder, &step.operand_count);
    if (step.kind == STEP_LAUNCH || step.kind == STEP_PLUGIN) {
        step.words = get_words(decoder, &step.word_count);
        step.operations = get_u64(decoder) & INT64_MAX;
        step.least_bytes = get_u64(decoder) & INT64_MAX;
        return step;
    }
    if (step.kind == STEP_READ_SIZE) {
        step.count = get_u32(decoder);
        step.index_symbol = get_u32(decoder);
        return step;
    }
    step.stream_offset = get_u64(decoder);
    if (step.kind == STEP_FETCH_ROWS) {
        step.row_bytes = get_u64(decoder);
        step.row_count = get_u64(decoder);
    }
    return step;
}

static PlanBuffer get_buffer(Decoder *decoder) {
    PlanBuffer buffer = {0};
    buffer.kind = (BufferKind)get_below(decoder, BUFFER_KIND_COUNT);
    buffer.bytes = get_u32(decoder);
    if (buffer.kind == BUFFER_ARENA) {
        buffer.per_thread = get_flag(decoder);
        buffer.first_step = get_u32(decoder);
        buffer.last_step = get_u32(decoder);
    } else {
        buffer.position = get_u64(decoder);
    }
    return buffer;
}

static PlanProgram get_program(Decoder *decoder) {
    PlanProgram program = {0};
    program.step_count = get_count(decoder);
    GET_LIST(decoder, PlanStep, program.steps, program.step_count, get_step);
    program.buffer_count = get_count(decoder);
    GET_LIST(decoder, PlanBuffer, program.buffers, program.buffer_count, get_buffer);
    program.placement_order = get_words(decoder, &program.placement_count);
    return program;
}

static void get_arithmetic(Decoder *decoder, Plan *plan) {
    plan->size_count = get_count(decoder);
    GET_LIST(decoder, PlanSize, plan->sizes, plan->size_count, get_size);
    plan->symbol_count = get_count(decoder);
    GET_LIST(decoder, PlanSymbol, plan->symbols, plan->symbol_count, get_symbol);
    plan->constraint_count = get_count(decoder);
    GET_LIST(decoder, PlanConstraint, plan->constraints, plan->constraint_count, get_constraint);
    plan->check_count = decoder->version >= 2 ? get_count(decoder) : 0;
    GET_LIST(decoder, PlanCheck, plan->checks, plan->check_count, get_check);
}

static void get_interface(Decoder *decoder, Plan *plan) {
    plan->input_count = get_count(decoder);
    GET_LIST(decoder, PlanPort, plan->inputs, plan->input_count, get_port);
    plan->optional_count = decoder->version >= 2 ? get_u32(decoder) : 0;
    plan->output_count = get_count(decoder);
    GET_LIST(decoder, PlanPort, plan->outputs, plan->output_count, get_port);
    plan->profile_count = get_count(decoder);
    uint32_t ranges = bounded_count(decoder, (uint64_t)plan->profile_count * plan->input_count);
    GET_LIST(decoder, thimble_shape_range, plan->ranges, ranges, get_range);
    if (decoder->version >= 2) {
        plan->state_count = get_count(decoder);
        GET_LIST(decoder, PlanState, plan->states, plan->state_count, get_state);
        plan->state_bytes = get_u64(decoder);
    }
    if (decoder->version >= 2 && get_flag(decoder)) {
        GET_LIST(decoder, thimble_shape_range, plan->value_ranges, ranges, get_range);
    }
    plan->unbounded_count = decoder->version >= 2 ? get_count(decoder) : 0;
    GET_LIST(decoder, const char *, plan->unbounded_sizes, plan->unbounded_count, get_string);
}

static void get_programs(Decoder *decoder, Plan *plan) {
    plan->target_count = get_count(decoder);
    GET_LIST(decoder, PlanTarget, plan->targets, plan->target_count, get_target);
    uint32_t programs = bounded_count(decoder, (uint64_t)plan->target_count * plan->profile_count);
    GET_LIST(decoder, PlanProgram, plan->programs, programs, get_program);
}

bool plan_decode(const uint8_t *bytes, size_t size, uint32_t version, Carver *carver, Plan *plan) {
    Decoder decoder = {.bytes = bytes, .remaining = size, .version = version, .carver = carver};
    *plan = (Plan){0};
    plan->device = (thimble_device)get_u32(&decoder);
    uint32_t precision = get_u32(&decoder);
    plan->precision =
        (thimble_precision)(precision & ~(uint32_t)(PLAN_INT8_WEIGHTS | PLAN_INT4_WEIGHTS));
    plan->has_int8_weights = precision & PLAN_INT8_WEIGHTS;
    plan->has_int4_weights = precision & PLAN_INT4_WEIGHTS;
    plan->budget = get_u64(&decoder);
    plan->process_budget = get_u64(&decoder);
    get_arithmetic(&decoder, plan);
    get_interface(&decoder, plan);
    get_programs(&decoder, plan);

    // The second pass can outgrow the first if the file is being overwritten.
    bool fits = !carver->block || carver->used <= carver->capacity;
    return !decoder.has_failed && decoder.remaining == 0 && fits;
}
