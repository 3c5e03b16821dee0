// The predicted memory is the measured memory, and it follows the shapes.
#include "support_ledger.h"
#include "support_toy.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static Toy random_toy(uint64_t *seed) {
    Toy toy = {.device = device_under_test(),
               .step_count = 1 + (int)random_below(seed, TOY_MAX_STEPS),
               .profile_count = 1 + (int)random_below(seed, TOY_MAX_PROFILES),
               .spare_weights = (int)random_below(seed, 100000)};
    for (int i = 0; i < toy.step_count; i++) {
        toy.steps[i] = (ToyStep){.left = i - 1};
        toy.steps[i].right = (int)random_below(seed, (uint32_t)i + 2) - 2;
        toy.steps[i].bytes_per_row = (int)random_below(seed, 2000);
        toy.steps[i].bytes_per_column = (int)random_below(seed, 2000);
        toy.steps[i].is_banded = random_below(seed, 6) == 0;
    }
    // The last profile is the widest, so smaller shapes often belong to other programs.
    for (int i = 0; i < toy.profile_count; i++) {
        toy.profiles[i] = (ToyProfile){0, 16 - 4 * (toy.profile_count - 1 - i), 20};
    }
    return toy;
}

static thimble_usage random_usage(uint64_t *seed) {
    thimble_usage usage = {.threads = 1 + (int)random_below(seed, 3)};
    usage.caller_owns_outputs = random_below(seed, 2);
    usage.reserved = random_below(seed, 4) == 0;
    if (device_under_test() == THIMBLE_DEVICE_CUDA) {
        usage.input_location = (thimble_location)random_below(seed, 2);
        usage.output_location = (thimble_location)random_below(seed, 2);
    }
    bool is_own = usage.input_location == THIMBLE_HOST && random_below(seed, 2);
    usage.input_owner = is_own ? THIMBLE_INPUT_OWNER_CONTEXT : THIMBLE_INPUT_OWNER_CALLER;
    return usage;
}

// Runs a context the way a usage says, often enough to make a graph.
static void use_engine(const thimble_engine *engine, thimble_usage usage, thimble_tensor input) {
    static float host_output[512];
    void *output = host_output;
    enter_gpu();
    if (usage.input_location == THIMBLE_DEVICE) {
        input.location = THIMBLE_DEVICE;
        input.data = (void *)(uintptr_t)gpu_upload(input.data, sizeof host_output);
    }
    if (usage.output_location == THIMBLE_DEVICE) {
        output = (void *)(uintptr_t)gpu_upload(NULL, sizeof host_output);
    }
    leave_gpu();

    thimble_context *context =
        create_context(engine, &(thimble_context_options){.threads = usage.threads});
    usage.input_shapes = &input.shape;
    if (usage.reserved) {
        assert_ok(thimble_context_reserve(context, &usage, NULL));
    }
    assert_ok(usage.input_owner == THIMBLE_INPUT_OWNER_CONTEXT
                  ? fill_own_input(context, &input, NULL)
                  : thimble_context_set_input(context, 0, &input, NULL));
    assert_ok(thimble_context_set_output(context, 0, usage.caller_owns_outputs ? output : NULL,
                                         sizeof host_output, usage.output_location, NULL));
    assert_ok(thimble_context_run(context, NULL, NULL));
    assert_ok(thimble_context_run(context, NULL, NULL));
    thimble_memory again;
    assert_ok(thimble_engine_predict(engine, &usage, &again, NULL, NULL));
    thimble_context_destroy(context);
}

static void the_prediction_is_the_peak_for_random_plans_and_shapes(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 100; i++) {
        Toy toy = random_toy(&seed);
        thimble_usage usage = random_usage(&seed);
        int64_t rows = random_below(&seed, 17);
        int64_t columns = random_below(&seed, 21);
        thimble_engine *engine =
            toy_load(&toy, &(thimble_engine_options){.plan_only = true, .copies_buffers = true});
        thimble_memory memory = predict_memory(engine, usage, rows, columns);
        thimble_engine_destroy(engine);

        Ledger ledger = {0};
        thimble_engine_options options = {.allocator = ledger_allocator(&ledger)};
        assert_ok(thimble_engine_load("toy.engine", &options, &engine, NULL));
        use_engine(engine, usage, toy_input(rows, columns));
        thimble_memory_use use = thimble_engine_memory_use(engine);
        thimble_engine_destroy(engine);

        bool is_cuda = toy.device == THIMBLE_DEVICE_CUDA;
        assert_int_equal(use.mapped, is_cuda ? memory.code : memory.weights);
        assert_int_equal(memory.total, ledger.total_peak + use.mapped);
        assert_int_equal(memory.host, ledger.peak[THIMBLE_HOST] + (is_cuda ? 0 : use.mapped));
        assert_int_equal(memory.device, ledger.peak[THIMBLE_DEVICE] + (is_cuda ? use.mapped : 0));
        assert_int_equal(memory.total, memory.weights + memory.code + memory.activations +
                                           memory.io + memory.bookkeeping);
        assert_int_equal(use.total_peak, ledger.total_peak);
        assert_int_equal(use.host_peak, ledger.peak[THIMBLE_HOST]);
        assert_int_equal(use.device_peak, ledger.peak[THIMBLE_DEVICE]);
        assert_ledger_is_empty(&ledger);
    }
}

static int64_t held_by(const thimble_engine *engine) {
    thimble_memory_use use = thimble_engine_memory_use(engine);
    return use.host + use.device + use.mapped;
}

static void memory_follows_the_shapes_and_never_holds_old_and_new(void **state) {
    (void)state;
    static const int64_t rows[] = {10, 40, 39, 2, 0, 25};
    Toy toy = toy_example(device_under_test());
    Ledger ledger = {0};
    thimble_engine *engine =
        toy_load(&toy, &(thimble_engine_options){.allocator = ledger_allocator(&ledger)});
    thimble_context *context = create_context(engine, NULL);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_toy_runs(&toy, context, rows[i], 64);
        assert_int_equal(held_by(engine),
                         predict_memory(engine, (thimble_usage){0}, rows[i], 64).total);
        int requests = ledger.requests;
        assert_toy_runs(&toy, context, rows[i], 64);
        assert_toy_runs(&toy, context, rows[i], 64);
        assert_int_equal(ledger.requests, requests);
    }
    assert_int_equal(ledger.total_peak + thimble_engine_memory_use(engine).mapped,
                     predict_memory(engine, (thimble_usage){0}, 40, 64).total);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

// Returns how many of the smaller shapes would have needed a larger arena on their own.
static int run_below_reservation(const Toy *toy, int64_t rows, int64_t columns) {
    Ledger ledger = {0};
    thimble_engine *engine =
        toy_load(toy, &(thimble_engine_options){.allocator = ledger_allocator(&ledger)});
    thimble_context *context = create_context(engine, &(thimble_context_options){.threads = 1});
    thimble_shape shape = toy_shape(rows, columns);
    thimble_usage usage = {.input_shapes = &shape, .threads = 1, .reserved = true};
    assert_ok(thimble_context_reserve(context, &usage, NULL));
    thimble_memory reserved = predict_memory(engine, usage, rows, columns);
    assert_int_equal(held_by(engine), reserved.total);

    int requests = ledger.requests;
    int larger = 0;
    const int64_t shapes[][2] = {
        {rows, columns - 1}, {rows - 1, columns}, {0, columns}, {rows / 2, 3}, {rows, columns}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        assert_toy_runs(toy, context, shapes[i][0], shapes[i][1]);
        thimble_usage alone = {.threads = 1};
        larger += predict_memory(engine, alone, shapes[i][0], shapes[i][1]).activations >
                  reserved.activations;
    }
    assert_int_equal(ledger.requests, requests);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
    return larger;
}

static void shapes_below_a_reservation_never_allocate(void **state) {
    (void)state;
    uint64_t seed = 2;
    int larger = 0;
    // It goes on until it has met a shape whose own packing would not have fitted.
    for (int i = 0; i < 20 || larger == 0; i++) {
        assert_true(i < 1000);
        Toy toy = random_toy(&seed);
        larger += run_below_reservation(&toy, 13, 19);
    }
}

static void a_reservation_is_a_floor_until_the_context_is_trimmed(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    int64_t idle = held_by(engine);
    thimble_error error;
    assert_int_equal(thimble_context_reserve(context, NULL, &error), THIMBLE_ERROR_SHAPE);
    assert_contains(error.message, "no largest shape to reserve for: x=?x?");

    thimble_shape shape = toy_shape(20, 64);
    assert_ok(thimble_context_reserve(context, &(thimble_usage){.input_shapes = &shape}, NULL));
    assert_toy_runs(&toy, context, 30, 64);
    assert_int_equal(held_by(engine), predict_memory(engine, (thimble_usage){0}, 30, 64).total);
    assert_toy_runs(&toy, context, 1, 64);
    assert_int_equal(held_by(engine), predict_memory(engine, (thimble_usage){0}, 20, 64).total);

    thimble_context_trim(context);
    thimble_tensor output;
    assert_int_equal(held_by(engine), idle);
    assert_int_equal(thimble_context_get_output(context, 0, &output, NULL), THIMBLE_ERROR_ARGUMENT);
    assert_toy_runs(&toy, context, 1, 64);
    assert_int_equal(held_by(engine), predict_memory(engine, (thimble_usage){0}, 1, 64).total);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void a_trimmed_context_gives_its_pages_back_to_the_system(void **state) {
    (void)state;
    Toy toy = toy_example(THIMBLE_DEVICE_CPU);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    thimble_tensor input = toy_input(0, 0);
    input.shape = toy_shape(1, 100000);
    input.data = test_calloc(100000, sizeof(float));
    assert_ok(thimble_context_set_input(context, 0, &input, NULL));
    // After its first large block is freed, glibc's heap would serve the next and keep it.
    for (int round = 0; round < 3; round++) {
        thimble_tensor output;
        assert_ok(thimble_context_run(context, NULL, NULL));
        assert_ok(thimble_context_get_output(context, 0, &output, NULL));
        uintptr_t address = (uintptr_t)output.data;
        void *page = (void *)(address - address % (uintptr_t)sysconf(_SC_PAGESIZE));
        unsigned char is_resident = 0;
        assert_int_equal(mincore(page, 1, &is_resident), 0);
        thimble_context_trim(context);
        assert_int_equal(mincore(page, 1, &is_resident), -1);
    }
    test_free((void *)input.data);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void without_shapes_the_costliest_profile_is_predicted(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    toy.profile_count = 3;
    toy.profiles[0] = (ToyProfile){0, 4, 100};
    toy.profiles[1] = (ToyProfile){0, 90, 90};
    toy.profiles[2] = (ToyProfile){0, 100, 4};
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_memory memory;
    thimble_shape input;
    thimble_shape output;
    thimble_prediction_details details = {.input_shapes = &input, .output_shapes = &output};
    assert_ok(thimble_engine_predict(engine, NULL, &memory, &details, NULL));
    assert_int_equal(input.dims[0], 90);
    assert_int_equal(output.dims[1], 90);
    assert_int_equal(memory.total, predict_memory(engine, (thimble_usage){0}, 90, 90).total);
    thimble_engine_destroy(engine);

    toy.profiles[2].max_rows = THIMBLE_UNKNOWN;
    engine = toy_load(&toy, NULL);
    assert_ok(thimble_engine_predict(engine, NULL, &memory, &details, NULL));
    assert_int_equal(input.dims[0], THIMBLE_UNKNOWN);
    assert_int_equal(input.dims[1], 4);
    assert_int_equal(memory.total, THIMBLE_UNKNOWN);
    assert_int_equal(memory.weights, 404);
    thimble_engine_destroy(engine);
}

static void collect_log(void *user, thimble_log_level level, const char *message) {
    char *log = user;
    assert_int_equal(level, THIMBLE_LOG_VERBOSE);
    snprintf(log + strlen(log), 2000 - strlen(log), "%s\n", message);
}

static void each_step_of_loading_logs_its_memory(void **state) {
    (void)state;
    char log[2000] = "";
    Toy toy = toy_example(device_under_test());
    toy.spare_weights = 511;
    thimble_engine *engine =
        toy_load(&toy, &(thimble_engine_options){.logger = {collect_log, log}});
    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(&toy, context, 1, 64);
    assert_contains(log, "read the plan: host +");
    assert_contains(log, toy.device == THIMBLE_DEVICE_CUDA
                             ? "loaded weights and code: host +0 B, device +2.0 KiB"
                             : "device +0 B, mapped +2.0 KiB");
    assert_contains(log, "created a context: host +");
    assert_contains(log, "sized a context for its shapes: host +");
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(the_prediction_is_the_peak_for_random_plans_and_shapes),
        ON_BOTH_DEVICES(memory_follows_the_shapes_and_never_holds_old_and_new),
        ON_BOTH_DEVICES(shapes_below_a_reservation_never_allocate),
        ON_BOTH_DEVICES(a_reservation_is_a_floor_until_the_context_is_trimmed),
        SCRATCH_TEST(a_trimmed_context_gives_its_pages_back_to_the_system),
        ON_BOTH_DEVICES(without_shapes_the_costliest_profile_is_predicted),
        ON_BOTH_DEVICES(each_step_of_loading_logs_its_memory),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
