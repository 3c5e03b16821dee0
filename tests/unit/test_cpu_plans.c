// The CPU back end on graphs made by hand: windows, rings, and words that are damaged.
#include "support_scratch.h"

#include "builder/ir/bytes.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/plan/write_engine.h"
#include "builder/schedule/groups/groups.h"
#include "builder/targets/targets.h"
#include "format/cpu_launch.h"
#include "runtime/cpu/cpu.h"
#include "runtime/engine.h"

#include <math.h>
#include <string.h>

enum {
    CHANNELS = 40,
    HEIGHT = 19,
    WIDTH = 22,
    ELEMENTS = CHANNELS * HEIGHT * WIDTH,
    CHANNEL_AXIS = 1,
    ROW_AXIS = 2,
    ZERO_POINT = 110
};

// input -> map -> convolution -> map -> output, computed in windows along one axis.
typedef struct Scenario {
    int taps;
    int groups;
    int axis;
    int band; // the windows' extent
    bool has_bytes;
    bool is_bf16;  // which gives the convolution shortcuts
    bool is_chain; // of two such convolutions, with no windows
    Work *work;
    float input[ELEMENTS];
    const float *expected;
} Scenario;

static float noise(uint32_t *state) {
    *state = *state * 1664525 + 1013904223;
    return (float)(*state >> 8) * 0x1p-23F - 1;
}

static Tensor *random_weights(Graph *graph, const Scenario *scenario) {
    int64_t dims[] = {CHANNELS, CHANNELS / scenario->groups, scenario->taps, scenario->taps};
    size_t count = (size_t)(dims[0] * dims[1] * dims[2] * dims[3]);
    float *values = WORK_NEW(graph->work, float, count);
    int8_t *bytes = WORK_NEW(graph->work, int8_t, count);
    uint32_t state = 2;
    for (size_t i = 0; i < count; i++) {
        values[i] = noise(&state) / (float)scenario->taps / sqrtf((float)dims[1]);
        bytes[i] = (int8_t)(state >> 24);
    }
    Source *source = WORK_NEW(graph->work, Source, 1);
    *source = scenario->has_bytes ? source_from_bytes(bytes, count)
                                  : source_from_bytes(values, count * sizeof(float));
    Shape shape = shape_from_dims(graph, dims, 4);
    return graph_literal(graph, "w", scenario->has_bytes ? THIMBLE_INT8 : THIMBLE_FLOAT32, &shape,
                         source, 0);
}

static Tensor *convolve_bytes(Tensor *bytes, Tensor *weights, const Convolution *conv) {
    Graph *graph = bytes->graph;
    Tensor *sums =
        graph_conv(graph, &bytes->shape, graph_tensor(graph, THIMBLE_FLOAT32, &bytes->shape),
                   graph_tensor(graph, THIMBLE_FLOAT32, &weights->shape), conv);
    sums->producer->left = byte_operand(load_in_place(bytes), ZERO_POINT);
    sums->producer->right = expr_convert(load_in_place(weights), VALUE_FLOAT);
    assert_true(is_byte_product(sums->producer));
    return sums;
}

static void store_channels_last(Tensor *tensor) {
    static const int ORDER[] = {0, 2, 3, 1};
    memcpy(tensor->order, ORDER, sizeof ORDER);
}

// Gives the tensor's producer the repeat's band, with `halo` more on both sides. A band of rows
// goes into a ring that holds no more than that.
static void compute_in_bands(Tensor *tensor, const Repeat *repeat, const Scenario *scenario,
                             int halo) {
    const Expr *start = expr_times(repeat->index, scenario->band);
    const Expr *begin = expr_max(expr_plus(start, -halo), expr_integer(tensor->graph, 0));
    const Expr *end =
        expr_min(expr_plus(start, scenario->band + halo), tensor->shape.dims[scenario->axis]);
    tensor->producer->repeat = repeat;
    tensor->producer->windows[scenario->axis] = (Window){begin, expr_subtract(end, begin)};
    if (scenario->axis == ROW_AXIS && tensor->output_index < 0) {
        const Expr *height = expr_integer(tensor->graph, scenario->band + 2 * halo);
        store_as_ring(tensor, (Ring){.axis = ROW_AXIS, .height = height});
    }
}

static void build(void *argument) {
    Scenario *scenario = argument;
    Graph *graph = graph_create(scenario->work);
    graph->precision = scenario->is_bf16 ? THIMBLE_PRECISION_FP16 : THIMBLE_PRECISION_FP32;
    graph->half_type = THIMBLE_BFLOAT16;
    graph->weight_type = THIMBLE_FLOAT16;
    thimble_shape dims = {4, {1, CHANNELS, HEIGHT, WIDTH}};
    Shape shape = shape_from_dims(graph, dims.dims, dims.rank);
    int halo = scenario->taps / 2;
    const Expr *padding = expr_integer(graph, halo);
    Convolution conv = {.groups = scenario->groups,
                        .strides = {1, 1},
                        .dilations = {1, 1},
                        .pads_before = {padding, padding}};

    Tensor *x = graph_input(graph, "x", THIMBLE_FLOAT32, &shape);
    Tensor *weights = random_weights(graph, scenario);
    Tensor *before = NULL;
    Tensor *sums = NULL;
    if (scenario->has_bytes) {
        Quantizer quantizer = {expr_times(load_in_place(x), 128), THIMBLE_UINT8, ZERO_POINT};
        before = graph_map(graph, quantizer.type, &shape, quantizer_value(quantizer));
        sums = convolve_bytes(before, weights, &conv);
    } else {
        before = graph_map(graph, x->type, &shape, expr_unary(OP_TANH, load_in_place(x)));
        sums = graph_conv(graph, &shape, before, weights, &conv);
    }
    if (scenario->is_chain) {
        store_channels_last(sums);
        sums = graph_conv(graph, &shape, sums, weights, &conv);
    }
    Tensor *y = graph_output(graph, "y", sums);
    thimble_tensor input = {THIMBLE_FLOAT32, dims, THIMBLE_HOST, scenario->input};
    thimble_tensor output;
    interpret_graph(graph, &input, &output);
    scenario->expected = output.data;

    store_channels_last(before);
    store_channels_last(sums);
    Target *target = cpu_target_create(graph);
    if (scenario->is_chain) {
        form_conv_chains(&(ChainSearch){graph, &target, 1});
    } else {
        const Expr *band = expr_integer(graph, scenario->band);
        const Repeat *repeat =
            graph_repeat(graph, expr_ceil_divide(shape.dims[scenario->axis], band));
        if (scenario->axis == ROW_AXIS) {
            compute_in_bands(before, repeat, scenario, halo);
        }
        compute_in_bands(sums, repeat, scenario, 0);
        compute_in_bands(y, repeat, scenario, 0);
    }
    thimble_shape_range range = {dims, dims, dims};
    Draft draft = draft_engine(graph, &(EngineRequest){"test.engine", 1, &target, 1, &range});
    assert_int_equal(engine_writer_finish(draft.writer, &draft.plan, NULL), THIMBLE_OK);
}

static thimble_engine *load_scenario(Scenario *scenario) {
    uint32_t state = 1;
    for (int i = 0; i < ELEMENTS; i++) {
        scenario->input[i] = noise(&state);
    }
    scenario->work = work_create(NULL);
    thimble_error error;
    thimble_engine *engine = NULL;
    if (work_run(scenario->work, build, scenario, &error) != THIMBLE_OK ||
        thimble_engine_load("test.engine", NULL, &engine, &error) != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
    return engine;
}

static void assert_runs_rightly(Scenario scenario) {
    thimble_engine *engine = load_scenario(&scenario);
    thimble_context *context = NULL;
    thimble_context_options options = {.threads = 2};
    thimble_tensor input = {
        THIMBLE_FLOAT32, {4, {1, CHANNELS, HEIGHT, WIDTH}}, THIMBLE_HOST, scenario.input};
    thimble_tensor output;
    assert_int_equal(thimble_context_create(engine, &options, &context, NULL), THIMBLE_OK);
    assert_int_equal(thimble_context_set_input(context, 0, &input, NULL), THIMBLE_OK);
    assert_int_equal(thimble_context_run(context, NULL, NULL), THIMBLE_OK);
    assert_int_equal(thimble_context_get_output(context, 0, &output, NULL), THIMBLE_OK);
    for (int i = 0; i < ELEMENTS; i++) {
        assert_true(fabsf(((const float *)output.data)[i] - scenario.expected[i]) < 1e-5F);
    }
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    work_destroy(scenario.work);
}

static void assert_matches_reference(int taps, int groups, int axis, int band) {
    assert_runs_rightly((Scenario){taps, groups, axis, band});
    assert_runs_rightly((Scenario){taps, groups, axis, band, .has_bytes = true});
}

static void bands_of_rows_go_through_rings(void **state) {
    (void)state;
    assert_matches_reference(1, 1, ROW_AXIS, 4);
    assert_matches_reference(3, 1, ROW_AXIS, 1);
    assert_matches_reference(3, 1, ROW_AXIS, 7);
    assert_matches_reference(3, 2, ROW_AXIS, 5);
    assert_matches_reference(5, CHANNELS, ROW_AXIS, 6);
}

static void windows_of_channels_need_not_start_at_a_panel(void **state) {
    (void)state;
    assert_matches_reference(1, 1, CHANNEL_AXIS, 7);
    assert_matches_reference(1, 1, CHANNEL_AXIS, 16);
    assert_matches_reference(3, 1, CHANNEL_AXIS, 23);
    assert_matches_reference(3, 1, CHANNEL_AXIS, 32);
}

// Whatever the checker accepts, it has read only the step's words; the sanitizer sees to that.
static int count_refusals(const thimble_engine *engine, const PlanStep *step, uint32_t damage) {
    uint32_t *words = test_malloc(step->word_count * sizeof(uint32_t));
    PlanStep damaged = *step;
    damaged.words = words;
    int refusals = 0;
    for (uint32_t i = 0; i < step->word_count; i++) {
        memcpy(words, step->words, step->word_count * sizeof(uint32_t));
        words[i] = damage;
        thimble_error error;
        if (cpu_check_step(&engine->plan, engine->programs, &damaged, &error) != THIMBLE_OK) {
            assert_int_equal(error.status, THIMBLE_ERROR_ENGINE);
            refusals++;
        }
    }
    test_free(words);
    return refusals;
}

// The words that a launch ignores are the strides of axes that it lacks, and unused arguments.
static int count_used_words(const PlanStep *step) {
    CpuWords words = {step->words, step->word_count};
    const CpuLaunch *launch = cpu_read_launch(&words);
    assert_int_equal(launch->part_count, 1);
    CpuFormula formulas[2] = {0};
    uint32_t axis_count = 0;
    if (launch->kind == CPU_LAUNCH_MAP) {
        CpuMap map;
        cpu_read_map(&words, &map);
        formulas[0] = map.formula;
        axis_count = map.header->axis_count;
    } else {
        CpuProduct product;
        cpu_read_product_part(launch->kind, &words, &product);
        formulas[0] = product.pieces[0].formula;
        formulas[1] = product.epilogue;
        axis_count = product.header->position_count + 1;
    }
    uint32_t used = step->word_count;
    for (size_t i = 0; i < COUNT_OF(formulas); i++) {
        used -= formulas[i].counts.accesses * (CPU_MAX_AXES - axis_count);
        for (uint32_t k = 0; k < formulas[i].counts.instructions; k++) {
            Operation op = formulas[i].instructions[k].op;
            int leaf_arguments = op == OP_READ ? 3 : op != OP_ACCUMULATOR;
            used -= 3 - (operation_arity(op) ? operation_arity(op) : leaf_arguments);
        }
    }
    return (int)used;
}

static void assert_refuses_damage(Scenario scenario) {
    thimble_engine *engine = load_scenario(&scenario);
    int launches = 0;
    for (uint32_t i = 0; i < engine->programs->step_count; i++) {
        PlanStep step = engine->programs->steps[i];
        if (step.kind != STEP_LAUNCH) {
            continue;
        }
        launches++;
        assert_int_equal(count_refusals(engine, &step, UINT32_MAX - 1), count_used_words(&step));
        for (uint32_t damage = 0; damage < 8; damage++) {
            assert_true(count_refusals(engine, &step, damage) > 0);
        }
        while (step.word_count-- > 0) {
            assert_int_equal(cpu_check_step(&engine->plan, engine->programs, &step, NULL),
                             THIMBLE_ERROR_ENGINE);
        }
    }
    assert_int_equal(launches, 3);
    thimble_engine_destroy(engine);
    work_destroy(scenario.work);
}

static void damaged_words_are_refused(void **state) {
    (void)state;
    assert_refuses_damage((Scenario){3, 2, ROW_AXIS, 5});
    assert_refuses_damage((Scenario){3, 2, ROW_AXIS, 5, .is_bf16 = true});
    assert_refuses_damage((Scenario){3, 2, ROW_AXIS, 5, .has_bytes = true});
}

static void damaged_chains_are_refused(void **state) {
    (void)state;
    Scenario scenario = {3, CHANNELS, .is_chain = true};
    assert_runs_rightly(scenario);
    thimble_engine *engine = load_scenario(&scenario);
    PlanStep step = engine->programs->steps[1];
    assert_int_equal(step.words[0], CPU_LAUNCH_CHAIN);
    size_t bytes = step.word_count * sizeof(uint32_t);
    uint32_t *words = memcpy(test_malloc(bytes), step.words, bytes);
    step.words = words;
    CpuChainHeader *header = (CpuChainHeader *)(words + sizeof(CpuLaunch) / sizeof(uint32_t));
    const CpuChainHeader sound = *header;
    const CpuChainHeader damaged[] = {
        {0, sound.band_rows, {sound.band_bytes[0]}},
        {CPU_LONGEST_CHAIN + 1, sound.band_rows, {sound.band_bytes[0]}},
        {2, 0, {sound.band_bytes[0]}},
        {2, sound.band_rows, {sound.band_bytes[0] + 1}}};
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        *header = damaged[i];
        assert_int_equal(cpu_check_step(&engine->plan, engine->programs, &step, NULL),
                         THIMBLE_ERROR_ENGINE);
    }
    *header = sound;
    assert_true(count_refusals(engine, &step, UINT32_MAX - 1) > 0);
    test_free(words);
    thimble_engine_destroy(engine);
    work_destroy(scenario.work);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(bands_of_rows_go_through_rings),
        SCRATCH_TEST(windows_of_channels_need_not_start_at_a_panel),
        SCRATCH_TEST(damaged_words_are_refused),
        SCRATCH_TEST(damaged_chains_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
