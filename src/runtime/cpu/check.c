// Checking a launch's words when an engine loads, so that running them needs no checks.
#include "base/element.h"
#include "format/cpu_launch.h"
#include "runtime/cpu/algorithms/algorithms.h"
#include "runtime/cpu/cpu.h"

#include <string.h>

typedef struct Checker {
    const Plan *plan;
    const PlanProgram *program;
    const PlanStep *step;
    const char *fault; // the first one
} Checker;

// What a formula is for, and so what it may contain.
typedef struct Role {
    uint32_t axis_count;
    uint32_t most_outputs;
    bool stores;
    bool may_reduce;
    bool has_accumulator;
    bool gives_integers; // and not floats, if it does not store
} Role;

static bool require(Checker *checker, bool condition, const char *fault) {
    if (!condition && !checker->fault) {
        checker->fault = fault;
    }
    return condition;
}

static bool check_size(Checker *checker, SizeId size, ValueType type) {
    const Plan *plan = checker->plan;
    return require(checker, size < plan->size_count && plan->sizes[size].type == type,
                   "a size is missing or has the wrong type");
}

static void check_range(Checker *checker, const CpuRange *range) {
    check_size(checker, range->begin, VALUE_INTEGER);
    check_size(checker, range->extent, VALUE_INTEGER);
}

static bool is_writable(const PlanBuffer *buffer) {
    return buffer->kind != BUFFER_INPUT && buffer->kind != BUFFER_WEIGHT;
}

// Returns NULL if there is no such operand.
static const PlanBuffer *check_operand(Checker *checker, uint32_t operand) {
    const PlanStep *step = checker->step;
    bool exists = require(checker, operand < step->operand_count, "an operand is missing");
    return exists ? &checker->program->buffers[step->operands[operand]] : NULL;
}

static bool is_byte(uint32_t element_type) {
    return element_type == THIMBLE_INT8 || element_type == THIMBLE_UINT8;
}

// Whether its elements can be read or stored as values of this type.
static bool holds(const CpuAccess *access, uint32_t type) {
    if (is_byte(access->element_type) && type == VALUE_FLOAT) {
        return true;
    }
    return value_type_of(access->element_type) == type && access->zero == 0;
}

static void check_access(Checker *checker, const CpuAccess *access, uint32_t axis_count) {
    check_operand(checker, access->operand);
    require(checker, type_size(access->element_type) > 0, "an element type is unknown");
    int32_t least = access->element_type == THIMBLE_INT8 ? INT8_MIN : 0;
    require(checker, access->zero >= least && access->zero <= least + UINT8_MAX,
            "a zero point is out of range");
    check_size(checker, access->base, VALUE_INTEGER);
    for (uint32_t axis = 0; axis < axis_count; axis++) {
        check_size(checker, access->strides[axis], VALUE_INTEGER);
    }
}

// Whether `argument` is an instruction before `user`, of this type.
static bool is_value(const CpuFormula *formula, uint32_t argument, uint32_t user, ValueType type) {
    return argument < user && formula->instructions[argument].type == type;
}

static bool is_integer_or_none(const CpuFormula *formula, uint32_t argument, uint32_t user) {
    return argument == CPU_NONE || is_value(formula, argument, user, VALUE_INTEGER);
}

static bool is_sound_arithmetic(const CpuFormula *formula, uint32_t index) {
    const CpuInstruction *instruction = &formula->instructions[index];
    Operation op = instruction->op;
    int arity = operation_arity(op);
    uint32_t last = instruction->arguments[arity - 1];
    if (last >= index) {
        return false;
    }
    ValueType type = formula->instructions[last].type;
    for (int i = 0; i < arity; i++) {
        bool is_condition = op == OP_SELECT && i == 0;
        if (!is_value(formula, instruction->arguments[i], index,
                      is_condition ? VALUE_INTEGER : type)) {
            return false;
        }
    }
    bool compares = op == OP_LESS || op == OP_LESS_EQUAL || op == OP_EQUAL;
    return operation_accepts(op, type) &&
           (op == OP_CONVERT || instruction->type == (compares ? VALUE_INTEGER : type));
}

static bool is_sound(Checker *checker, const CpuFormula *formula, uint32_t index, Role role) {
    const CpuInstruction *instruction = &formula->instructions[index];
    const uint32_t *arguments = instruction->arguments;
    if (instruction->op >= OPERATION_COUNT || instruction->type >= VALUE_TYPE_COUNT) {
        return false;
    }
    if (operation_is_reduction(instruction->op)) {
        bool is_defined =
            instruction->op != OP_REDUCE_VARIANCE || instruction->type != VALUE_INTEGER;
        return role.may_reduce && is_defined &&
               is_value(formula, arguments[0], index, instruction->type);
    }
    switch (instruction->op) {
    case OP_SYMBOL:
        return check_size(checker, arguments[0], instruction->type);
    case OP_INDEX:
        return arguments[0] < role.axis_count && instruction->type == VALUE_INTEGER;
    case OP_ACCUMULATOR:
        return role.has_accumulator && instruction->type == VALUE_FLOAT;
    case OP_READ:
        return is_integer_or_none(formula, arguments[0], index) &&
               is_integer_or_none(formula, arguments[1], index) &&
               arguments[2] < formula->counts.accesses &&
               holds(&formula->accesses[arguments[2]], instruction->type);
    default:
        return operation_arity(instruction->op) > 0 && is_sound_arithmetic(formula, index);
    }
}

static void check_output(Checker *checker, const CpuFormula *formula, const CpuOutput *output,
                         Role role) {
    uint32_t end = formula->counts.instructions;
    if (!role.stores) {
        require(checker,
                is_value(formula, output->value, end,
                         role.gives_integers ? VALUE_INTEGER : VALUE_FLOAT) &&
                    output->access == CPU_NONE && output->offset == CPU_NONE,
                "an operand has the wrong type");
        return;
    }
    if (!require(checker, output->access < formula->counts.accesses, "an output has no place")) {
        return;
    }
    const CpuAccess *access = &formula->accesses[output->access];
    require(checker, is_writable(check_operand(checker, access->operand)),
            "an output is read-only");
    require(checker,
            output->value < end && holds(access, formula->instructions[output->value].type) &&
                is_integer_or_none(formula, output->offset, end),
            "an output has no value of its type");
}

static void check_formula(Checker *checker, const CpuFormula *formula, Role role) {
    for (uint32_t i = 0; i < formula->counts.accesses; i++) {
        check_access(checker, &formula->accesses[i], role.axis_count);
    }
    uint32_t reductions = 0;
    for (uint32_t i = 0; i < formula->counts.instructions && !checker->fault; i++) {
        if (require(checker, is_sound(checker, formula, i, role), "an instruction is not valid")) {
            reductions += operation_is_reduction(formula->instructions[i].op);
        }
    }
    require(checker, reductions <= CPU_MAX_REDUCTIONS, "it has too many reductions");
    require(checker, formula->counts.outputs >= 1 && formula->counts.outputs <= role.most_outputs,
            "it has the wrong number of outputs");
    for (uint32_t i = 0; i < formula->counts.outputs && !checker->fault; i++) {
        check_output(checker, formula, &formula->outputs[i], role);
    }
}

// Returns the scratch that it needs.
static size_t check_map(Checker *checker, CpuWords *words) {
    CpuMap map;
    cpu_read_map(words, &map);
    if (!require(checker, !words->is_short, "it is cut short")) {
        return 0;
    }
    uint32_t axis_count = map.header->axis_count;
    if (!require(checker,
                 axis_count >= 2 && axis_count <= CPU_MAX_AXES &&
                     map.header->reduced >> axis_count == 0 && map.header->shrinks <= 1,
                 "its axes are not valid")) {
        return 0;
    }
    for (uint32_t axis = 0; axis < axis_count; axis++) {
        check_range(checker, &map.ranges[axis]);
    }
    Role role = {.axis_count = axis_count,
                 .most_outputs = CPU_MAX_OUTPUTS,
                 .stores = true,
                 .may_reduce = true};
    check_formula(checker, &map.formula, role);
    return cpu_map_scratch(&map);
}

static void check_positions(Checker *checker, const CpuProduct *product) {
    bool is_matmul = product->header->weight_layout == CPU_WEIGHTS_FORMULA || product->codes;
    for (uint32_t i = 0; i < product->header->position_count; i++) {
        const CpuPositionAxis *axis = &product->positions[i];
        check_range(checker, &axis->range);
        check_size(checker, axis->input_extent, VALUE_INTEGER);
        check_size(checker, axis->padding, VALUE_INTEGER);
        bool has_taps = is_matmul ? axis->taps == 1 : axis->taps >= 1;
        require(checker,
                has_taps && axis->taps <= CPU_MAX_STEP && axis->stride >= 1 &&
                    axis->stride <= CPU_MAX_STEP && axis->dilation >= 1 &&
                    axis->dilation <= CPU_MAX_STEP,
                "its taps, strides or dilations are not valid");
    }
}

static void check_product_header(Checker *checker, const CpuProductHeader *header) {
    require(checker, header->position_count >= 2 && header->position_count + 2 <= CPU_MAX_AXES,
            "its axes are not valid");
    bool has_quads = header->weight_layout == CPU_WEIGHTS_QUADS;
    bool has_groups = header->weight_layout == CPU_WEIGHTS_PANELS ||
                      header->weight_layout == CPU_WEIGHTS_ROWS || has_quads;
    require(checker, header->groups >= 1 && header->groups <= (has_groups ? INT32_MAX : 1),
            "its groups are not valid");
    require(checker, header->piece_count >= 1, "it has no input");
    bool has_floats =
        header->weight_type == THIMBLE_FLOAT32 || header->weight_type == THIMBLE_FLOAT16;
    bool has_known_type = header->weight_layout == CPU_WEIGHTS_CODES
                              ? header->weight_type == THIMBLE_UINT32
                              : header->weight_type == THIMBLE_INT8 || (has_floats && !has_quads);
    require(checker, header->weight_layout < CPU_WEIGHT_LAYOUT_COUNT && has_known_type,
            "the layout of its weights is unknown");
    check_size(checker, header->inputs, VALUE_INTEGER);
    check_size(checker, header->outputs, VALUE_INTEGER);
    check_range(checker, &header->channels);
    check_size(checker, header->low, VALUE_FLOAT);
    check_size(checker, header->high, VALUE_FLOAT);
    if (header->weight_layout != CPU_WEIGHTS_FORMULA) {
        check_operand(checker, header->weights);
    }
    if (header->scale != CPU_NONE) {
        check_operand(checker, header->scale);
    }
    if (header->bias != CPU_NONE) {
        check_operand(checker, header->bias);
    }
    if (header->residual != CPU_NONE) {
        check_operand(checker, header->residual);
        require(checker, header->sums_in_output, "its residual has no place");
    }
}

static void check_byte_product(Checker *checker, const CpuProduct *product) {
    const CpuByteProduct *bytes = product->bytes;
    require(checker, bytes->zero <= UINT8_MAX && bytes->residual_zero <= UINT8_MAX,
            "a zero point is out of range");
    require(checker, bytes->rounds <= 1, "its rounding is unknown");
    check_operand(checker, bytes->weight_sums);
    const SizeId floats[] = {bytes->inner_factor, bytes->inner_low,      bytes->inner_high,
                             bytes->inner_step,   bytes->residual_scale, bytes->factor};
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        check_size(checker, floats[i], VALUE_FLOAT);
    }
    if (bytes->byte_residual != CPU_NONE) {
        check_operand(checker, bytes->byte_residual);
        require(checker, product->header->sums_in_output, "its residual has no place");
    }
}

static void check_codes(Checker *checker, const CpuProduct *product) {
    const CpuCodes *codes = product->codes;
    const PlanSize *inputs = &checker->plan->sizes[product->header->inputs];
    uint64_t padded = (uint64_t)codes->block * codes->block_count;
    uint32_t group = codes->rounds_input ? CPU_ROUNDED_GROUP : CPU_FLOAT_GROUP;
    require(checker,
            (codes->bits == 4 || codes->bits == 8) && codes->rounds_input <= 1 &&
                codes->block % group == 0 && padded <= INT32_MAX && inputs->op == OP_CONSTANT &&
                inputs->value.integer > 0 && inputs->value.integer <= (int64_t)padded,
            "its blocks of weights are not valid");
    require(checker,
            (codes->scale_type == THIMBLE_FLOAT32 || codes->scale_type == THIMBLE_FLOAT16) &&
                (codes->zero_type == THIMBLE_FLOAT32 || codes->zero_type == THIMBLE_UINT8) &&
                product->header->scale == CPU_NONE,
            "its scales or zero points are not valid");
    check_operand(checker, codes->scales);
    if (codes->zeros != CPU_NONE) {
        check_operand(checker, codes->zeros);
    }
}

static bool output_can_hold_sums(const CpuProduct *product) {
    const CpuOutput *output = &product->epilogue.outputs[0];
    uint32_t type = product->epilogue.accesses[output->access].element_type;
    bool takes_bytes =
        product->bytes && cpu_epilogue_is_empty(product) && product->header->residual == CPU_NONE;
    return output->offset == CPU_NONE &&
           (type == THIMBLE_FLOAT32 || (is_byte(type) && takes_bytes));
}

static void check_product_parts(Checker *checker, const CpuProduct *product) {
    const CpuProductHeader *header = product->header;
    check_product_header(checker, header);
    if (checker->fault) {
        return;
    }
    if (product->bytes) {
        check_byte_product(checker, product);
    }
    if (product->codes) {
        check_codes(checker, product);
    }
    check_positions(checker, product);
    uint32_t axis_count = header->position_count + 1;
    Role input_role = {.axis_count = axis_count, .most_outputs = 1};
    for (uint32_t i = 0; i < header->piece_count; i++) {
        check_range(checker, product->pieces[i].channels);
        check_formula(checker, &product->pieces[i].formula, input_role);
    }
    if (header->weight_layout == CPU_WEIGHTS_FORMULA) {
        Role weights_role = {.axis_count = axis_count + 1, .most_outputs = 1};
        check_formula(checker, &product->weights, weights_role);
    }
    Role epilogue_role = {
        .axis_count = axis_count, .most_outputs = 1, .stores = true, .has_accumulator = true};
    check_formula(checker, &product->epilogue, epilogue_role);
    if (checker->fault) {
        return;
    }
    require(checker,
            header->sums_in_output == 0 ||
                (header->sums_in_output == 1 && output_can_hold_sums(product)),
            "its output cannot hold its sums");
}

static void check_shortcuts(Checker *checker, const CpuProduct *product) {
    require(checker,
            product->shortcuts->allowed >> CPU_SHORTCUT_COUNT == 0 &&
                product->header->weight_layout == CPU_WEIGHTS_PANELS &&
                product->header->weight_type != THIMBLE_INT8,
            "its shortcuts are not valid");
    check_size(checker, product->shortcuts->weight_size, VALUE_FLOAT);
}

// Returns the scratch that it needs.
static size_t check_product(Checker *checker, CpuLaunchKind kind, CpuWords *words) {
    CpuProduct product;
    cpu_read_product_part(kind, words, &product);
    if (require(checker, !words->is_short, "it is cut short")) {
        check_product_parts(checker, &product);
    }
    if (!checker->fault && product.shortcuts) {
        check_shortcuts(checker, &product);
    }
    return checker->fault ? 0 : cpu_product_scratch(&product).total;
}

static bool share_tasks(const CpuProduct *a, const CpuProduct *b) {
    const CpuProductHeader *first = a->header;
    const CpuProductHeader *second = b->header;
    return first->position_count == second->position_count && first->inputs == second->inputs &&
           first->outputs == second->outputs && first->weight_layout == second->weight_layout &&
           memcmp(&first->channels, &second->channels, sizeof first->channels) == 0 &&
           memcmp(a->positions, b->positions, first->position_count * sizeof *a->positions) == 0 &&
           (!a->codes ||
            (a->codes->bits == b->codes->bits && a->codes->rounds_input == b->codes->rounds_input));
}

static size_t check_projection(Checker *checker, CpuWords *words) {
    CpuProjection projection;
    cpu_read_projection(words, &projection);
    if (!require(checker, !words->is_short, "it is cut short")) {
        return 0;
    }
    const CpuProjectionHeader *header = projection.header;
    for (uint32_t i = 0; i < header->product_count; i++) {
        const CpuProduct *product = &projection.products[i];
        check_product_parts(checker, product);
        if (checker->fault) {
            return 0;
        }
        const PlanSize *inputs = &checker->plan->sizes[product->header->inputs];
        require(checker,
                inputs->op == OP_CONSTANT && cpu_suits_gemv(product, inputs->value.integer) &&
                    inputs->value.integer <= CPU_PATCH_BYTES / (int64_t)sizeof(float) &&
                    share_tasks(projection.products, product),
                "its products cannot run together");
    }
    check_size(checker, header->epsilon, VALUE_FLOAT);
    if (header->norm_scale != CPU_NONE) {
        check_operand(checker, header->norm_scale);
    }
    if (header->norm_bias != CPU_NONE) {
        check_operand(checker, header->norm_bias);
    }
    return cpu_projection_scratch(&projection);
}

static void check_inner_tensor(Checker *checker, const CpuChain *chain, uint32_t link) {
    const CpuFormula *epilogue = &chain->products[link].epilogue;
    const CpuAccess *access = &epilogue->accesses[epilogue->outputs[0].access];
    const PlanBuffer *buffer = check_operand(checker, link);
    require(checker,
            access->operand == link && access->element_type == THIMBLE_FLOAT32 && buffer &&
                buffer->kind == BUFFER_ARENA && buffer->per_thread &&
                buffer->bytes == chain->header->band_bytes[link],
            "a band is not the buffer that it describes");
}

static size_t check_chain(Checker *checker, CpuWords *words) {
    CpuChain chain;
    cpu_read_chain(words, &chain);
    if (!require(checker, !words->is_short, "it is cut short")) {
        return 0;
    }
    require(checker, chain.header->band_rows >= 1, "its bands are empty");
    for (uint32_t link = 0; link < chain.header->product_count && !checker->fault; link++) {
        const CpuProduct *product = &chain.products[link];
        check_product_parts(checker, product);
        require(checker, !product->bytes && !product->codes, "its products cannot run together");
        if (!checker->fault && link + 1 < chain.header->product_count) {
            check_inner_tensor(checker, &chain, link);
        }
    }
    return checker->fault ? 0 : cpu_chain_scratch(&chain);
}

static size_t check_algorithm(Checker *checker, CpuWords *words) {
    CpuAlgorithm algorithm;
    cpu_read_algorithm(words, &algorithm);
    if (!require(checker, !words->is_short, "it is cut short") ||
        !require(checker, algorithm_has_kernel(algorithm.header), "its algorithm is unknown")) {
        return 0;
    }
    const CpuAlgorithmHeader *header = algorithm.header;
    for (uint32_t i = 0; i < header->input_count + header->output_count; i++) {
        const CpuTensor *tensor = &algorithm.inputs[i];
        bool is_input = i < header->input_count;
        if (is_input && tensor->operand == CPU_NONE) {
            continue;
        }
        const PlanBuffer *buffer = check_operand(checker, tensor->operand);
        require(checker, type_size((thimble_type)tensor->element_type) > 0, "a type is unknown");
        require(checker, !buffer || is_input || is_writable(buffer), "an output is read-only");
    }
    for (uint32_t i = 0; i < header->argument_count; i++) {
        require(checker, algorithm.arguments[i] < checker->plan->size_count, "a size is missing");
    }
    check_size(checker, header->thread_scratch_bytes, VALUE_INTEGER);
    const PlanBuffer *shared = check_operand(checker, header->scratch);
    const PlanBuffer *own = check_operand(checker, header->thread_scratch);
    require(checker, shared && own && shared->kind == BUFFER_ARENA && own->per_thread,
            "its scratch is not in the arena");
    return 0;
}

static bool is_within(uint32_t value, uint32_t most) {
    return value >= 1 && value <= most;
}

static void check_attention_header(Checker *checker, const CpuAttentionHeader *header) {
    const uint32_t needed_roles = (2U << CPU_ATTENTION_RESULT) - 1;
    require(checker,
            header->batch_axes <= CPU_MAX_AXES - 3 && is_within(header->heads, MOST_SHARED_HEADS) &&
                is_within(header->depth, WIDEST_HEAD) && is_within(header->width, WIDEST_HEAD) &&
                is_within(header->scratch_rows, CPU_ATTENTION_MOST_ROWS) &&
                header->scratch_rows % CPU_PANEL == 0,
            "its axes are not valid");
    require(checker,
            header->zeroed_rows < ZEROED_ROWS_COUNT &&
                header->roles >> CPU_ATTENTION_ROLE_COUNT == 0 &&
                (header->roles & needed_roles) == needed_roles,
            "its kind of attention is unknown");
    check_range(checker, &header->queries);
    check_size(checker, header->keys, VALUE_INTEGER);
    check_size(checker, header->scale, VALUE_FLOAT);
    const PlanBuffer *parts = check_operand(checker, header->parts);
    require(checker, parts && parts->kind == BUFFER_ARENA && parts->bytes == header->parts_bytes,
            "its scratch is not the buffer that it describes");
}

// Returns the scratch that it needs.
static size_t check_attention(Checker *checker, CpuWords *words) {
    CpuAttention attention;
    cpu_read_attention(words, &attention);
    if (!require(checker, !words->is_short, "it is cut short")) {
        return 0;
    }
    const CpuAttentionHeader *header = attention.header;
    check_attention_header(checker, header);
    for (uint32_t axis = 0; axis < header->batch_axes && !checker->fault; axis++) {
        check_range(checker, &attention.batch[axis]);
    }
    for (int i = 0; i < CPU_ATTENTION_ROLE_COUNT && !checker->fault; i++) {
        Role role = {.axis_count = header->batch_axes + 3,
                     .most_outputs = 1,
                     .stores = i == CPU_ATTENTION_RESULT,
                     .has_accumulator = i >= CPU_ATTENTION_RESULT && i < CPU_ATTENTION_KEY_RANGE,
                     .gives_integers = i == CPU_ATTENTION_KEY_RANGE};
        if (header->roles >> i & 1) {
            check_formula(checker, &attention.formulas[i], role);
        }
    }
    return checker->fault ? 0 : cpu_attention_scratch(&attention).total;
}

// Returns the scratch that the part needs.
static size_t check_part(Checker *checker, CpuLaunchKind kind, CpuWords *words) {
    if (kind == CPU_LAUNCH_ALGORITHM) {
        return check_algorithm(checker, words);
    }
    if (kind == CPU_LAUNCH_ATTENTION) {
        return check_attention(checker, words);
    }
    if (kind == CPU_LAUNCH_CHAIN) {
        return check_chain(checker, words);
    }
    if (kind == CPU_LAUNCH_PROJECTION) {
        return check_projection(checker, words);
    }
    return kind == CPU_LAUNCH_MAP ? check_map(checker, words) : check_product(checker, kind, words);
}

static void check_scratch(Checker *checker, const CpuLaunch *launch) {
    const PlanBuffer *buffer = check_operand(checker, launch->scratch);
    if (buffer) {
        const PlanSize *bytes = &checker->plan->sizes[buffer->bytes];
        require(checker,
                buffer->kind == BUFFER_ARENA && buffer->per_thread && bytes->op == OP_CONSTANT &&
                    bytes->value.integer == launch->scratch_bytes &&
                    launch->scratch_bytes % 64 == 0,
                "its scratch is not the buffer that it describes");
    }
}

static void check_launch(Checker *checker) {
    CpuWords words = {checker->step->words, checker->step->word_count};
    const CpuLaunch *launch = cpu_read_launch(&words);
    if (!launch) {
        checker->fault = "it is cut short";
        return;
    }
    require(checker, launch->kind < CPU_LAUNCH_KIND_COUNT, "its kind is unknown");
    check_scratch(checker, launch);
    for (uint32_t part = 0; part < launch->part_count && !checker->fault; part++) {
        size_t scratch = check_part(checker, (CpuLaunchKind)launch->kind, &words);
        require(checker, scratch <= launch->scratch_bytes, "its scratch is too small");
    }
    require(checker, words.remaining == 0, "it has words to spare");
}

thimble_status cpu_check_step(const Plan *plan, const PlanProgram *program, const PlanStep *step,
                              thimble_error *error) {
    Checker checker = {plan, program, step};
    check_launch(&checker);
    if (checker.fault) {
        return FAIL(error, THIMBLE_ERROR_ENGINE, "in step \"%s\", %s", step->name, checker.fault);
    }
    return THIMBLE_OK;
}
