// Checking a model, following and cancelling a build, limiting scratch, and cancelling a run.
#include "base/element.h"
#include "base/path.h"
#include "base/system.h"
#include "support_onnx.h"
#include "support_scratch.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

static const thimble_device DEVICES[] = {THIMBLE_DEVICE_CPU, THIMBLE_DEVICE_CUDA};

static thimble_error error;

static void assert_ok(thimble_status status) {
    if (status != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
}

static thimble_builder *product_builder(Proto *model) {
    graph_add_input(model, "a", THIMBLE_FLOAT32, "n 3");
    graph_add_input(model, "b", THIMBLE_FLOAT32, "k 5");
    graph_add_node(model, "first", "Relu", "a", "positive", NULL);
    graph_add_node(model, "product", "MatMul", "positive b", "y", NULL);
    graph_add_output(model, "y");
    return builder_of_graph(model);
}

// ---- Checking ----

static void a_check_infers_the_outputs_from_the_choices_so_far(void **state) {
    (void)state;
    Proto model = {0};
    thimble_builder *builder = product_builder(&model);
    const thimble_port *open = NULL;
    const thimble_port *fixed = NULL;
    int count = 0;
    assert_ok(thimble_builder_check(builder, &open, &count, &error));
    assert_ok(thimble_builder_set_shape(builder, "a", &(thimble_shape){2, {7, 3}}, &error));
    assert_ok(thimble_builder_check(builder, &fixed, NULL, &error));

    assert_int_equal(count, 1);
    assert_string_equal(open->name, "y");
    assert_int_equal(open->type, THIMBLE_FLOAT32);
    assert_int_equal(open->shape.rank, 2);
    assert_int_equal(open->shape.dims[0], THIMBLE_UNKNOWN);
    assert_int_equal(open->shape.dims[1], 5);
    assert_int_equal(fixed->shape.dims[0], 7);
    thimble_builder_destroy(builder);
}

static void the_failed_node_is_that_of_the_last_call(void **state) {
    (void)state;
    Proto model = {0};
    thimble_builder *builder = product_builder(&model);
    assert_null(thimble_builder_failed_node(builder));
    assert_ok(thimble_builder_set_shape(builder, "b", &(thimble_shape){2, {4, 5}}, &error));
    assert_int_not_equal(thimble_builder_check(builder, NULL, NULL, &error), THIMBLE_OK);
    assert_string_equal(thimble_builder_failed_node(builder), "product");
    const thimble_build_options options = {THIMBLE_DEVICE_CPU};
    assert_int_not_equal(thimble_builder_build(builder, &options, "e", &error), THIMBLE_OK);
    assert_string_equal(thimble_builder_failed_node(builder), "product");

    assert_ok(thimble_builder_set_shape(builder, "b", &(thimble_shape){2, {3, 5}}, &error));
    assert_int_equal(thimble_builder_build(builder, &options, "absent/e", &error),
                     THIMBLE_ERROR_FILE);
    assert_null(thimble_builder_failed_node(builder));
    thimble_builder_destroy(builder);
}

static void ports_of_other_types_are_converted(void **state) {
    (void)state;
    Proto model = {0};
    graph_add_input(&model, "table", THIMBLE_FLOAT32, "3");
    graph_add_input(&model, "index", THIMBLE_INT64, "n");
    graph_add_node(&model, "pick", "Gather", "table index", "picked", NULL);
    graph_add_node(&model, "square", "Mul", "picked picked", "y", NULL);
    graph_add_output(&model, "y");
    graph_add_output(&model, "picked");
    thimble_builder *builder = builder_of_graph(&model);
    assert_ok(thimble_builder_set_input_type(builder, "table", THIMBLE_FLOAT16, &error));
    assert_ok(thimble_builder_set_input_type(builder, "index", THIMBLE_INT32, &error));
    assert_ok(thimble_builder_set_output_type(builder, "y", THIMBLE_FLOAT64, &error));
    assert_ok(thimble_builder_set_output_type(builder, "y", THIMBLE_FLOAT16, &error));

    const uint16_t table[] = {float_to_float16(1.5F), float_to_float16(-3), float_to_float16(300)};
    const int32_t index[] = {1, -1, 0};
    const thimble_tensor inputs[] = {{THIMBLE_FLOAT16, {1, {3}}, THIMBLE_HOST, table},
                                     {THIMBLE_INT32, {1, {3}}, THIMBLE_HOST, index}};
    const uint16_t squares[] = {float_to_float16(9), float_to_float16(INFINITY),
                                float_to_float16(2.25F)};
    const float picked[] = {-3, 300, 1.5F};
    for (size_t i = 0; i < COUNT_OF(DEVICES); i++) {
        thimble_engine *engine = NULL;
        thimble_context *context = NULL;
        thimble_tensor output;
        assert_ok(
            thimble_builder_build(builder, &(thimble_build_options){DEVICES[i]}, "e", &error));
        assert_ok(thimble_engine_load("e", NULL, &engine, &error));
        assert_ok(thimble_context_create(engine, NULL, &context, &error));
        assert_ok(thimble_context_set_input(context, 0, &inputs[0], &error));
        assert_ok(thimble_context_set_input(context, 1, &inputs[1], &error));
        assert_ok(thimble_context_run(context, NULL, &error));
        assert_ok(thimble_context_get_output(context, 0, &output, &error));
        assert_int_equal(output.type, THIMBLE_FLOAT16);
        assert_memory_equal(output.data, squares, sizeof squares);
        assert_ok(thimble_context_get_output(context, 1, &output, &error));
        assert_memory_equal(output.data, picked, sizeof picked);
        thimble_context_destroy(context);
        thimble_engine_destroy(engine);
    }
    thimble_builder_destroy(builder);
}

static void a_type_that_would_lose_values_is_refused(void **state) {
    (void)state;
    Proto model = {0};
    thimble_builder *builder = product_builder(&model);
    assert_int_equal(thimble_builder_set_input_type(builder, "a", THIMBLE_INT8, &error),
                     THIMBLE_ERROR_UNSUPPORTED);
    assert_int_equal(thimble_builder_set_output_type(builder, "z", THIMBLE_FLOAT16, &error),
                     THIMBLE_ERROR_ARGUMENT);
    assert_non_null(strstr(error.message, "its outputs are: \"y\""));
    assert_ok(thimble_builder_set_output_type(builder, "y", THIMBLE_INT32, &error));
    assert_int_equal(thimble_builder_check(builder, NULL, NULL, &error), THIMBLE_ERROR_UNSUPPORTED);
    assert_ok(thimble_builder_set_output_type(builder, "y", THIMBLE_FLOAT32, &error));
    assert_ok(thimble_builder_check(builder, NULL, NULL, &error));
    thimble_builder_destroy(builder);
}

static void an_empty_cache_directory_means_no_cache(void **state) {
    (void)state;
    Proto model = {0};
    thimble_builder *builder = product_builder(&model);
    const thimble_build_options options = {THIMBLE_DEVICE_CPU, .cache_directory = ""};
    thimble_cached_engine cached;
    assert_ok(thimble_builder_build_cached(builder, &options, &cached, &error));
    assert_true(cached.is_temporary);
    thimble_cached_engine_release(&cached, false);
    thimble_builder_destroy(builder);
}

static void a_format_changes_the_port_and_comes_before_a_shape(void **state) {
    (void)state;
    Proto model = {0};
    graph_add_input(&model, "x", THIMBLE_FLOAT32, "n 3 4 6");
    graph_add_input(&model, "z", THIMBLE_FLOAT32, "n 3 4 6");
    graph_add_node(&model, "sum", "Add", "x z", "y", NULL);
    graph_add_output(&model, "y");
    thimble_builder *builder = builder_of_graph(&model);
    const thimble_input_format nv12 = {THIMBLE_PIXELS_NV12};
    assert_ok(thimble_builder_set_input_format(builder, "x", &nv12, &error));
    int count = 0;
    const thimble_port *x = thimble_builder_inputs(builder, &count);
    assert_int_equal(x->type, THIMBLE_UINT8);
    assert_int_equal(x->shape.rank, 3);
    assert_memory_equal(x->shape.dims, ((int64_t[]){THIMBLE_UNKNOWN, 6, 6}), 3 * sizeof(int64_t));

    assert_ok(thimble_builder_set_shape(builder, "z", &(thimble_shape){4, {1, 3, 4, 6}}, &error));
    assert_int_equal(thimble_builder_set_input_format(builder, "z", &nv12, &error),
                     THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, "before any shape");
    thimble_builder_destroy(builder);
}

// ---- Progress ----

typedef struct Watcher {
    int calls;
    int cancels_at; // the call, from 1; 0 for never
    bool saw_kernels_done;
} Watcher;

static bool watch(void *user, const char *stage, int64_t done, int64_t total) {
    Watcher *watcher = user;
    assert_in_range(done, 0, total);
    watcher->saw_kernels_done |= strcmp(stage, "compiling kernels") == 0 && done == total;
    return ++watcher->calls != watcher->cancels_at;
}

static void a_build_can_be_cancelled_at_each_report(void **state) {
    (void)state;
    Proto model = {0};
    thimble_builder *builder = product_builder(&model);
    assert_ok(thimble_builder_set_shape(builder, "a", &(thimble_shape){2, {2, 3}}, &error));
    assert_ok(thimble_builder_set_shape(builder, "b", &(thimble_shape){2, {3, 5}}, &error));
    const thimble_build_options variants[] = {{THIMBLE_DEVICE_CPU, .budget = 1 << 20},
                                              {THIMBLE_DEVICE_CUDA, .cache_directory = "cache"}};
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        Watcher whole = {0};
        thimble_build_options options = variants[i];
        options.progress = (thimble_progress){watch, &whole};
        assert_ok(thimble_builder_build(builder, &options, "whole", &error));
        assert_true(whole.calls > 0);
        assert_int_equal(whole.saw_kernels_done, options.device == THIMBLE_DEVICE_CUDA);
        for (int call = 1;; call++) {
            Watcher watcher = {.cancels_at = call};
            options.progress.user = &watcher;
            thimble_status status = thimble_builder_build(builder, &options, "cut", &error);
            if (watcher.calls < call) {
                assert_ok(status);
                break;
            }
            assert_int_equal(status, THIMBLE_ERROR_CANCELLED);
            assert_int_equal(watcher.calls, call);
            assert_false(path_exists("cut"));
        }
        os_remove("cut");
    }
    thimble_builder_destroy(builder);
}

// ---- Scratch ----

// For a model of one node, activations are scratch.
static int64_t scratch_of(thimble_builder *builder, const thimble_build_options *options) {
    assert_ok(thimble_builder_build(builder, options, "engine", &error));
    thimble_engine *engine = NULL;
    thimble_memory memory;
    assert_ok(thimble_engine_load("engine", &(thimble_engine_options){.plan_only = true}, &engine,
                                  &error));
    assert_ok(
        thimble_engine_predict(engine, &(thimble_usage){.threads = 1}, &memory, NULL, &error));
    thimble_engine_destroy(engine);
    return memory.activations;
}

static void a_limit_keeps_a_long_sum_in_one_kernel(void **state) {
    (void)state;
    Proto model = {0};
    graph_add_input(&model, "x", THIMBLE_FLOAT32, "1000000");
    graph_add_node(&model, "sum", "ReduceSum", "x", "y", NULL);
    graph_add_output(&model, "y");
    thimble_builder *builder = builder_of_graph(&model);
    thimble_build_options options = {THIMBLE_DEVICE_CUDA, .cache_directory = "cache"};
    int64_t unlimited = scratch_of(builder, &options);
    assert_true(unlimited > 0);
    options.scratch_limit = unlimited;
    assert_int_equal(scratch_of(builder, &options), unlimited);
    options.scratch_limit = 1;
    assert_int_equal(scratch_of(builder, &options), 0);
    thimble_builder_destroy(builder);
}

static void a_limit_that_cannot_be_met_names_the_node_and_the_budget(void **state) {
    (void)state;
    Proto model = {0};
    graph_add_input(&model, "x", THIMBLE_FLOAT32, "1 16 24 24");
    graph_add_input(&model, "w", THIMBLE_FLOAT32, "16 16 3 3");
    graph_add_node(&model, "layer", "Conv", "x w", "y", NULL);
    graph_add_output(&model, "y");
    thimble_builder *builder = builder_of_graph(&model);
    static float weights[16 * 16 * 3 * 3];
    for (size_t i = 0; i < sizeof weights / sizeof *weights; i++) {
        weights[i] = 1 / (float)(i + 3); // like trained ones, so that Winograd's method is used
    }
    const thimble_tensor pinned = {THIMBLE_FLOAT32, {4, {16, 16, 3, 3}}, THIMBLE_HOST, weights};
    assert_ok(thimble_builder_pin(builder, "w", &pinned, &error));
    thimble_build_options options = {THIMBLE_DEVICE_CPU, .cache_directory = "cache"};
    options.scratch_limit = scratch_of(builder, &options) / 2;
    assert_in_range(scratch_of(builder, &options), 1, options.scratch_limit);

    // The engine that is in the cache, for another limit, must not be taken.
    thimble_cached_engine cached;
    assert_ok(thimble_builder_build_cached(builder, &options, &cached, &error));
    options.scratch_limit = 1;
    for (options.budget = 0; options.budget <= 1 << 24; options.budget += 1 << 24) {
        assert_int_equal(thimble_builder_build_cached(builder, &options, &cached, &error),
                         THIMBLE_ERROR_OVER_CAP);
        assert_contains(error.message, "\"layer\"");
        assert_contains(error.message, "`budget`");
    }
    thimble_builder_destroy(builder);
}

// ---- Cancelling a run ----

// Doubles x until `again` is false, which the loop never changes, or for `rounds`.
static thimble_builder *loop_builder(Proto *model) {
    Proto body = {0};
    graph_add_input(&body, "round", THIMBLE_INT64, "");
    graph_add_input(&body, "condition", THIMBLE_BOOL, "");
    graph_add_input(&body, "value", THIMBLE_FLOAT32, "1");
    graph_add_node(&body, "keep", "Identity", "condition", "same", NULL);
    graph_add_node(&body, "double", "Add", "value value", "twice", NULL);
    graph_add_output(&body, "same");
    graph_add_output(&body, "twice");
    graph_add_input(model, "rounds", THIMBLE_INT64, "");
    graph_add_input(model, "again", THIMBLE_BOOL, "");
    graph_add_input(model, "x", THIMBLE_FLOAT32, "1");
    graph_add_node(model, "loop", "Loop", "rounds again x", "y", &body);
    graph_add_output(model, "y");
    return builder_of_graph(model);
}

typedef struct Canceller {
    thimble_context *context;
    atomic_bool run_has_ended;
} Canceller;

static void cancel_until_ended(void *argument) {
    Canceller *canceller = argument;
    while (!canceller->run_has_ended) {
        thimble_context_cancel(canceller->context);
        thread_yield();
    }
}

static thimble_status run_loop(thimble_context *context, int64_t rounds) {
    const bool again = true;
    const float one = 1;
    const thimble_tensor inputs[] = {{THIMBLE_INT64, {0}, THIMBLE_HOST, &rounds},
                                     {THIMBLE_BOOL, {0}, THIMBLE_HOST, &again},
                                     {THIMBLE_FLOAT32, {1, {1}}, THIMBLE_HOST, &one}};
    for (int i = 0; i < (int)COUNT_OF(inputs); i++) {
        assert_ok(thimble_context_set_input(context, i, &inputs[i], &error));
    }
    return thimble_context_run(context, NULL, &error);
}

static void an_endless_loop_is_cancelled_and_the_context_runs_again(void **state) {
    (void)state;
    Proto model = {0};
    thimble_builder *builder = loop_builder(&model);
    for (size_t i = 0; i < COUNT_OF(DEVICES); i++) {
        thimble_engine *engine = NULL;
        Canceller canceller = {0};
        assert_ok(
            thimble_builder_build(builder, &(thimble_build_options){DEVICES[i]}, "e", &error));
        assert_ok(thimble_engine_load("e", NULL, &engine, &error));
        assert_ok(thimble_context_create(engine, NULL, &canceller.context, &error));

        Thread thread;
        assert_true(thread_start(&thread, cancel_until_ended, &canceller));
        thimble_status status = run_loop(canceller.context, INT64_MAX);
        canceller.run_has_ended = true;
        thread_join(&thread);
        assert_int_equal(status, THIMBLE_ERROR_CANCELLED);
        thimble_tensor y;
        assert_int_not_equal(thimble_context_get_output(canceller.context, 0, &y, NULL),
                             THIMBLE_OK);

        thimble_context_cancel(canceller.context);
        assert_ok(run_loop(canceller.context, 5));
        assert_ok(thimble_context_get_output(canceller.context, 0, &y, &error));
        assert_true(*(const float *)y.data == 32);
        thimble_context_destroy(canceller.context);
        thimble_engine_destroy(engine);
    }
    thimble_builder_destroy(builder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_check_infers_the_outputs_from_the_choices_so_far),
        SCRATCH_TEST(the_failed_node_is_that_of_the_last_call),
        SCRATCH_TEST(ports_of_other_types_are_converted),
        SCRATCH_TEST(a_type_that_would_lose_values_is_refused),
        SCRATCH_TEST(an_empty_cache_directory_means_no_cache),
        SCRATCH_TEST(a_format_changes_the_port_and_comes_before_a_shape),
        SCRATCH_TEST(a_build_can_be_cancelled_at_each_report),
        SCRATCH_TEST(a_limit_keeps_a_long_sum_in_one_kernel),
        SCRATCH_TEST(a_limit_that_cannot_be_met_names_the_node_and_the_budget),
        SCRATCH_TEST(an_endless_loop_is_cancelled_and_the_context_runs_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
