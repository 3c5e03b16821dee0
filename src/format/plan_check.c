#include "format/plan_check.h"

#include "base/element.h"
#include "format/cuda_launch.h"
#include "format/plugin_step.h"

#include <inttypes.h>

typedef struct PlanChecker {
    const Plan *plan;
    const EngineHeader *header;
    uint64_t *repeat_masks;
    thimble_error *error;
} PlanChecker;

// The bodies that hold a step, outermost first, as the indices of their repeats.
typedef struct Nesting {
    int depth;
    uint32_t repeats[MAX_REPEAT_DEPTH];
} Nesting;

enum {
    CUDA_MAX_THREADS = 1024,
    MAX_ARCHITECTURE = 9999
};

#define REQUIRE(checker, condition, ...)                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return FAIL((checker)->error, THIMBLE_ERROR_ENGINE, __VA_ARGS__);                      \
        }                                                                                          \
    } while (0)

static bool is_integer(const PlanChecker *checker, SizeId id) {
    return id < checker->plan->size_count && checker->plan->sizes[id].type == VALUE_INTEGER;
}

// An integer that the input shapes alone decide.
static bool is_steady(const PlanChecker *checker, SizeId id) {
    return is_integer(checker, id) && checker->repeat_masks[id] == 0;
}

// One that memory can be made for, before the run or during it.
static bool is_room(const PlanChecker *checker, SizeId id) {
    return checker->plan->unbounded_count > 0 ? is_integer(checker, id) : is_steady(checker, id);
}

static bool lies_within(uint64_t offset, uint64_t size, uint64_t limit) {
    return size == 0 || (offset <= limit && size <= limit - offset);
}

// ---- Sizes, ports and profiles ----

static bool has_fitting_types(const PlanSize *sizes, const PlanSize *size, int arity) {
    ValueType last = sizes[size->arguments[arity - 1]].type;
    if (!operation_accepts(size->op, last)) {
        return false;
    }
    if (size->op == OP_CONVERT) {
        return true;
    }
    for (int i = 0; i < arity; i++) {
        bool is_condition = size->op == OP_SELECT && i == 0;
        if (sizes[size->arguments[i]].type != (is_condition ? VALUE_INTEGER : last)) {
            return false;
        }
    }
    bool compares = size->op == OP_LESS || size->op == OP_LESS_EQUAL || size->op == OP_EQUAL;
    return size->type == (compares ? VALUE_INTEGER : last);
}

static thimble_status check_size(PlanChecker *checker, SizeId id) {
    const Plan *plan = checker->plan;
    const PlanSize *size = &plan->sizes[id];
    checker->repeat_masks[id] = 0;
    if (size->op == OP_CONSTANT) {
        return THIMBLE_OK;
    }
    if (size->op == OP_SYMBOL) {
        uint64_t symbol = (uint64_t)size->value.integer;
        REQUIRE(checker, size->type == VALUE_INTEGER && symbol < plan->symbol_count,
                "size %" PRIu32 " names no symbol", id);
        if (plan->symbols[symbol].is_repeat_index) {
            checker->repeat_masks[id] = repeat_bit((uint32_t)symbol);
        }
        return THIMBLE_OK;
    }
    if (size->op == OP_LOAD) {
        uint64_t input = (uint64_t)size->value.integer / MOST_SIZE_ELEMENTS;
        REQUIRE(checker, input < plan->input_count, "size %" PRIu32 " reads no input", id);
        checker->repeat_masks[id] = UINT64_MAX;
        return THIMBLE_OK;
    }
    int arity = operation_arity(size->op);
    REQUIRE(checker, arity > 0, "size %" PRIu32 " cannot be computed from shapes", id);
    for (int i = 0; i < arity; i++) {
        REQUIRE(checker, size->arguments[i] < id, "size %" PRIu32 " uses a later size", id);
        checker->repeat_masks[id] |= checker->repeat_masks[size->arguments[i]];
    }
    REQUIRE(checker, has_fitting_types(plan->sizes, size, arity), "size %" PRIu32 " mixes types",
            id);
    return THIMBLE_OK;
}

static thimble_status check_arithmetic(PlanChecker *checker) {
    const Plan *plan = checker->plan;
    for (uint32_t i = 0; i < plan->symbol_count; i++) {
        const PlanSymbol *symbol = &plan->symbols[i];
        bool is_axis = symbol->input < plan->input_count &&
                       (symbol->is_mismatch || symbol->axis < plan->inputs[symbol->input].rank);
        REQUIRE(checker, symbol->is_repeat_index || is_axis,
                "symbol %" PRIu32 " is no axis of an input", i);
        REQUIRE(checker,
                (!symbol->is_unbounded || symbol->is_repeat_index) &&
                    !(symbol->is_mismatch && symbol->is_repeat_index) &&
                    (symbol->forecast == 0 || is_integer(checker, symbol->forecast - 1)),
                "symbol %" PRIu32 " is of no known kind", i);
    }
    for (SizeId id = 0; id < plan->size_count; id++) {
        TRY(check_size(checker, id));
    }
    for (uint32_t i = 0; i < plan->constraint_count; i++) {
        const PlanConstraint *constraint = &plan->constraints[i];
        bool (*is_known)(const PlanChecker *, SizeId) =
            constraint->checked_at ? is_integer : is_steady;
        REQUIRE(checker,
                is_known(checker, constraint->left) && is_known(checker, constraint->right) &&
                    constraint->checked_at <= plan->symbol_count,
                "constraint %" PRIu32 " does not compare two sizes", i);
    }
    return THIMBLE_OK;
}

static thimble_status check_port(const PlanChecker *checker, const PlanPort *port, bool is_input) {
    REQUIRE(checker, type_size(port->type) > 0 && port->rank <= THIMBLE_MAX_RANK,
            "\"%s\" has an unknown type or rank", port->name);
    REQUIRE(checker,
            !port->varying_rank || (!is_input && is_integer(checker, port->varying_rank - 1)),
            "the rank of \"%s\" is no size", port->name);
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        bool is_bounded = !is_input && is_integer(checker, port->dims[axis]) &&
                          is_room(checker, port->bounds[axis]);
        REQUIRE(checker, is_steady(checker, port->dims[axis]) || is_bounded,
                "axis %" PRIu32 " of \"%s\" has no size", axis, port->name);
        const PlanSize *dim = &checker->plan->sizes[port->dims[axis]];
        bool is_valid =
            dim->op == OP_CONSTANT ? dim->value.integer >= 0 : dim->op == OP_SYMBOL || !is_input;
        REQUIRE(checker, is_valid, "axis %" PRIu32 " of \"%s\" has an invalid size", axis,
                port->name);
    }
    return THIMBLE_OK;
}

static thimble_status check_range(const PlanChecker *checker, const PlanPort *input,
                                  const thimble_shape_range *range) {
    REQUIRE(checker, range->min.rank == (int)input->rank, "a profile gives \"%s\" the wrong rank",
            input->name);
    for (uint32_t axis = 0; axis < input->rank; axis++) {
        const PlanSize *dim = &checker->plan->sizes[input->dims[axis]];
        int64_t min = range->min.dims[axis];
        int64_t max = range->max.dims[axis];
        bool is_valid = dim->op == OP_CONSTANT ? min == dim->value.integer && max == min
                                               : min >= 0 && (max >= min || max == THIMBLE_UNKNOWN);
        REQUIRE(checker, is_valid,
                "a profile gives axis %" PRIu32 " of \"%s\" the range %" PRId64 " to %" PRId64,
                axis, input->name, min, max);
    }
    return THIMBLE_OK;
}

static thimble_status check_interface(const PlanChecker *checker) {
    const Plan *plan = checker->plan;
    REQUIRE(checker, plan->optional_count <= plan->input_count, "it has too many optional inputs");
    for (uint32_t i = 0; i < plan->input_count; i++) {
        TRY(check_port(checker, &plan->inputs[i], true));
        for (size_t profile = 0; profile < plan->profile_count; profile++) {
            const thimble_shape_range *range = &plan->ranges[profile * plan->input_count + i];
            TRY(check_range(checker, &plan->inputs[i], range));
        }
    }
    for (uint32_t i = 0; i < plan->output_count; i++) {
        TRY(check_port(checker, &plan->outputs[i], false));
    }
    return THIMBLE_OK;
}

// ---- States ----

static bool fits_in_states(const Plan *plan, const PlanState *state) {
    uint64_t bytes = type_size(state->stored_type);
    uint64_t extent = bytes; // as if no axis were empty, so that no partial product overflows
    bool fits = bytes > 0 && type_size(state->type) > 0;
    for (int axis = 0; fits && axis < state->shape.rank; axis++) {
        uint64_t size = (uint64_t)state->shape.dims[axis];
        fits = !__builtin_mul_overflow(extent, size ? size : 1, &extent) &&
               extent <= (uint64_t)MAX_STATE_BYTES;
        bytes *= size;
    }
    bool are_apart = state_is_appended(state) || state->offset + bytes <= state->next_offset;
    return fits && are_apart && (state->offset | state->next_offset) % ARENA_ALIGNMENT == 0 &&
           state->offset <= state->next_offset && state->next_offset <= plan->state_bytes &&
           bytes <= plan->state_bytes - state->next_offset;
}

static thimble_status check_states(const PlanChecker *checker) {
    const Plan *plan = checker->plan;
    REQUIRE(checker,
            plan->state_bytes <= (plan->state_count ? (uint64_t)MAX_STATE_BYTES : 0) &&
                plan->state_bytes >= plan->state_count * sizeof(int64_t),
            "the size of the states is out of range");
    for (uint32_t i = 0; i < plan->state_count; i++) {
        const PlanState *state = &plan->states[i];
        REQUIRE(checker, fits_in_states(plan, state), "state \"%s\" is out of place", state->name);
        bool has_length = state->length_symbol < plan->symbol_count &&
                          plan->symbols[state->length_symbol].is_repeat_index &&
                          is_integer(checker, state->next_length);
        REQUIRE(checker, state->axis == NO_STATE_AXIS || has_length, "state \"%s\" has no length",
                state->name);
    }
    return THIMBLE_OK;
}

// ---- Programs ----

static bool is_in_place(const PlanChecker *checker, const PlanProgram *program,
                        const PlanBuffer *buffer) {
    const PlanSize *bytes = &checker->plan->sizes[buffer->bytes];
    switch (buffer->kind) {
    case BUFFER_INPUT:
        return buffer->position < checker->plan->input_count;
    case BUFFER_OUTPUT:
        return buffer->position < checker->plan->output_count;
    case BUFFER_WEIGHT:
        return bytes->op == OP_CONSTANT && buffer->position % WEIGHT_ALIGNMENT == 0 &&
               lies_within(buffer->position, (uint64_t)bytes->value.integer,
                           checker->header->sections[SECTION_WEIGHTS].size);
    case BUFFER_ARENA:
        return buffer->first_step <= buffer->last_step && buffer->last_step < program->step_count;
    case BUFFER_STATE:
        return bytes->op == OP_CONSTANT && buffer->position % sizeof(int64_t) == 0 &&
               lies_within(buffer->position, (uint64_t)bytes->value.integer,
                           checker->plan->state_bytes);
    case BUFFER_CHECK:
        return buffer->position < checker->plan->check_count && bytes->op == OP_CONSTANT &&
               bytes->value.integer == sizeof(int64_t);
    default:
        return false;
    }
}

static thimble_status check_buffers(const PlanChecker *checker, const PlanProgram *program) {
    uint32_t arena_count = 0;
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        const PlanBuffer *buffer = &program->buffers[i];
        bool may_grow = buffer->kind == BUFFER_ARENA || buffer->kind == BUFFER_OUTPUT;
        REQUIRE(checker, (may_grow ? is_room : is_steady)(checker, buffer->bytes),
                "buffer %" PRIu32 " has no size", i);
        REQUIRE(checker, is_in_place(checker, program, buffer),
                "the position or lifetime of buffer %" PRIu32 " is out of range", i);
        arena_count += buffer->kind == BUFFER_ARENA;
    }
    REQUIRE(checker, program->placement_count == 0 || program->placement_count == arena_count,
            "the placement order has %" PRIu32 " of %" PRIu32 " arena buffers",
            program->placement_count, arena_count);
    for (uint32_t i = 0; i < program->placement_count; i++) {
        uint32_t buffer = program->placement_order[i];
        REQUIRE(checker,
                buffer < program->buffer_count && program->buffers[buffer].kind == BUFFER_ARENA,
                "the placement order lists a buffer that is not in the arena");
    }
    return THIMBLE_OK;
}

// A buffer that crosses the edge of a body must span all of it, or a later round overwrites it.
static bool is_live_at(const PlanProgram *program, const PlanBuffer *buffer, uint32_t step,
                       const Nesting *nesting) {
    for (int level = 0; level < nesting->depth; level++) {
        uint32_t first = nesting->repeats[level] + 1;
        uint32_t last = nesting->repeats[level] + program->steps[first - 1].body_steps;
        bool is_inside = buffer->first_step >= first && buffer->last_step <= last;
        bool spans = buffer->first_step <= first && buffer->last_step >= last;
        if (!is_inside && !spans) {
            return false;
        }
    }
    return buffer->first_step <= step && step <= buffer->last_step;
}

static thimble_status check_cuda_launch(const PlanChecker *checker, const PlanTarget *target,
                                        const PlanStep *step) {
    const uint32_t *words = step->words;
    REQUIRE(checker, step->word_count >= CUDA_FIXED_WORDS, "step \"%s\" is too short", step->name);
    uint64_t parameters = (uint64_t)step->operand_count + step->word_count - CUDA_FIXED_WORDS;
    REQUIRE(checker, parameters <= CUDA_MAX_PARAMETERS, "step \"%s\" has too many parameters",
            step->name);
    REQUIRE(checker, words[CUDA_WORD_KERNEL] < target->kernel_count, "step \"%s\" has no kernel",
            step->name);
    REQUIRE(checker,
            is_integer(checker, words[CUDA_WORD_BLOCKS]) && cuda_block_threads(words) > 0 &&
                cuda_block_threads(words) <= CUDA_MAX_THREADS &&
                words[CUDA_WORD_SHARED_BYTES] <= INT32_MAX,
            "step \"%s\" has an invalid grid or block", step->name);
    uint32_t map_words = cuda_map_count(words) * CUDA_MAP_WORDS;
    REQUIRE(checker,
            cuda_map_count(words) <= CUDA_MAX_MAPS &&
                map_words <= step->word_count - CUDA_FIXED_WORDS,
            "step \"%s\" has an invalid tensor map", step->name);
    for (uint32_t i = CUDA_FIXED_WORDS; i < step->word_count; i++) {
        REQUIRE(checker,
                i + map_words < step->word_count ? words[i] < checker->plan->size_count
                                                 : is_integer(checker, words[i]),
                "step \"%s\" passes an unknown size", step->name);
    }
    return THIMBLE_OK;
}

// Whether the listed rows fit their buffer depends on the shapes, and is left to the runtime.
static thimble_status check_fetch(const PlanChecker *checker, const PlanProgram *program,
                                  const PlanStep *step) {
    bool has_rows = step->kind == STEP_FETCH_ROWS;
    REQUIRE(checker,
            step->operand_count == (has_rows ? 2 : 1) &&
                (!has_rows || step->operands[0] != step->operands[1]),
            "fetch \"%s\" has the wrong operands", step->name);
    for (uint32_t i = 0; i < step->operand_count; i++) {
        REQUIRE(checker, is_steady(checker, program->buffers[step->operands[i]].bytes),
                "fetch \"%s\" has no size", step->name);
    }
    const PlanBuffer *filled = &program->buffers[step->operands[0]];
    REQUIRE(checker, filled->kind == BUFFER_ARENA && !filled->per_thread,
            "fetch \"%s\" does not fill an arena buffer", step->name);

    const PlanSize *size = &checker->plan->sizes[filled->bytes];
    uint64_t bytes = (uint64_t)size->value.integer;
    bool has_extent = size->op == OP_CONSTANT;
    if (has_rows) {
        has_extent = !__builtin_mul_overflow(step->row_bytes, step->row_count, &bytes) && bytes > 0;
    }
    REQUIRE(checker,
            has_extent && lies_within(step->stream_offset, bytes,
                                      checker->header->sections[SECTION_STREAM].size),
            "fetch \"%s\" reads outside the streamed weights", step->name);
    return THIMBLE_OK;
}

static thimble_status check_read_size(const PlanChecker *checker, const PlanProgram *program,
                                      const PlanStep *step) {
    const Plan *plan = checker->plan;
    const PlanSize *bytes =
        step->operand_count == 1 ? &plan->sizes[program->buffers[step->operands[0]].bytes] : NULL;
    REQUIRE(checker,
            bytes && bytes->op == OP_CONSTANT && bytes->value.integer == sizeof(int64_t) &&
                is_integer(checker, step->count) && step->index_symbol < plan->symbol_count &&
                plan->symbols[step->index_symbol].is_repeat_index,
            "step \"%s\" does not read a size", step->name);
    return THIMBLE_OK;
}

static thimble_status check_operands(const PlanChecker *checker, const PlanProgram *program,
                                     uint32_t index, const Nesting *nesting) {
    const PlanStep *step = &program->steps[index];
    for (uint32_t i = 0; i < step->operand_count; i++) {
        REQUIRE(checker, step->operands[i] < program->buffer_count,
                "step \"%s\" uses an unknown buffer", step->name);
        const PlanBuffer *buffer = &program->buffers[step->operands[i]];
        REQUIRE(checker,
                buffer->kind != BUFFER_ARENA || is_live_at(program, buffer, index, nesting),
                "step \"%s\" uses buffer %" PRIu32 " outside its lifetime", step->name,
                step->operands[i]);
    }
    return THIMBLE_OK;
}

// The step after the innermost body, or after the program.
static uint32_t end_of_body(const PlanProgram *program, const Nesting *nesting) {
    if (nesting->depth == 0) {
        return program->step_count;
    }
    uint32_t repeat = nesting->repeats[nesting->depth - 1];
    return repeat + 1 + program->steps[repeat].body_steps;
}

static thimble_status enter_repeat(const PlanChecker *checker, const PlanProgram *program,
                                   uint32_t index, Nesting *nesting) {
    const Plan *plan = checker->plan;
    const PlanStep *step = &program->steps[index];
    REQUIRE(checker,
            is_integer(checker, step->count) && step->index_symbol < plan->symbol_count &&
                plan->symbols[step->index_symbol].is_repeat_index,
            "repeat \"%s\" has no count or no index", step->name);
    REQUIRE(checker, step->body_steps < end_of_body(program, nesting) - index,
            "the body of repeat \"%s\" is too long", step->name);
    REQUIRE(checker, nesting->depth < MAX_REPEAT_DEPTH, "repeats are nested more than %d deep",
            MAX_REPEAT_DEPTH);
    for (int level = 0; level < nesting->depth; level++) {
        REQUIRE(checker, program->steps[nesting->repeats[level]].index_symbol != step->index_symbol,
                "repeat \"%s\" shares its index with an outer one", step->name);
    }
    nesting->repeats[nesting->depth++] = index;
    return THIMBLE_OK;
}

static thimble_status check_steps(const PlanChecker *checker, const PlanTarget *target,
                                  const PlanProgram *program) {
    Nesting nesting = {0};
    for (uint32_t i = 0; i < program->step_count; i++) {
        while (nesting.depth > 0 && end_of_body(program, &nesting) == i) {
            nesting.depth--;
        }
        if (program->steps[i].kind == STEP_REPEAT) {
            TRY(enter_repeat(checker, program, i, &nesting));
            continue;
        }
        TRY(check_operands(checker, program, i, &nesting));
        if (step_is_fetch(&program->steps[i])) {
            TRY(check_fetch(checker, program, &program->steps[i]));
        } else if (program->steps[i].kind == STEP_PLUGIN) {
            REQUIRE(checker, plugin_step_is_valid(checker->plan, program, &program->steps[i]),
                    "step \"%s\" is no valid call of a plugin", program->steps[i].name);
        } else if (program->steps[i].kind == STEP_READ_SIZE) {
            TRY(check_read_size(checker, program, &program->steps[i]));
        } else if (checker->plan->device == THIMBLE_DEVICE_CUDA) {
            TRY(check_cuda_launch(checker, target, &program->steps[i]));
        }
    }
    return THIMBLE_OK;
}

static bool is_image(const PlanChecker *checker, PlanImage image) {
    return image.offset % IMAGE_ALIGNMENT == 0 &&
           lies_within(image.offset, image.size, checker->header->sections[SECTION_CODE].size);
}

static thimble_status check_target(const PlanChecker *checker, const PlanTarget *target) {
    REQUIRE(checker, target->architecture <= MAX_ARCHITECTURE, "sm_%" PRIu32 " is no architecture",
            target->architecture);
    for (uint32_t i = 0; i < target->kernel_count; i++) {
        const PlanKernel *kernel = &target->kernels[i];
        REQUIRE(checker,
                is_image(checker, kernel->cubin) && is_image(checker, kernel->ptx) &&
                    (kernel->cubin.size > 0 || kernel->ptx.size > 0),
                "the code of kernel %" PRIu32 " is not in the code section", i);
    }
    return THIMBLE_OK;
}

// NOLINTNEXTLINE(readability-non-const-parameter): written through the checker.
thimble_status plan_check(const Plan *plan, const EngineHeader *header, uint64_t *repeat_masks,
                          thimble_error *error) {
    PlanChecker checker = {plan, header, repeat_masks, error};
    REQUIRE(&checker, plan->device == THIMBLE_DEVICE_CPU || plan->device == THIMBLE_DEVICE_CUDA,
            "the plan's device is unknown");
    REQUIRE(&checker,
            plan->precision >= THIMBLE_PRECISION_FP32 && plan->precision <= THIMBLE_PRECISION_BF16,
            "the plan's precision is unknown");
    REQUIRE(&checker, plan->profile_count > 0 && plan->target_count > 0,
            "the plan has no profile or no target");
    REQUIRE(&checker, plan->budget <= INT64_MAX && plan->process_budget <= INT64_MAX,
            "the plan's budget is out of range");
    TRY(check_arithmetic(&checker));
    TRY(check_interface(&checker));
    TRY(check_states(&checker));
    for (size_t target = 0; target < plan->target_count; target++) {
        TRY(check_target(&checker, &plan->targets[target]));
        for (size_t profile = 0; profile < plan->profile_count; profile++) {
            const PlanProgram *program = &plan->programs[target * plan->profile_count + profile];
            TRY(check_buffers(&checker, program));
            TRY(check_steps(&checker, &plan->targets[target], program));
        }
    }
    return THIMBLE_OK;
}
