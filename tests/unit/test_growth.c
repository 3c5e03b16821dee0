// Memory that follows a size with no bound, and the ways to receive such an output.
#include "support_ledger.h"
#include "support_onnx.h"
#include "support_toy.h"

#include <math.h>
#include <string.h>

enum {
    WIDTH = 4,
    FEW = 50,
    MANY = 3000,
    MANY_BYTES = sizeof(float) * MANY * WIDTH
};

static thimble_error error;
static float x[WIDTH] = {0, 1, 2, 3};
static int64_t times;
static float room[MANY * WIDTH];

// Repeats the softmax of x, which is alive while the rest is given room, and scales the sum to 1.
static thimble_engine *load_repeater(const thimble_engine_options *loading, int64_t bound) {
    Proto graph = {0};
    graph_add_input(&graph, "x", THIMBLE_FLOAT32, "4");
    graph_add_input(&graph, "times", THIMBLE_INT64, "1");
    graph_add_input(&graph, "axis", THIMBLE_INT64, "");
    graph_add_node(&graph, "first", "Softmax", "x", "share", NULL);
    graph_add_node(&graph, "repeat", "Tile", "share times", "wide", NULL);
    graph_add_node(&graph, "add", "CumSum", "wide axis", "sums", NULL);
    graph_add_node(&graph, "largest", "ReduceMax", "sums", "total", NULL);
    graph_add_node(&graph, "scale", "Div", "wide total", "y", NULL);
    graph_add_output(&graph, "y");
    thimble_builder *builder = builder_of_graph(&graph);
    const thimble_tensor axis = {THIMBLE_INT64, .data = &(int64_t){0}};
    assert_ok(thimble_builder_pin(builder, "axis", &axis, NULL));
    if (bound > 0) {
        const thimble_profile_entry values = {"times", {{1, {0}}, {1, {FEW}}, {1, {bound}}}};
        assert_ok(thimble_builder_add_profile(builder, &values, 1, NULL));
    }
    const thimble_build_options options = {.device = device_under_test()};
    assert_ok(thimble_builder_build(builder, &options, "engine", NULL));
    thimble_builder_destroy(builder);
    thimble_engine *engine = NULL;
    assert_ok(thimble_engine_load("engine", loading, &engine, NULL));
    return engine;
}

static void set_inputs(thimble_context *context, int64_t count) {
    times = count;
    const thimble_tensor inputs[] = {{THIMBLE_FLOAT32, {1, {WIDTH}}, THIMBLE_HOST, x},
                                     {THIMBLE_INT64, {1, {1}}, THIMBLE_HOST, &times}};
    for (int i = 0; i < 2; i++) {
        assert_ok(thimble_context_set_input(context, i, &inputs[i], NULL));
    }
}

// If the run succeeds, its output must be right.
static thimble_status run(thimble_context *context, int64_t count) {
    set_inputs(context, count);
    thimble_tensor y;
    thimble_status status = thimble_context_run(context, NULL, &error);
    if (status != THIMBLE_OK) {
        return status;
    }
    assert_ok(thimble_context_get_output(context, 0, &y, NULL));
    assert_int_equal(y.shape.dims[0], count * WIDTH);
    double sum = exp(0) + exp(1) + exp(2) + exp(3);
    for (int i = 0; i < count * WIDTH; i++) {
        double expected = exp(i % WIDTH) / sum / (double)count;
        assert_true(fabs(((const float *)y.data)[i] / expected - 1) < 1e-3);
    }
    return THIMBLE_OK;
}

static int64_t held_in(const Ledger *ledger) {
    return ledger->held[THIMBLE_HOST] + ledger->held[THIMBLE_DEVICE];
}

static void memory_follows_the_size_and_a_steady_run_allocates_nothing(void **state) {
    (void)state;
    Ledger ledger = {0};
    thimble_engine *engine =
        load_repeater(&(thimble_engine_options){.allocator = ledger_allocator(&ledger)}, 0);
    const thimble_engine_info *info = thimble_engine_get_info(engine);
    assert_int_equal(info->unbounded_size_count, 1);
    assert_string_equal(info->unbounded_sizes[0], "times");
    thimble_context *context = create_context(engine, NULL);
    assert_ok(run(context, FEW));
    int64_t little = held_in(&ledger);
    assert_ok(run(context, MANY));
    int64_t much = held_in(&ledger);
    assert_in_range(much - little, MANY_BYTES, 4 * MANY_BYTES);

    int requests = ledger.requests;
    assert_ok(run(context, MANY));
    assert_ok(run(context, MANY - MANY / 10));
    assert_int_equal(ledger.requests, requests);
    assert_ok(run(context, FEW));
    assert_int_equal(held_in(&ledger), little);
    assert_ok(run(context, 0));

    assert_ok(thimble_context_reserve(context, &(thimble_usage){0}, NULL));
    assert_ok(run(context, MANY));
    requests = ledger.requests;
    assert_ok(run(context, FEW));
    assert_ok(run(context, MANY));
    assert_int_equal(ledger.requests, requests);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    assert_ledger_is_empty(&ledger);
}

static void a_context_outlives_any_allocation_that_fails_in_a_run(void **state) {
    (void)state;
    Ledger ledger = {0};
    thimble_engine *engine =
        load_repeater(&(thimble_engine_options){.allocator = ledger_allocator(&ledger)}, 0);
    thimble_context *context = create_context(engine, NULL);
    thimble_status status = THIMBLE_ERROR_MEMORY;
    for (int skipped = 0; status != THIMBLE_OK; skipped++) {
        assert_ok(run(context, FEW));
        ledger.failing_request = ledger.requests + 1 + skipped;
        status = run(context, MANY);
        assert_true(status == THIMBLE_OK || status == THIMBLE_ERROR_MEMORY);
        ledger.failing_request = 0;
    }
    assert_true(ledger.refusals >= 2);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    assert_ledger_is_empty(&ledger);
}

static void a_pools_cap_holds(void **state) {
    (void)state;
    const thimble_pool_options capping = {.total_cap = 1 << 22};
    thimble_pool *pool = NULL;
    assert_ok(thimble_pool_create(&capping, &pool, NULL));
    thimble_engine *engine = load_repeater(&(thimble_engine_options){.pool = pool}, 0);
    thimble_context *context = create_context(engine, &(thimble_context_options){.threads = 1});
    assert_int_equal(run(context, 1 << 20), THIMBLE_ERROR_OVER_CAP);
    assert_ok(run(context, FEW));
    assert_true(thimble_pool_memory_use(pool).total_peak <= capping.total_cap);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    thimble_pool_destroy(pool);
}

static void *give_room(const thimble_output_request *request) {
    int *calls = request->user;
    ++*calls;
    assert_int_equal(request->shape.dims[0], times * WIDTH);
    assert_int_equal(request->bytes, (size_t)times * sizeof x);
    return request->bytes <= sizeof room ? room : NULL;
}

static void an_output_goes_to_an_allocator_or_to_a_buffer_that_is_large_enough(void **state) {
    (void)state;
    thimble_engine *engine = load_repeater(NULL, 0);
    thimble_context *context = create_context(engine, NULL);
    thimble_shape shape;
    set_inputs(context, FEW);
    assert_ok(thimble_context_output_shape(context, 0, &shape, NULL));
    assert_int_equal(shape.dims[0], THIMBLE_UNKNOWN);

    int calls = 0;
    const thimble_output_allocator allocator = {give_room, &calls, THIMBLE_HOST};
    assert_ok(thimble_context_set_output_allocator(context, 0, &allocator, NULL));
    assert_int_equal(run(context, MANY + 1), THIMBLE_ERROR_MEMORY);
    assert_ok(run(context, MANY));
    assert_int_equal(calls, 2);
    assert_true(room[MANY * WIDTH - 1] > 0);

    memset(room, 0, sizeof room);
    assert_ok(thimble_context_set_output(context, 0, room, FEW * sizeof x, THIMBLE_HOST, NULL));
    assert_int_not_equal(run(context, FEW + 1), THIMBLE_OK);
    assert_ok(run(context, FEW));
    assert_true(room[FEW * WIDTH - 1] > 0 && room[(size_t)FEW * WIDTH] == 0);
    assert_int_equal(calls, 2);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void a_range_makes_memory_and_shapes_predictable(void **state) {
    (void)state;
    Ledger ledger = {0};
    const thimble_engine_options loading = {.allocator = ledger_allocator(&ledger),
                                            .copies_buffers = true};
    thimble_engine *engine = load_repeater(&loading, MANY);
    thimble_memory memory;
    const thimble_usage usage = {.threads = 1, .input_owner = THIMBLE_INPUT_OWNER_CALLER};
    assert_ok(thimble_engine_predict(engine, &usage, &memory, NULL, NULL));
    thimble_context *context = create_context(engine, &(thimble_context_options){.threads = 1});
    assert_ok(run(context, FEW));
    assert_ok(run(context, MANY));
    assert_int_equal(memory.total, ledger.total_peak + thimble_engine_memory_use(engine).mapped);
    assert_int_equal(run(context, MANY + 1), THIMBLE_ERROR_SHAPE);
    assert_contains(error.message, "times");

    thimble_shape shape;
    assert_int_equal(thimble_context_forecast_shape(context, 0, &shape, NULL), THIMBLE_ERROR_SHAPE);
    set_inputs(context, FEW);
    assert_ok(thimble_context_forecast_shape(context, 0, &shape, NULL));
    assert_int_equal(shape.dims[0], FEW * WIDTH);
    room[(size_t)FEW * WIDTH] = -1;
    assert_ok(thimble_context_set_output(context, 0, room, FEW * sizeof x, THIMBLE_HOST, NULL));
    assert_int_equal(run(context, FEW + 1), THIMBLE_ERROR_ARGUMENT);
    assert_ok(run(context, FEW));
    assert_true(room[(size_t)FEW * WIDTH] == -1);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(memory_follows_the_size_and_a_steady_run_allocates_nothing),
        ON_BOTH_DEVICES(a_context_outlives_any_allocation_that_fails_in_a_run),
        ON_BOTH_DEVICES(a_pools_cap_holds),
        ON_BOTH_DEVICES(an_output_goes_to_an_allocator_or_to_a_buffer_that_is_large_enough),
        ON_BOTH_DEVICES(a_range_makes_memory_and_shapes_predictable),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
