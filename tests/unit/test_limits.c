// An engine's budget at run time, inputs that the context owns, and the details of a prediction.
#include "support_toy.h"

#include <string.h>

enum {
    MAX_ROWS = 16,
    MAX_COLUMNS = 20,
    MAX_VISITS = 16
};

static int64_t held_by(const thimble_engine *engine) {
    thimble_memory_use use = thimble_engine_memory_use(engine);
    return use.host + use.device + use.mapped;
}

static int64_t peak_of(const thimble_engine *engine) {
    thimble_memory_use use = thimble_engine_memory_use(engine);
    return use.total_peak + use.mapped;
}

static Toy bounded(Toy toy) {
    toy.profile_count = 1;
    toy.profiles[0] = (ToyProfile){0, MAX_ROWS, MAX_COLUMNS};
    return toy;
}

// What the toy takes at these shapes without a budget.
static int64_t total_of(Toy toy, int threads, int64_t rows, int64_t columns) {
    toy.budget = 0;
    thimble_engine *engine =
        toy_load(&toy, &(thimble_engine_options){.plan_only = true, .copies_buffers = true});
    int64_t total =
        predict_memory(engine, (thimble_usage){.threads = threads}, rows, columns).total;
    thimble_engine_destroy(engine);
    return total;
}

static void a_context_has_as_many_threads_as_fit(void **state) {
    (void)state;
    Toy toy = bounded(toy_example(THIMBLE_DEVICE_CPU));
    int64_t with_three = total_of(toy, 3, MAX_ROWS, MAX_COLUMNS);
    for (int shortfall = 0; shortfall <= 1; shortfall++) {
        toy.budget = (uint64_t)(with_three - shortfall);
        int64_t expected = total_of(toy, 3 - shortfall, MAX_ROWS, MAX_COLUMNS);
        thimble_engine *engine = toy_load(&toy, NULL);
        assert_int_equal(thimble_engine_get_info(engine)->budget, toy.budget);

        int threads = 0;
        thimble_memory memory;
        assert_ok(thimble_engine_predict(engine, &(thimble_usage){.threads = 64}, &memory,
                                         &(thimble_prediction_details){.threads = &threads}, NULL));
        assert_int_equal(threads, 3 - shortfall);
        assert_int_equal(memory.total, expected);

        thimble_context *context = create_context(engine, &(thimble_context_options){64});
        assert_toy_runs(&toy, context, MAX_ROWS, MAX_COLUMNS);
        assert_int_equal(peak_of(engine), expected);
        thimble_context_destroy(context);
        thimble_engine_destroy(engine);
    }
}

static void what_exceeds_the_budget_is_refused_and_loses_nothing(void **state) {
    (void)state;
    Toy toy = bounded(toy_example(device_under_test()));
    toy.steps[0].bytes_per_row = 1 << 16; // far more than any tables grow by
    toy.budget = (uint64_t)total_of(toy, 1, 8, MAX_COLUMNS);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(&toy, context, 8, MAX_COLUMNS);

    thimble_error error;
    thimble_tensor output;
    assert_int_equal(thimble_context_reserve(context, NULL, &error), THIMBLE_ERROR_OVER_CAP);
    assert_int_equal(held_by(engine), toy.budget);
    assert_int_equal(toy_run(&toy, context, MAX_ROWS, MAX_COLUMNS, &error), THIMBLE_ERROR_OVER_CAP);
    assert_contains(error.message, "was built for a budget of");
    assert_ok(thimble_context_get_output(context, 0, &output, NULL));
    assert_true(toy_is_right(&toy, toy_input(1, 1).data, output.data, 8LL * MAX_COLUMNS));

    assert_toy_runs(&toy, context, 8, MAX_COLUMNS);
    assert_int_equal(peak_of(engine), toy.budget);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void an_engine_runs_where_the_tables_have_outgrown_its_budget(void **state) {
    (void)state;
    Toy toy = bounded(toy_example(device_under_test()));
    int64_t total = total_of(toy, 1, MAX_ROWS, MAX_COLUMNS);
    toy.budget = (uint64_t)total - 512;
    thimble_engine *engine = toy_load(&toy, NULL);
    assert_int_equal(thimble_engine_get_info(engine)->budget, total);
    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(&toy, context, MAX_ROWS, MAX_COLUMNS);
    assert_true(peak_of(engine) <= total);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void smaller_shapes_that_pack_worse_stay_within_the_budget(void **state) {
    (void)state;
    uint64_t seed = 3;
    Toy toy = bounded((Toy){.device = device_under_test(), .step_count = TOY_MAX_STEPS});
    for (int attempt = 0;
         attempt == 0 || total_of(toy, 1, MAX_ROWS, MAX_COLUMNS - 1) <= (int64_t)toy.budget;
         attempt++) {
        assert_true(attempt < 1000);
        for (int i = 0; i < toy.step_count; i++) {
            toy.steps[i] = (ToyStep){.left = i - 1};
            toy.steps[i].right = (int)random_below(&seed, (uint32_t)i + 2) - 2;
            toy.steps[i].bytes_per_row = (int)random_below(&seed, 2000);
            toy.steps[i].bytes_per_column = (int)random_below(&seed, 2000);
        }
        toy.budget = (uint64_t)total_of(toy, 1, MAX_ROWS, MAX_COLUMNS);
    }
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(&toy, context, MAX_ROWS, MAX_COLUMNS - 1);
    assert_int_equal(peak_of(engine),
                     predict_memory(engine, (thimble_usage){0}, MAX_ROWS, MAX_COLUMNS - 1).total);
    assert_true(peak_of(engine) <= (int64_t)toy.budget);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void a_process_budget_leaves_no_room_for_a_graph(void **state) {
    (void)state;
    if (!gpu.read_counts) {
        skip();
    }
    Toy toy = toy_example(THIMBLE_DEVICE_CUDA);
    toy.process_budget = 1 << 30;
    thimble_engine *engine = toy_load(&toy, NULL);
    assert_int_equal(thimble_engine_get_info(engine)->process_budget, 1 << 30);
    thimble_context *context = create_context(engine, NULL);
    long long graphs = gpu.read_counts().graph_instantiations;
    for (int run = 0; run < 3; run++) {
        assert_toy_runs(&toy, context, 2, 20);
    }
    assert_int_equal(gpu.read_counts().graph_instantiations, graphs);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

// ---- Inputs that the context owns ----

static void assert_runs_on_what_is_set(const Toy *toy, thimble_context *context, int64_t count) {
    thimble_tensor output;
    assert_ok(thimble_context_run(context, NULL, NULL));
    assert_ok(thimble_context_get_output(context, 0, &output, NULL));
    assert_true(toy_is_right(toy, toy_input(1, count).data, output.data, count));
}

static void an_own_input_lasts_until_it_is_replaced(void **state) {
    (void)state;
    Toy toy = bounded(toy_example(device_under_test()));
    thimble_engine *engine = toy_load(&toy, &(thimble_engine_options){.copies_buffers = true});
    thimble_context *context = create_context(engine, NULL);
    thimble_tensor input = toy_input(8, 16);
    thimble_usage own = {.input_owner = THIMBLE_INPUT_OWNER_CONTEXT};
    thimble_usage callers = {.input_owner = THIMBLE_INPUT_OWNER_CALLER};
    assert_int_equal(predict_memory(engine, own, 8, 16).io -
                         predict_memory(engine, callers, 8, 16).io,
                     sizeof(float[8][16]));

    assert_ok(fill_own_input(context, &input, NULL));
    assert_runs_on_what_is_set(&toy, context, 128);
    assert_int_equal(held_by(engine), predict_memory(engine, own, 8, 16).total);
    void *buffer = NULL;
    thimble_shape turned = toy_shape(16, 8);
    assert_ok(thimble_context_input_buffer(context, 0, &turned, &buffer, NULL));
    assert_ok(thimble_engine_release_device(engine, NULL));
    assert_runs_on_what_is_set(&toy, context, 128);

    assert_ok(thimble_context_set_input(context, 0, &input, NULL));
    assert_runs_on_what_is_set(&toy, context, 128);
    assert_int_equal(held_by(engine), predict_memory(engine, callers, 8, 16).total);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void an_own_input_whose_memory_went_away_is_not_read(void **state) {
    (void)state;
    Toy toy = bounded(toy_example(device_under_test()));
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    thimble_tensor input = toy_input(2, 16);
    thimble_error error;
    assert_ok(fill_own_input(context, &input, NULL));
    assert_ok(thimble_context_reserve(
        context, &(thimble_usage){.input_owner = THIMBLE_INPUT_OWNER_CONTEXT}, NULL));
    assert_int_equal(thimble_context_run(context, NULL, &error), THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, "has not been set");

    assert_ok(fill_own_input(context, &input, NULL));
    assert_runs_on_what_is_set(&toy, context, 32);
    thimble_context_trim(context);
    assert_int_equal(thimble_context_run(context, NULL, &error), THIMBLE_ERROR_ARGUMENT);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void an_own_input_is_checked(void **state) {
    (void)state;
    Toy toy = toy_example(THIMBLE_DEVICE_CPU);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_context *context = create_context(engine, NULL);
    thimble_tensor input = toy_input(2, 16);
    thimble_shape huge = toy_shape(INT64_C(1) << 32, INT64_C(1) << 32);
    thimble_error error;
    void *buffer = NULL;
    assert_ok(thimble_context_input_buffer(context, 0, &input.shape, &buffer, NULL));
    memcpy(buffer, input.data, sizeof(float[2][16]));

    input.data = buffer;
    assert_int_equal(thimble_context_set_input(context, 0, &input, &error), THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, "this context's own buffer");
    assert_int_equal(thimble_context_set_output(context, 0, buffer, 128, THIMBLE_HOST, NULL),
                     THIMBLE_ERROR_ARGUMENT);
    assert_int_equal(thimble_context_input_buffer(context, 0, &huge, &buffer, NULL),
                     THIMBLE_ERROR_SHAPE);
    assert_int_equal(thimble_context_input_buffer(context, 1, &input.shape, &buffer, NULL),
                     THIMBLE_ERROR_ARGUMENT);
    assert_runs_on_what_is_set(&toy, context, 32);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

// ---- Details ----

typedef struct Visits {
    int step_count;
    thimble_step_info steps[MAX_VISITS];
    int buffer_count;
    thimble_buffer_info buffers[MAX_VISITS];
} Visits;

static void note_step(void *user, const thimble_step_info *step) {
    Visits *visits = user;
    assert_true(visits->step_count < MAX_VISITS);
    visits->steps[visits->step_count++] = *step;
}

static void note_buffer(void *user, const thimble_buffer_info *buffer) {
    Visits *visits = user;
    assert_true(visits->buffer_count < MAX_VISITS);
    visits->buffers[visits->buffer_count++] = *buffer;
}

static void assert_buffers_make_up_step(const Visits *visits, int step, int64_t arena) {
    int64_t live = 0;
    for (int i = 0; i < visits->buffer_count; i++) {
        const thimble_buffer_info *buffer = &visits->buffers[i];
        assert_true(buffer->offset + buffer->bytes <= arena);
        if (buffer->first_step <= step && step <= buffer->last_step) {
            live += (buffer->bytes + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
        }
    }
    assert_int_equal(live, visits->steps[step].live_bytes);
}

static void details_count_rounds_and_show_the_arena(void **state) {
    (void)state;
    enum {
        TABLE_ROWS = 9,
        FETCHED_BYTES = sizeof(float[TABLE_ROWS - 1][TOY_ROW_FLOATS]),
        ROUNDS = 4
    };
    Toy toy = toy_streaming(device_under_test(), TABLE_ROWS);
    toy.steps[1].is_banded = true;
    thimble_engine *engine =
        toy_load(&toy, &(thimble_engine_options){.plan_only = true, .copies_buffers = true});
    Visits visits = {0};
    thimble_shape shape = toy_shape(ROUNDS, TOY_BAND);
    thimble_memory memory;
    thimble_prediction_details details = {
        .visit_step = note_step, .visit_buffer = note_buffer, .user = &visits};
    assert_ok(thimble_engine_predict(engine, &(thimble_usage){&shape}, &memory, &details, NULL));

    assert_int_equal(memory.streamed, (ROUNDS + 2) * FETCHED_BYTES);
    assert_int_equal(visits.step_count, 6);
    assert_string_equal(visits.steps[0].kernel, "fetch");
    assert_string_equal(visits.steps[2].kernel, "fetch rows");
    for (int i = 0; i < visits.step_count; i++) {
        assert_int_equal(visits.steps[i].runs, i / 2 == 1 ? ROUNDS : 1);
        assert_int_equal(visits.steps[i].streamed_bytes, i % 2 == 0 ? FETCHED_BYTES : 0);
        assert_buffers_make_up_step(&visits, i, memory.activations);
    }
    assert_string_equal(visits.buffers[0].name, "weights");
    assert_true(visits.buffers[0].is_streamed);
    assert_string_equal(visits.buffers[1].name, "add");
    assert_false(visits.buffers[1].is_streamed);

    assert_ok(thimble_engine_predict(engine, NULL, &memory, NULL, NULL));
    assert_int_equal(memory.streamed, THIMBLE_UNKNOWN);
    thimble_engine_destroy(engine);
}

static void options_of_a_later_release_are_refused(void **state) {
    (void)state;
    Toy toy = toy_example(THIMBLE_DEVICE_CPU);
    thimble_engine *engine = toy_load(&toy, NULL);
    thimble_engine *other = NULL;
    thimble_context *context = NULL;
    thimble_pool *pool = NULL;
    thimble_arena *arena = NULL;
    thimble_memory memory;
    thimble_error error;
    const thimble_status results[] = {
        thimble_engine_load("toy.engine", &(thimble_engine_options){.future[0] = 1}, &other,
                            &error),
        thimble_context_create(engine, &(thimble_context_options){.future[7] = 1}, &context, NULL),
        thimble_pool_create(&(thimble_pool_options){.future[1] = 1}, &pool, NULL),
        thimble_arena_create(&(thimble_arena_options){.future[2] = 1}, &arena, NULL),
        thimble_engine_predict(engine, &(thimble_usage){.future[3] = 1}, &memory, NULL, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        assert_int_equal(results[i], THIMBLE_ERROR_ARGUMENT);
    }
    assert_contains(error.message, "upgrade Thimble");
    thimble_engine_destroy(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_context_has_as_many_threads_as_fit),
        ON_BOTH_DEVICES(what_exceeds_the_budget_is_refused_and_loses_nothing),
        ON_BOTH_DEVICES(an_engine_runs_where_the_tables_have_outgrown_its_budget),
        ON_BOTH_DEVICES(smaller_shapes_that_pack_worse_stay_within_the_budget),
        SCRATCH_TEST(a_process_budget_leaves_no_room_for_a_graph),
        ON_BOTH_DEVICES(an_own_input_lasts_until_it_is_replaced),
        ON_BOTH_DEVICES(an_own_input_whose_memory_went_away_is_not_read),
        SCRATCH_TEST(an_own_input_is_checked),
        ON_BOTH_DEVICES(details_count_rounds_and_show_the_arena),
        SCRATCH_TEST(options_of_a_later_release_are_refused),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
