// Each allocation and each driver call fails in turn. The error is clear, the same call then
// succeeds, and nothing leaks.
#include "support_ledger.h"
#include "support_toy.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum Stage {
    CREATE_POOL,
    CREATE_ARENA,
    LOAD,
    CREATE_CONTEXTS,
    RUN_SMALL,
    RUN_LARGE,
    RUN_IN_SHARED_ARENA,
    RUN_SMALL_AGAIN,
    RESERVE,
    TIME,
    RELEASE_AND_RUN,
    STAGE_COUNT
} Stage;

typedef struct Session {
    const Toy *toy;
    Ledger ledger;
    thimble_pool *pool;
    thimble_arena *arena;
    thimble_engine *engine;
    thimble_context *context;
    thimble_context *sharer;
} Session;

static thimble_status run_until_replayed(const Session *session, thimble_context *context,
                                         int64_t rows, thimble_error *error) {
    TRY(toy_run(session->toy, context, rows, 20, error));
    return toy_run(session->toy, context, rows, 20, error);
}

static thimble_status create_contexts(Session *session, thimble_error *error) {
    thimble_context_options options = {.threads = 2};
    if (!session->context) {
        TRY(thimble_context_create(session->engine, &options, &session->context, error));
    }
    options.arena = session->arena;
    return thimble_context_create(session->engine, &options, &session->sharer, error);
}

static thimble_status perform(Session *session, Stage stage, thimble_error *error) {
    thimble_allocator allocator = ledger_allocator(&session->ledger);
    thimble_pool_options pool = {.total_cap = 1 << 20, .allocator = allocator};
    thimble_arena_options arena = {
        .location = location_under_test(), .allocator = allocator, .pool = session->pool};
    thimble_engine_options engine = {.allocator = allocator, .pool = session->pool};
    thimble_shape shape = toy_shape(8, 20);
    double milliseconds[2];
    switch (stage) {
    case CREATE_POOL:
        return thimble_pool_create(&pool, &session->pool, error);
    case CREATE_ARENA:
        return thimble_arena_create(&arena, &session->arena, error);
    case LOAD:
        return thimble_engine_load("toy.engine", &engine, &session->engine, error);
    case CREATE_CONTEXTS:
        return create_contexts(session, error);
    case RUN_LARGE:
        return run_until_replayed(session, session->context, 4, error);
    case RUN_IN_SHARED_ARENA:
        return toy_run(session->toy, session->sharer, 1, 20, error);
    case RESERVE:
        return thimble_context_reserve(session->context, &(thimble_usage){&shape}, error);
    case TIME:
        TRY(toy_run(session->toy, session->context, 1, 20, error)); // reserving moved the input
        return thimble_context_time_runs(session->context, 2, milliseconds, error);
    case RELEASE_AND_RUN:
        TRY(thimble_engine_release_device(session->engine, error));
        return toy_run(session->toy, session->context, 1, 20, error);
    default:
        return toy_run(session->toy, session->context, 1, 20, error);
    }
}

static void stop_failing(Session *session) {
    session->ledger.failing_request = 0;
    if (gpu.fail_call) {
        gpu.fail_call(0, false);
    }
}

// Returns whether a call reported the fault.
static bool live_through_fault(Session *session) {
    bool has_failed = false;
    for (Stage stage = 0; stage < STAGE_COUNT; stage++) {
        thimble_error error = {0};
        thimble_status status = perform(session, stage, &error);
        if (status == THIMBLE_OK) {
            continue;
        }
        assert_false(has_failed);
        has_failed = true;
        assert_int_equal(status, THIMBLE_ERROR_MEMORY);
        assert_int_equal(error.status, status);
        assert_contains(error.message, "memory");
        stop_failing(session);
        if (stage > RUN_SMALL) {
            assert_toy_runs(session->toy, session->context, 1, 20);
        }
        assert_ok(perform(session, stage, NULL));
    }
    stop_failing(session);
    thimble_context_destroy(session->sharer);
    thimble_context_destroy(session->context);
    thimble_engine_destroy(session->engine);
    thimble_arena_destroy(session->arena);
    thimble_memory_use use = thimble_pool_memory_use(session->pool);
    assert_int_equal(use.host + use.device + use.mapped, 0);
    thimble_pool_destroy(session->pool);
    assert_ledger_is_empty(&session->ledger);
    return has_failed;
}

static void every_allocation_can_fail(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    toy_write(&toy, "toy.engine");
    Session clean = {.toy = &toy};
    assert_false(live_through_fault(&clean));
    assert_true(clean.ledger.requests > 10);
    for (int request = 1; request <= clean.ledger.requests; request++) {
        for (int keeps_failing = 0; keeps_failing < 2; keeps_failing++) {
            Session session = {&toy, {.failing_request = request, .keeps_failing = keeps_failing}};
            assert_true(live_through_fault(&session));
        }
    }
}

static void every_driver_call_can_fail(void **state) {
    (void)state;
    if (!gpu.fail_call) {
        skip();
    }
    Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    toy.shared_bytes = 64;
    toy_write(&toy, "toy.engine");
    thimble_gpu_info info;
    assert_ok(thimble_gpu_query(0, &info, NULL)); // the driver starts only once
    StandinCounts before = gpu.read_counts();
    assert_false(live_through_fault(&(Session){.toy = &toy}));
    long long calls = gpu.read_counts().calls - before.calls;

    long long reported = 0;
    for (long long call = 1; call <= calls; call++) {
        for (int keeps_failing = 0; keeps_failing < 2; keeps_failing++) {
            gpu.fail_call(call, keeps_failing);
            reported += live_through_fault(&(Session){.toy = &toy});
            StandinCounts after = gpu.read_counts();
            assert_int_equal(after.live_objects, before.live_objects);
            assert_int_equal(after.live_allocations, before.live_allocations);
            assert_int_equal(after.context_references, before.context_references);
        }
    }
    // The others were in making a graph, which a run can do without.
    assert_in_range(reported, calls, 2 * calls - 1);
}

static void a_fault_that_ruins_the_cuda_context_has_its_own_status(void **state) {
    (void)state;
    if (!gpu.fail_call) {
        skip();
    }
    Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    Ledger ledger = {0};
    thimble_engine *engine =
        toy_load(&toy, &(thimble_engine_options){.allocator = ledger_allocator(&ledger)});
    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(&toy, context, 1, 20);

    thimble_error error;
    setenv("THIMBLE_STANDIN_FAIL_RESULT", "700", 1); // an illegal address
    gpu.fail_call(2, false);
    assert_int_equal(toy_run(&toy, context, 1, 20, &error), THIMBLE_ERROR_DEVICE_LOST);
    assert_contains(error.message, "must be restarted");
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    assert_ledger_is_empty(&ledger);
    unsetenv("THIMBLE_STANDIN_FAIL_RESULT");
}

// The first result keeps room for its elements, but not for their bytes.
static void shrink_the_first_result(Plan *plan) {
    PlanBuffer *result = (PlanBuffer *)&plan->programs[0].buffers[3];
    result->bytes = plan->sizes[plan->programs[0].buffers[0].bytes].arguments[0];
}

static void a_sanitizer_build_catches_a_kernel_that_strays_in_the_arena(void **state) {
    (void)state;
#ifndef __SANITIZE_ADDRESS__
    skip();
#endif
    Toy toy = toy_example(THIMBLE_DEVICE_CPU);
    toy.tamper = shrink_the_first_result;
    thimble_engine *engine = toy_load(&toy, NULL);
    pid_t child = fork();
    if (child == 0) {
        // The 256 bytes fit in the buffer's padding, so only the poison can tell.
        dup2(open("report", O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
        toy_run(&toy, create_context(engine, &(thimble_context_options){.threads = 1}), 1, 64,
                NULL);
        _exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    char report[512] = "";
    int descriptor = open("report", O_RDONLY);
    assert_true(read(descriptor, report, sizeof report - 1) > 0);
    close(descriptor);
    assert_contains(report, "use-after-poison");
    thimble_engine_destroy(engine);
}

static void *allocate_misaligned(void *user, thimble_location location, size_t bytes,
                                 size_t alignment) {
    (void)location;
    (void)bytes;
    (void)alignment;
    return (char *)user + 8;
}

static void count_release(void *user, thimble_location location, void *memory, size_t bytes) {
    (void)location;
    (void)memory;
    (void)bytes;
    ++*(int *)user;
}

static void a_faulty_allocator_is_named(void **state) {
    (void)state;
    static _Alignas(256) int releases[4];
    Toy toy = toy_example(THIMBLE_DEVICE_CPU);
    toy_write(&toy, "toy.engine");
    thimble_engine *engine = NULL;
    thimble_error error;
    thimble_engine_options options = {.allocator = {allocate_misaligned, NULL, releases}};
    assert_int_equal(thimble_engine_load("toy.engine", &options, &engine, &error),
                     THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, "needs both of its functions");

    options.allocator.release = count_release;
    assert_int_equal(thimble_engine_load("toy.engine", &options, &engine, &error),
                     THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, "aligned to 256");
    assert_int_equal(releases[0], 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(every_allocation_can_fail),
        cmocka_unit_test_setup_teardown(every_driver_call_can_fail, enter_cuda_test,
                                        leave_device_test),
        SCRATCH_TEST(a_fault_that_ruins_the_cuda_context_has_its_own_status),
        SCRATCH_TEST(a_sanitizer_build_catches_a_kernel_that_strays_in_the_arena),
        SCRATCH_TEST(a_faulty_allocator_is_named),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
