// A context that has states and sizes from data meets a fault at each allocation and driver call in
// turn. Once the call is made again, every result is that of a context that met none.
#include "format/checksum.h"
#include "support_ledger.h"
#include "support_onnx.h"
#include "support_toy.h"

#include <string.h>

enum {
    WIDTH = 4,
    CAPACITY = 16,
    MANY = 300
};

typedef enum Action {
    CREATE,
    RESET,
    RUN,
    TRIM_AND_RUN,
    RELEASE_AND_RUN,
    READ_STATES
} Action;

// Three runs at one shape replay a graph, and the changes in `times` move the arena.
static const struct {
    Action action;
    int64_t rows;
    int64_t times;
} SCRIPT[] = {{CREATE},     {RESET},        {RUN, 2, 1},          {RUN, 1, 2},
              {RUN, 1, 3},  {RUN, 1, MANY}, {TRIM_AND_RUN, 2, 5}, {RELEASE_AND_RUN, 1, 0},
              {READ_STATES}};

enum {
    FIRST_RUN = 2,
    LINES = sizeof SCRIPT / sizeof *SCRIPT
};

static bool fails_driver; // and not the allocator
static Ledger ledger;
static thimble_engine *engine;
static thimble_error error;

// "past" is appended to, and "sum" and "last" are replaced. The size of "found" stays on a GPU.
static void load(bool is_bounded) {
    Proto graph = {0};
    graph_add_input(&graph, "x", THIMBLE_FLOAT32, "n 4");
    graph_add_input(&graph, "times", THIMBLE_INT64, "2");
    graph_add_input(&graph, "sum", THIMBLE_FLOAT32, "1 4");
    graph_add_input(&graph, "past", THIMBLE_FLOAT32, "length 4");
    graph_add_input(&graph, "last", THIMBLE_FLOAT32, "1 4");
    graph_add_join(&graph, "past x", "present");
    graph_add_node(&graph, "total", "ReduceSum", "present", "total", NULL);
    graph_add_node(&graph, "add", "Add", "sum total", "next_sum", NULL);
    graph_add_node(&graph, "change", "Sub", "sum last", "next_last", NULL);
    graph_add_node(&graph, "repeat", "Tile", "next_last times", "wide", NULL);
    graph_add_node(&graph, "find", "NonZero", "x", "found", NULL);
    const char *const outputs[] = {"wide", "found", "next_sum", "present", "next_last"};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        graph_add_output(&graph, outputs[i]);
    }
    thimble_builder *builder = builder_of_graph(&graph);
    const thimble_state_pair pairs[] = {{"sum", "next_sum"}, {"last", "next_last"}};
    const thimble_profile_entry rows = {"x", {toy_shape(1, 4), toy_shape(1, 4), toy_shape(2, 4)}};
    assert_ok(thimble_builder_add_profile(builder, &rows, 1, NULL));
    assert_ok(
        thimble_builder_set_states(builder, &(thimble_state_options){2, pairs, CAPACITY}, NULL));
    if (is_bounded) {
        assert_ok(thimble_builder_set_bound(builder, "times", MANY, NULL));
    }
    const thimble_build_options options = {.device = device_under_test()};
    if (thimble_builder_build(builder, &options, "engine", &error) != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
    thimble_builder_destroy(builder);
    ledger = (Ledger){0};
    const thimble_engine_options loading = {.allocator = ledger_allocator(&ledger)};
    assert_ok(thimble_engine_load("engine", &loading, &engine, NULL));
}

static void add_to(uint32_t *digest, const thimble_tensor *tensor) {
    size_t bytes = thimble_type_size(tensor->type);
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        bytes *= (size_t)tensor->shape.dims[axis];
    }
    *digest = checksum_extend(*digest, tensor->data, bytes);
}

static thimble_status run(thimble_context *context, int line, uint32_t *digest) {
    const float x[2][WIDTH] = {{1, 0, (float)line, (float)(line % 2)}, {0, 2, 0, 3}};
    const int64_t times[] = {SCRIPT[line].times, 1};
    const thimble_tensor inputs[] = {
        {THIMBLE_FLOAT32, toy_shape(SCRIPT[line].rows, WIDTH), THIMBLE_HOST, x},
        {THIMBLE_INT64, {1, {2}}, THIMBLE_HOST, times}};
    for (int i = 0; i < 2; i++) {
        TRY(thimble_context_set_input(context, i, &inputs[i], &error));
    }
    TRY(thimble_context_run(context, NULL, &error));
    for (int i = 0; i < 2; i++) {
        thimble_tensor output;
        assert_ok(thimble_context_get_output(context, i, &output, NULL));
        add_to(digest, &output);
    }
    return THIMBLE_OK;
}

static thimble_status read_states(const thimble_context *context, uint32_t *digest) {
    for (int i = 0; i < 3; i++) {
        float values[CAPACITY * WIDTH];
        thimble_tensor state = {THIMBLE_FLOAT32, .data = values};
        TRY(thimble_context_read_state(context, i, values, sizeof values, &state.shape, &error));
        add_to(digest, &state);
    }
    return THIMBLE_OK;
}

static thimble_status perform(thimble_context **context, int line, uint32_t *digest) {
    *digest = 0;
    switch (SCRIPT[line].action) {
    case CREATE:
        return thimble_context_create(engine, &(thimble_context_options){1}, context, &error);
    case RESET:
        return thimble_context_reset_states(*context, &error);
    case READ_STATES:
        return read_states(*context, digest);
    case TRIM_AND_RUN:
        // Trimming cannot report a driver that refuses to clean up.
        if (!fails_driver) {
            thimble_context_trim(*context);
        }
        return run(*context, line, digest);
    case RELEASE_AND_RUN:
        TRY(thimble_engine_release_device(engine, &error));
        return run(*context, line, digest);
    default:
        return run(*context, line, digest);
    }
}

static void stop_failing(void) {
    ledger.failing_request = 0;
    if (gpu.fail_call) {
        gpu.fail_call(0, false);
    }
}

// Returns whether a call reported the fault.
static bool follow_script(uint32_t digests[LINES]) {
    thimble_context *context = NULL;
    bool has_failed = false;
    for (int line = 0; line < LINES;) {
        thimble_status status = perform(&context, line, &digests[line]);
        if (status == THIMBLE_OK) {
            line++;
            continue;
        }
        assert_false(has_failed);
        has_failed = true;
        assert_int_equal(status, THIMBLE_ERROR_MEMORY);
        stop_failing();
        if (context && strstr(error.message, "states are lost")) {
            assert_int_equal(run(context, FIRST_RUN, &digests[line]), THIMBLE_ERROR_DEVICE);
            line = FIRST_RUN - 1;
        }
    }
    stop_failing();
    thimble_context_destroy(context);
    return has_failed;
}

static long long count_calls(void) {
    return fails_driver ? gpu.read_counts().calls : ledger.requests;
}

static void fail_each_in_turn(bool is_bounded) {
    load(is_bounded);
    uint32_t right[LINES];
    long long first = count_calls();
    assert_false(follow_script(right));
    long long calls = count_calls() - first;
    const Ledger idle = ledger;

    long long reported = 0;
    for (long long call = 1; call <= calls; call++) {
        if (fails_driver) {
            gpu.fail_call(call, false);
        } else {
            ledger.failing_request = ledger.requests + (int)call;
            ledger.keeps_failing = call % 2;
        }
        uint32_t digests[LINES];
        reported += follow_script(digests);
        assert_memory_equal(digests, right, sizeof right);
        assert_memory_equal(ledger.held, idle.held, sizeof idle.held);
    }
    assert_true(reported > calls / 2);
    thimble_engine_destroy(engine);
    assert_ledger_is_empty(&ledger);
}

static void every_allocation_can_fail(void **state) {
    (void)state;
    fails_driver = false;
    fail_each_in_turn(false);
    fail_each_in_turn(true);
}

static void every_driver_call_can_fail(void **state) {
    (void)state;
    if (!gpu.fail_call) {
        skip();
    }
    fails_driver = true;
    fail_each_in_turn(false);
    fail_each_in_turn(true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(every_allocation_can_fail),
        cmocka_unit_test_setup_teardown(every_driver_call_can_fail, enter_cuda_test,
                                        leave_device_test),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
