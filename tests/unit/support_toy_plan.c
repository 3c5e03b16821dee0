// Turns a Toy into an engine file.
#include "format/bytes.h"
#include "format/cpu_launch.h"
#include "format/engine_writer.h"
#include "support_toy.h"

#include <string.h>

enum {
    MAX_SIZES = 4096,
    MAX_WORDS = 256,
    MAX_PROGRAMS = TOY_MAX_TARGETS * TOY_MAX_PROFILES,
    CPU_SCRATCH_BYTES = 32 * 1024,
    THREADS_PER_BLOCK = 32,
    ROW_BYTES = TOY_ROW_FLOATS * sizeof(float),
    TABLE_OFFSET = 512
};

enum {
    SYMBOL_ROWS,
    SYMBOL_COLUMNS,
    SYMBOL_ROUND
};

// Every program starts with these buffers, and then has a result and a scratch for each step.
enum {
    INPUT_BUFFER,
    OUTPUT_BUFFER,
    WEIGHT_BUFFER,
    FIXED_BUFFERS
};

typedef struct ProgramDraft {
    PlanStep steps[3 * TOY_MAX_STEPS];
    PlanBuffer buffers[FIXED_BUFFERS + 4 * TOY_MAX_STEPS];
    uint32_t results[TOY_MAX_STEPS];
    uint32_t operands[TOY_MAX_STEPS][4];
    uint32_t fetch_operands[TOY_MAX_STEPS][2];
    uint32_t words[TOY_MAX_STEPS][MAX_WORDS];
    PlanProgram program;
} ProgramDraft;

static struct {
    const Toy *toy;
    uint32_t size_count;
    PlanSize sizes[MAX_SIZES];
    SizeId rows;
    SizeId columns;
    SizeId elements;
    PlanSymbol symbols[3];
    PlanConstraint constraint;
    PlanPort ports[2];
    thimble_shape_range ranges[TOY_MAX_PROFILES];
    PlanKernel kernels[TOY_MAX_TARGETS];
    PlanTarget targets[TOY_MAX_TARGETS];
    ProgramDraft drafts[TOY_MAX_PROFILES];
    PlanProgram programs[MAX_PROGRAMS];
} draft;

static SizeId add_size(PlanSize size) {
    assert_true(draft.size_count < MAX_SIZES);
    draft.sizes[draft.size_count] = size;
    return draft.size_count++;
}

static SizeId constant(int64_t value) {
    return add_size((PlanSize){.op = OP_CONSTANT, .value.integer = value});
}

static SizeId symbol(int index) {
    return add_size((PlanSize){.op = OP_SYMBOL, .value.integer = index});
}

static SizeId apply(Operation op, SizeId a, SizeId b) {
    return add_size((PlanSize){.op = op, .arguments = {a, b}});
}

static SizeId times(SizeId size, int64_t factor) {
    return apply(OP_MULTIPLY, size, constant(factor));
}

static SizeId ceil_divide(SizeId size, int64_t divisor) {
    return apply(OP_FLOOR_DIVIDE, apply(OP_ADD, size, constant(divisor - 1)), constant(divisor));
}

// The elements that a launch computes, and how it reads its right side.
typedef struct AddRange {
    SizeId begin;
    SizeId end;
    SizeId extent;
    SizeId right_base;
    SizeId right_stride;
} AddRange;

static uint32_t write_cuda_words(const AddRange *range, uint32_t *words) {
    SizeId blocks = ceil_divide(range->extent, THREADS_PER_BLOCK);
    uint32_t launch[] = {0,
                         blocks,
                         THREADS_PER_BLOCK,
                         (uint32_t)draft.toy->shared_bytes,
                         range->begin,
                         range->end,
                         range->right_base,
                         range->right_stride};
    memcpy(words, launch, sizeof launch);
    return COUNT_OF(launch);
}

static uint32_t write_cpu_words(const AddRange *range, uint32_t *words) {
    SizeId zero = constant(0);
    SizeId one = constant(1);
    struct {
        CpuLaunch launch;
        CpuMapHeader header;
        CpuRange ranges[2];
        CpuFormulaCounts counts;
        CpuInstruction instructions[3];
        CpuAccess accesses[3];
        CpuOutput output;
    } launch = {
        {.kind = CPU_LAUNCH_MAP, .scratch = 3, .scratch_bytes = CPU_SCRATCH_BYTES, .part_count = 1},
        {.axis_count = 2},
        {{zero, one}, {range->begin, range->extent}},
        {.instructions = 3, .accesses = 3, .outputs = 1},
        {{OP_READ, VALUE_FLOAT, {CPU_NONE, CPU_NONE, 0}},
         {OP_READ, VALUE_FLOAT, {CPU_NONE, CPU_NONE, 1}},
         {OP_ADD, VALUE_FLOAT, {0, 1}}},
        {{0, THIMBLE_FLOAT32, zero, {zero, one}},
         {1, THIMBLE_FLOAT32, range->right_base, {zero, range->right_stride}},
         {2, THIMBLE_FLOAT32, zero, {zero, one}}},
        {.value = 2, .offset = CPU_NONE, .access = 2}};
    memcpy(words, &launch, sizeof launch);
    return sizeof launch / sizeof *words;
}

static uint32_t add_buffer(ProgramDraft *program, PlanBuffer buffer) {
    program->buffers[program->program.buffer_count] = buffer;
    return program->program.buffer_count++;
}

static uint32_t add_arena_buffer(ProgramDraft *program, SizeId bytes, bool per_thread) {
    uint32_t step = program->program.step_count;
    return add_buffer(program, (PlanBuffer){BUFFER_ARENA, 0, bytes, per_thread, step, step});
}

static uint32_t read_value(ProgramDraft *program, int value) {
    if (value < 0) {
        return value == TOY_INPUT ? INPUT_BUFFER : WEIGHT_BUFFER;
    }
    program->buffers[program->results[value]].last_step = program->program.step_count;
    return program->results[value];
}

static bool fetches(const ToyStep *step) {
    return step->right == TOY_STREAMED || step->right == TOY_ROWS;
}

// The list of rows is a resident weight, after the others.
static uint64_t position_of_list(void) {
    size_t others = (size_t)(draft.toy->spare_weights + 1) * sizeof(float);
    return align_up(others, WEIGHT_ALIGNMENT);
}

// Returns the buffer that it fills for the next step.
static uint32_t add_fetch(ProgramDraft *program, int index) {
    int64_t rows = draft.toy->table_rows - 1;
    uint32_t *operands = program->fetch_operands[index];
    operands[0] = add_arena_buffer(program, constant(rows * ROW_BYTES), false);
    program->buffers[operands[0]].last_step++;
    PlanStep step = {.kind = STEP_FETCH,
                     .name = "weights",
                     .operand_count = 1,
                     .operands = operands,
                     .stream_offset = TABLE_OFFSET + ROW_BYTES};
    if (draft.toy->steps[index].right == TOY_ROWS) {
        SizeId list_bytes = constant(rows * (int64_t)sizeof(int64_t));
        operands[1] =
            add_buffer(program, (PlanBuffer){BUFFER_WEIGHT, position_of_list(), list_bytes});
        step.kind = STEP_FETCH_ROWS;
        step.operand_count = 2;
        step.stream_offset = TABLE_OFFSET;
        step.row_bytes = ROW_BYTES;
        step.row_count = (uint64_t)draft.toy->table_rows;
    }
    program->steps[program->program.step_count++] = step;
    return operands[0];
}

static AddRange open_range(ProgramDraft *program, const ToyStep *step) {
    bool reads_weight = step->right == TOY_WEIGHT;
    AddRange range = {.begin = constant(0),
                      .end = draft.elements,
                      .right_base = constant(reads_weight ? draft.toy->spare_weights : 0),
                      .right_stride = constant(reads_weight ? 0 : 1)};
    if (step->is_banded) {
        program->steps[program->program.step_count++] =
            (PlanStep){.kind = STEP_REPEAT,
                       .name = "bands",
                       .count = ceil_divide(draft.elements, TOY_BAND),
                       .index_symbol = SYMBOL_ROUND,
                       .body_steps = fetches(step) ? 2 : 1};
        range.begin = times(symbol(SYMBOL_ROUND), TOY_BAND);
        range.end = apply(OP_MIN, apply(OP_ADD, range.begin, constant(TOY_BAND)), draft.elements);
    }
    range.extent = apply(OP_ADD, range.end, times(range.begin, -1));
    return range;
}

static void add_step(ProgramDraft *program, int profile, int index) {
    static const char *const nodes[] = {"/toy/Add"};
    const ToyStep *step = &draft.toy->steps[index];
    AddRange range = open_range(program, step);
    SizeId spare = apply(OP_ADD, times(draft.rows, step->bytes_per_row + profile),
                         times(draft.columns, step->bytes_per_column));
    SizeId bytes = apply(OP_ADD, times(draft.elements, sizeof(float)), spare);

    uint32_t *operands = program->operands[index];
    uint32_t first_step = program->program.step_count;
    operands[1] = fetches(step) ? add_fetch(program, index) : read_value(program, step->right);
    operands[0] = read_value(program, step->left);
    bool is_last = index == draft.toy->step_count - 1;
    operands[2] = is_last ? OUTPUT_BUFFER : add_arena_buffer(program, bytes, false);
    program->results[index] = operands[2];
    program->buffers[operands[2]].first_step = first_step;
    bool is_cpu = draft.toy->device == THIMBLE_DEVICE_CPU;
    if (is_cpu) {
        operands[3] = add_arena_buffer(program, constant(CPU_SCRATCH_BYTES), true);
    }
    uint32_t *words = program->words[index];
    uint32_t word_count = is_cpu ? write_cpu_words(&range, words) : write_cuda_words(&range, words);
    program->steps[program->program.step_count++] = (PlanStep){.kind = STEP_LAUNCH,
                                                               .name = "add",
                                                               .kernel = "add_range",
                                                               .node_count = 1,
                                                               .nodes = nodes,
                                                               .operand_count = is_cpu ? 4 : 3,
                                                               .operands = operands,
                                                               .word_count = word_count,
                                                               .words = words};
}

static void add_profile(int index, ToyProfile profile) {
    draft.ranges[index] = (thimble_shape_range){toy_shape(profile.min_rows, 0), toy_shape(1, 1),
                                                toy_shape(profile.max_rows, profile.max_columns)};
    ProgramDraft *program = &draft.drafts[index];
    program->program = (PlanProgram){.steps = program->steps, .buffers = program->buffers};
    SizeId port_bytes = times(draft.elements, sizeof(float));
    SizeId weight_bytes = constant((draft.toy->spare_weights + 1) * (int64_t)sizeof(float));
    add_buffer(program, (PlanBuffer){.kind = BUFFER_INPUT, .bytes = port_bytes});
    add_buffer(program, (PlanBuffer){.kind = BUFFER_OUTPUT, .bytes = port_bytes});
    add_buffer(program, (PlanBuffer){.kind = BUFFER_WEIGHT, .bytes = weight_bytes});
    for (int step = 0; step < draft.toy->step_count; step++) {
        add_step(program, index, step);
    }
}

static void add_interface(const Toy *toy) {
    draft.symbols[SYMBOL_COLUMNS].axis = 1;
    draft.symbols[SYMBOL_ROUND].is_repeat_index = true;
    draft.rows = symbol(SYMBOL_ROWS);
    draft.columns = symbol(SYMBOL_COLUMNS);
    draft.elements = apply(OP_MULTIPLY, draft.rows, draft.columns);
    draft.ports[0] =
        (PlanPort){"x", THIMBLE_FLOAT32, 2, {draft.rows, draft.columns}, {"rows", "columns"}};
    draft.ports[1] = (PlanPort){"y", THIMBLE_FLOAT32, 2, {draft.rows, draft.columns}};
    SizeId shrunk = apply(OP_FLOOR_DIVIDE, draft.columns, constant(toy->column_multiple));
    draft.constraint = (PlanConstraint){.left = times(shrunk, toy->column_multiple),
                                        .right = draft.columns,
                                        .node = "/toy/Concat",
                                        .subject = "the inputs' sizes on axis 1"};
}

static void add_target(EngineWriter *writer, int index) {
    static CompileJob compiled;
    static const char dummy[2000];
    size_t architecture = (size_t)draft.toy->architectures[index];
    CompileJob code = {
        .cubin = dummy, .cubin_size = architecture, .ptx = dummy, .ptx_size = 10 * architecture};
    if (architecture == 0) {
        if (!compiled.cubin) {
            compiled = gpu_compile("add_range", read_test_kernel(gpu.work, "add_range.cu"));
        }
        code = compiled;
        architecture = (size_t)gpu.architecture;
    }
    PlanKernel *kernel = &draft.kernels[index];
    kernel->entry = "add_range";
    if (!draft.toy->lacks_cubin) {
        assert_ok(
            engine_writer_add_code(writer, code.cubin, code.cubin_size, &kernel->cubin, NULL));
    }
    assert_ok(engine_writer_add_code(writer, code.ptx, code.ptx_size, &kernel->ptx, NULL));
    draft.targets[index] = (PlanTarget){(uint32_t)architecture, 12000, 1, kernel};
}

static Plan make_plan(const Toy *toy, uint32_t target_count) {
    static const ToyProfile unbounded = {0, THIMBLE_UNKNOWN, THIMBLE_UNKNOWN};
    int profile_count = toy->profile_count > 0 ? toy->profile_count : 1;
    add_interface(toy);
    for (int profile = 0; profile < profile_count; profile++) {
        add_profile(profile, toy->profile_count > 0 ? toy->profiles[profile] : unbounded);
        for (uint32_t target = 0; target < target_count; target++) {
            draft.programs[target * profile_count + profile] = draft.drafts[profile].program;
        }
    }
    return (Plan){.device = toy->device,
                  .precision = THIMBLE_PRECISION_FP32,
                  .budget = toy->budget,
                  .process_budget = toy->process_budget,
                  .size_count = draft.size_count,
                  .sizes = draft.sizes,
                  .symbol_count = COUNT_OF(draft.symbols),
                  .symbols = draft.symbols,
                  .constraint_count = toy->column_multiple > 0,
                  .constraints = &draft.constraint,
                  .input_count = 1,
                  .inputs = &draft.ports[0],
                  .output_count = 1,
                  .outputs = &draft.ports[1],
                  .profile_count = (uint32_t)profile_count,
                  .ranges = draft.ranges,
                  .target_count = target_count,
                  .targets = draft.targets,
                  .programs = draft.programs};
}

static void add_table(EngineWriter *writer, int rows) {
    for (int64_t i = 0; i < rows; i++) {
        int64_t row = toy_listed_row(rows, i);
        uint64_t offset = position_of_list() + (uint64_t)i * sizeof row;
        assert_ok(engine_writer_add_weights(writer, offset, &row, sizeof row, NULL));
    }
    for (int64_t row = 0; row < rows; row++) {
        float values[TOY_ROW_FLOATS];
        for (int i = 0; i < TOY_ROW_FLOATS; i++) {
            values[i] = toy_table_value(row * TOY_ROW_FLOATS + i);
        }
        uint64_t offset = TABLE_OFFSET + (uint64_t)row * ROW_BYTES;
        assert_ok(engine_writer_add_streamed(writer, offset, values, sizeof values, NULL));
    }
}

thimble_status toy_try_write(const Toy *toy, const char *path, thimble_error *error) {
    memset(&draft, 0, sizeof draft);
    draft.toy = toy;
    EngineWriter *writer = NULL;
    assert_ok(engine_writer_open(path, &writer, NULL));
    int target_count = 1;
    while (target_count < TOY_MAX_TARGETS && toy->architectures[target_count] != 0) {
        target_count++;
    }
    for (int i = 0; toy->device == THIMBLE_DEVICE_CUDA && i < target_count; i++) {
        add_target(writer, i);
    }
    float weight = TOY_LAST_WEIGHT;
    uint64_t offset = (uint64_t)toy->spare_weights * sizeof weight;
    assert_ok(engine_writer_add_weights(writer, offset, &weight, sizeof weight, NULL));
    add_table(writer, toy->table_rows);

    Plan plan = make_plan(toy, (uint32_t)target_count);
    if (toy->tamper) {
        toy->tamper(&plan);
    }
    thimble_status status = engine_writer_finish(writer, &plan, error);
    engine_writer_close(writer);
    draft.toy = NULL;
    return status;
}
