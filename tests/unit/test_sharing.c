// Pools and arenas that span engines and contexts.
#include "support_ledger.h"
#include "support_toy.h"

static const thimble_usage DEFAULT_USAGE;

static int64_t held(thimble_memory_use use) {
    return use.host + use.device + use.mapped;
}

static thimble_pool *create_pool(int64_t total_cap, int64_t device_cap) {
    thimble_pool *pool = NULL;
    thimble_pool_options options = {.total_cap = total_cap, .device_cap = device_cap};
    assert_ok(thimble_pool_create(&options, &pool, NULL));
    return pool;
}

static thimble_memory predict_toy(const Toy *toy, int64_t rows, int64_t columns) {
    thimble_engine *engine =
        toy_load(toy, &(thimble_engine_options){.plan_only = true, .copies_buffers = true});
    thimble_memory memory = predict_memory(engine, DEFAULT_USAGE, rows, columns);
    thimble_engine_destroy(engine);
    return memory;
}

static void a_pool_holds_exactly_the_predicted_sum(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    int64_t sum = predict_toy(&toy, 10, 64).total + predict_toy(&toy, 20, 64).total;
    for (int64_t cap = sum - 1; cap <= sum; cap++) {
        thimble_engine_options options = {.pool = create_pool(cap, 0)};
        thimble_engine *engines[] = {toy_load(&toy, &options), toy_load(&toy, &options)};
        thimble_context *first = create_context(engines[0], NULL);
        thimble_context *second = create_context(engines[1], NULL);
        assert_toy_runs(&toy, first, 10, 64);
        assert_int_equal(toy_run(&toy, second, 20, 64, NULL),
                         cap == sum ? THIMBLE_OK : THIMBLE_ERROR_OVER_CAP);
        assert_int_equal(held(thimble_pool_memory_use(options.pool)) == sum, cap == sum);

        thimble_context_trim(first);
        assert_toy_runs(&toy, second, 20, 64);
        thimble_context_destroy(first);
        thimble_context_destroy(second);
        thimble_engine_destroy(engines[0]);
        thimble_engine_destroy(engines[1]);
        assert_int_equal(held(thimble_pool_memory_use(options.pool)), 0);
        thimble_pool_destroy(options.pool);
    }
}

static void a_pool_refuses_before_anything_is_freed_or_allocated(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    thimble_memory memory = predict_toy(&toy, 10, 64);
    bool is_cuda = toy.device == THIMBLE_DEVICE_CUDA;
    Ledger ledger = {0};
    thimble_engine_options options = {.allocator = ledger_allocator(&ledger),
                                      .pool = is_cuda ? create_pool(0, memory.device)
                                                      : create_pool(memory.total, 0)};
    thimble_engine *engine = toy_load(&toy, &options);
    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(&toy, context, 10, 64);

    int requests = ledger.requests;
    thimble_error error;
    assert_int_equal(toy_run(&toy, context, 11, 64, &error), THIMBLE_ERROR_OVER_CAP);
    assert_contains(error.message, is_cuda ? "of its device cap" : "of its total cap");
    thimble_shape shape = toy_shape(11, 64);
    assert_int_equal(thimble_context_reserve(context, &(thimble_usage){&shape}, NULL),
                     THIMBLE_ERROR_OVER_CAP);
    thimble_tensor output;
    assert_ok(thimble_context_get_output(context, 0, &output, NULL));
    assert_true(toy_is_right(&toy, toy_input(10, 64).data, output.data, 640));
    assert_toy_runs(&toy, context, 10, 64);
    assert_int_equal(ledger.requests, requests);

    thimble_engine *another = NULL;
    assert_int_equal(thimble_engine_load("toy.engine", &options, &another, NULL),
                     THIMBLE_ERROR_OVER_CAP);
    assert_int_equal(ledger.peak[THIMBLE_DEVICE], is_cuda ? memory.device - memory.code : 0);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    thimble_pool_destroy(options.pool);
    assert_ledger_is_empty(&ledger);
}

static void engines_that_take_turns_need_only_the_larger_arena(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    thimble_memory small = predict_toy(&toy, 10, 64);
    thimble_memory large = predict_toy(&toy, 30, 64);
    Ledger ledger = {0};
    thimble_pool *pool = create_pool(small.total - small.activations + large.total, 0);
    thimble_arena *arena = NULL;
    thimble_arena_options arena_options = {
        .location = location_under_test(), .allocator = ledger_allocator(&ledger), .pool = pool};
    assert_ok(thimble_arena_create(&arena_options, &arena, NULL));
    thimble_engine_options options = {.pool = pool};
    thimble_engine *engines[] = {toy_load(&toy, &options), toy_load(&toy, &options)};
    thimble_context *first = create_context(engines[0], &(thimble_context_options){.arena = arena});
    thimble_context *second =
        create_context(engines[1], &(thimble_context_options){.arena = arena});

    // The first has its graph by the time that the second moves the arena.
    for (int i = 0; i < 3; i++) {
        assert_toy_runs(&toy, first, 10, 64);
    }
    assert_toy_runs(&toy, second, 30, 64);
    int requests = ledger.requests;
    for (int i = 0; i < 3; i++) {
        assert_toy_runs(&toy, first, 10, 64);
        assert_toy_runs(&toy, second, 30, 64);
    }
    assert_int_equal(thimble_arena_memory_use(arena).total_peak, large.activations);

    thimble_context_destroy(second);
    assert_toy_runs(&toy, first, 10, 64);
    assert_int_equal(ledger.requests, requests);
    assert_toy_runs(&toy, first, 9, 64);
    assert_int_equal(held(thimble_arena_memory_use(arena)), predict_toy(&toy, 9, 64).activations);
    thimble_context_destroy(first);
    assert_int_equal(held(thimble_arena_memory_use(arena)), 0);

    thimble_engine_destroy(engines[0]);
    thimble_engine_destroy(engines[1]);
    thimble_arena_destroy(arena);
    thimble_pool_destroy(pool);
    assert_ledger_is_empty(&ledger);
}

static void the_caller_can_own_the_arena(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    thimble_memory memory = predict_toy(&toy, 10, 64);
    Ledger callers = {0};
    thimble_allocator allocator = ledger_allocator(&callers);
    thimble_arena_options options = {.location = location_under_test(),
                                     .bytes = (size_t)memory.activations};
    enter_gpu();
    options.memory = allocator.allocate(&callers, options.location, options.bytes, 256);
    leave_gpu();
    thimble_arena *arena = NULL;
    assert_ok(thimble_arena_create(&options, &arena, NULL));

    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, &(thimble_context_options){.arena = arena});
    assert_toy_runs(&toy, context, 10, 64);
    assert_int_equal(held(thimble_engine_memory_use(engine)), memory.total - memory.activations);
    thimble_error error;
    assert_int_equal(toy_run(&toy, context, 11, 64, &error), THIMBLE_ERROR_OVER_CAP);
    assert_contains(error.message, "the caller's arena has");
    assert_toy_runs(&toy, context, 3, 64);

    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    thimble_arena_destroy(arena);
    enter_gpu();
    allocator.release(&callers, options.location, options.memory, options.bytes);
    leave_gpu();
}

static void assert_arena_is_refused(const thimble_engine *engine, thimble_arena_options options,
                                    const char *message) {
    thimble_arena *arena = NULL;
    thimble_context *context = NULL;
    thimble_error error;
    thimble_status status = thimble_arena_create(&options, &arena, &error);
    if (status == THIMBLE_OK) {
        thimble_context_options context_options = {.arena = arena};
        status = thimble_context_create(engine, &context_options, &context, &error);
    }
    assert_int_equal(status, THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, message);
    thimble_arena_destroy(arena);
}

static void an_arena_must_suit_its_engines(void **state) {
    (void)state;
    static _Alignas(256) char memory[512];
    Toy toy = toy_example(THIMBLE_DEVICE_CPU);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_pool *pool = create_pool(0, 0);
    assert_arena_is_refused(engine, (thimble_arena_options){.location = THIMBLE_DEVICE},
                            "a CPU engine needs an arena on the host");
    assert_arena_is_refused(engine, (thimble_arena_options){.pool = pool}, "the same pool");
    assert_arena_is_refused(engine, (thimble_arena_options){.memory = memory + 64, .bytes = 256},
                            "aligned to 256");
    assert_arena_is_refused(engine, (thimble_arena_options){.bytes = 256}, "a size but no memory");
    thimble_pool_destroy(pool);
    thimble_engine_destroy(engine);
}

static void engines_fit_a_small_pool_by_releasing_the_device_in_turn(void **state) {
    (void)state;
    Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    thimble_memory memory = predict_toy(&toy, 10, 64);
    thimble_engine_options options = {.pool = create_pool(0, memory.device)};
    thimble_engine *engines[2];
    thimble_context *contexts[2];
    for (int i = 0; i < 2; i++) {
        engines[i] = toy_load(&toy, &options);
        contexts[i] = create_context(engines[i], NULL);
        assert_ok(thimble_engine_release_device(engines[i], NULL));
    }
    for (int turn = 0; turn < 4; turn++) {
        for (int i = 0; i < 3; i++) {
            assert_toy_runs(&toy, contexts[turn % 2], 10, 64);
        }
        assert_int_equal(toy_run(&toy, contexts[1 - turn % 2], 10, 64, NULL),
                         THIMBLE_ERROR_OVER_CAP);
        assert_ok(thimble_engine_release_device(engines[turn % 2], NULL));
        thimble_memory_use use = thimble_pool_memory_use(options.pool);
        assert_int_equal(use.device + use.mapped, 0);

        thimble_tensor output;
        assert_ok(thimble_context_get_output(contexts[turn % 2], 0, &output, NULL));
        assert_true(toy_is_right(&toy, toy_input(10, 64).data, output.data, 640));
    }
    for (int i = 0; i < 2; i++) {
        thimble_context_destroy(contexts[i]);
        thimble_engine_destroy(engines[i]);
    }
    thimble_pool_destroy(options.pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(a_pool_holds_exactly_the_predicted_sum),
        ON_BOTH_DEVICES(a_pool_refuses_before_anything_is_freed_or_allocated),
        ON_BOTH_DEVICES(engines_that_take_turns_need_only_the_larger_arena),
        ON_BOTH_DEVICES(the_caller_can_own_the_arena),
        SCRATCH_TEST(an_arena_must_suit_its_engines),
        SCRATCH_TEST(engines_fit_a_small_pool_by_releasing_the_device_in_turn),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
