// Plugins as the runtime's C API sees them, in a plan that is spelled out.
#include "format/plugin_step.h"
#include "support_toy.h"

#include <stdio.h>

enum {
    WORD_COUNT = PLUGIN_FIXED_WORDS + 1 + 2 * 4, // one argument, and two matrices
    NO_WORD = -1
};

static int spoiled_word = NO_WORD;

// The toy's only step adds the input to itself. This has a plugin do that.
static void call_a_plugin(Plan *plan) {
    static uint32_t operands[4];
    static uint32_t words[WORD_COUNT];
    PlanStep *step = (PlanStep *)plan->programs[0].steps;
    SizeId rows = plan->inputs[0].dims[0];
    SizeId columns = plan->inputs[0].dims[1];
    const uint32_t right[WORD_COUNT] = {
        7, 1, 1, 1, columns, THIMBLE_FLOAT32, 2, rows, columns, THIMBLE_FLOAT32, 2, rows, columns};
    for (int i = 0; i < WORD_COUNT; i++) {
        words[i] = right[i] + (i == spoiled_word ? 100000 : 0);
    }
    operands[0] = step->operands[0];
    operands[1] = step->operands[2];
    operands[2] = step->operands[3];
    operands[3] = step->operands[3];
    *step = (PlanStep){.kind = STEP_PLUGIN,
                       .name = "twice",
                       .kernel = "test.Double",
                       .operand_count = COUNT_OF(operands),
                       .operands = operands,
                       .word_count = WORD_COUNT,
                       .words = words};
}

static const Toy TOY = {.device = THIMBLE_DEVICE_CPU,
                        .step_count = 1,
                        .steps = {{TOY_INPUT, TOY_INPUT}},
                        .tamper = call_a_plugin};

static void double_row(const thimble_plugin_call *call, void *user, int64_t row, void *scratch) {
    (void)user;
    int64_t columns = call->arguments[0].size;
    float *held = scratch;
    for (int64_t i = 0; i < columns; i++) {
        held[i] = ((const float *)call->inputs[0].data)[row * columns + i];
    }
    for (int64_t i = 0; i < columns; i++) {
        ((float *)call->outputs[0].data)[row * columns + i] = 2 * held[i];
    }
}

// `user` points to the status to return.
static thimble_status run(void *user, const thimble_plugin_call *call, thimble_error *error) {
    call->for_each(call, call->outputs[0].shape.dims[0], double_row, NULL);
    snprintf(error->message, sizeof error->message, "as told");
    return *(const thimble_status *)user;
}

static thimble_status describe(void *user, thimble_plugin_node *node, thimble_error *error) {
    (void)user;
    (void)node;
    (void)error;
    fail_msg("an engine does not describe nodes");
    return THIMBLE_ERROR_INTERNAL;
}

static void an_engine_copies_its_plugins_and_reports_their_failures(void **state) {
    (void)state;
    thimble_status outcome = THIMBLE_OK;
    thimble_plugin plugin = {
        THIMBLE_PLUGIN_INTERFACE, "test", "Double", 7, describe, run, &outcome};
    thimble_engine *engine =
        toy_load(&TOY, &(thimble_engine_options){.plugin_count = 1, .plugins = &plugin});
    plugin.run = NULL;
    thimble_context *context = create_context(engine, &(thimble_context_options){.threads = 3});
    assert_toy_runs(&TOY, context, 100, 1000);

    thimble_error error;
    thimble_tensor output;
    outcome = THIMBLE_ERROR_OVER_CAP;
    assert_int_equal(thimble_context_run(context, NULL, &error), outcome);
    assert_string_equal(error.message, "the plugin test.Double failed at step \"twice\": as told");
    assert_int_equal(thimble_context_get_output(context, 0, &output, NULL), THIMBLE_ERROR_ARGUMENT);
    outcome = THIMBLE_OK;
    assert_toy_runs(&TOY, context, 0, 1000);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void a_faulty_list_of_plugins_is_refused(void **state) {
    (void)state;
    const thimble_plugin faulty[] = {
        {0, "test", "Double", 7, describe, run},
        {THIMBLE_PLUGIN_INTERFACE, "test", NULL, 7, describe, run},
        {THIMBLE_PLUGIN_INTERFACE, "test", "Double", 7, NULL, run},
        {THIMBLE_PLUGIN_INTERFACE, "test", "Double", 7, describe, run, .future[0] = 1},
    };
    toy_write(&TOY, "toy.engine");
    for (size_t i = 0; i <= COUNT_OF(faulty); i++) {
        thimble_engine *engine = NULL;
        thimble_engine_options options = {.plugin_count = 1,
                                          .plugins = i < COUNT_OF(faulty) ? &faulty[i] : NULL};
        assert_int_equal(thimble_engine_load("toy.engine", &options, &engine, NULL),
                         THIMBLE_ERROR_ARGUMENT);
    }
}

static void every_word_of_a_call_is_checked(void **state) {
    (void)state;
    for (spoiled_word = PLUGIN_WORD_INPUTS; spoiled_word < WORD_COUNT; spoiled_word++) {
        thimble_error error;
        assert_int_equal(toy_try_write(&TOY, "toy.engine", &error), THIMBLE_ERROR_INTERNAL);
        assert_contains(error.message, "no valid call of a plugin");
    }
    spoiled_word = NO_WORD;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_engine_copies_its_plugins_and_reports_their_failures),
        SCRATCH_TEST(a_faulty_list_of_plugins_is_refused),
        SCRATCH_TEST(every_word_of_a_call_is_checked),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
