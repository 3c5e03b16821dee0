// Running a context, and what it says about shapes and buffers that it cannot take.
#include "base/system.h"
#include "support_toy.h"

static Toy toy;
static thimble_engine *engine;
static thimble_context *context;
static thimble_error error;

#define assert_fails(call, status, text)                                                           \
    do {                                                                                           \
        assert_int_equal(call, status);                                                            \
        assert_contains(error.message, text);                                                      \
    } while (0)

static void open_toy(const Toy *description) {
    toy = *description;
    engine = toy_load(&toy, NULL);
    context = create_context(engine, NULL);
}

static void open_example(void) {
    Toy example = toy_example(device_under_test());
    open_toy(&example);
}

static void close_toy(void) {
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void one_context_serves_any_shape(void **state) {
    (void)state;
    static const int64_t shapes[][2] = {{1, 1}, {1, 49},  {1, 50}, {1, 51},
                                        {0, 7}, {40, 33}, {2, 2},  {0, 0}};
    open_example();
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        for (int run = 0; run < 3; run++) {
            assert_toy_runs(&toy, context, shapes[i][0], shapes[i][1]);
        }
    }
    close_toy();
}

static void the_engine_describes_itself(void **state) {
    (void)state;
    open_example();
    const thimble_engine_info *info = thimble_engine_get_info(engine);
    assert_int_equal(info->device, toy.device);
    assert_int_equal(info->architecture_count, toy.device == THIMBLE_DEVICE_CUDA);
    assert_string_equal(info->inputs[0].dim_names[1], "columns");
    assert_string_equal(info->outputs[0].dim_names[7], "");
    assert_int_equal(info->outputs[0].shape.dims[1], THIMBLE_UNKNOWN);
    assert_int_equal(info->ranges[0].max.dims[0], THIMBLE_UNKNOWN);

    int index = -1;
    assert_ok(thimble_engine_find_output(engine, "y", &index, NULL));
    assert_int_equal(index, 0);
    assert_fails(thimble_engine_find_input(engine, "image", &index, &error), THIMBLE_ERROR_ARGUMENT,
                 "no input \"image\". It has \"x\"");
    close_toy();
}

static void wrong_inputs_are_refused_and_change_nothing(void **state) {
    (void)state;
    open_example();
    thimble_tensor output;
    assert_fails(thimble_context_run(context, NULL, &error), THIMBLE_ERROR_ARGUMENT,
                 "input \"x\" has not been set");
    assert_fails(thimble_context_get_output(context, 0, &output, &error), THIMBLE_ERROR_ARGUMENT,
                 "thimble_context_run first");
    assert_toy_runs(&toy, context, 2, 3);
    assert_ok(thimble_context_get_output(context, 0, &output, NULL));

    const thimble_tensor good = toy_input(2, 3);
    const struct {
        thimble_tensor tensor;
        thimble_status status;
        const char *message;
    } cases[] = {
        {{THIMBLE_INT64, good.shape, THIMBLE_HOST, good.data},
         THIMBLE_ERROR_ARGUMENT,
         "must be float32, but is int64"},
        {{THIMBLE_FLOAT32, {3, {1, 2, 3}}, THIMBLE_HOST, good.data},
         THIMBLE_ERROR_SHAPE,
         "must have rank 2 (?x?), but has rank 3 (1x2x3)"},
        {{THIMBLE_FLOAT32, {99}, THIMBLE_HOST, good.data}, THIMBLE_ERROR_SHAPE, "rank 2, not 99"},
        {{THIMBLE_FLOAT32, {2, {2, -3}}, THIMBLE_HOST, good.data},
         THIMBLE_ERROR_SHAPE,
         "negative size -3"},
        {{THIMBLE_FLOAT32, good.shape, THIMBLE_HOST, NULL}, THIMBLE_ERROR_ARGUMENT, "is NULL"},
        {{THIMBLE_FLOAT32, good.shape, THIMBLE_HOST, (const char *)good.data + 1},
         THIMBLE_ERROR_ARGUMENT,
         "aligned to 4"},
        {output, THIMBLE_ERROR_ARGUMENT, "is an output that this context owns"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(thimble_context_set_input(context, 0, &cases[i].tensor, &error),
                     cases[i].status, cases[i].message);
    }
    assert_fails(thimble_context_set_input(context, 1, &good, &error), THIMBLE_ERROR_ARGUMENT,
                 "there is no input 1");
    assert_ok(thimble_context_run(context, NULL, NULL));
    assert_true(toy_is_right(&toy, good.data, output.data, 6));
    close_toy();
}

static void a_broken_constraint_names_its_node_and_a_shape_that_works(void **state) {
    (void)state;
    Toy example = toy_example(device_under_test());
    example.column_multiple = 16;
    open_toy(&example);
    assert_int_equal(toy_run(&toy, context, 19, 100, &error), THIMBLE_ERROR_SHAPE);
    assert_string_equal(error.message,
                        "the model does not accept x=19x100: at node \"/toy/Concat\", the inputs' "
                        "sizes on axis 1 must be equal, but are 96 and 100. A shape nearby that "
                        "works is x=19x96");
    assert_toy_runs(&toy, context, 19, 96);
    assert_fails(toy_run(&toy, context, 3, 5, &error), THIMBLE_ERROR_SHAPE, "works is x=3x16");
    close_toy();
}

static void shapes_too_large_to_count_are_refused(void **state) {
    (void)state;
    open_example();
    thimble_tensor input = toy_input(1, 1);
    input.shape = toy_shape(INT64_C(1) << 32, INT64_C(1) << 32);
    assert_ok(thimble_context_set_input(context, 0, &input, NULL));
    assert_fails(thimble_context_run(context, NULL, &error), THIMBLE_ERROR_SHAPE,
                 "larger than any memory");
    // No elements, but 100 spare bytes for each row wrap around to nothing.
    input.shape = toy_shape(INT64_C(1) << 62, 0);
    assert_ok(thimble_context_set_input(context, 0, &input, NULL));
    assert_fails(thimble_context_run(context, NULL, &error), THIMBLE_ERROR_SHAPE,
                 "larger than any memory");
    close_toy();
}

static void the_first_profile_that_holds_the_shapes_is_used(void **state) {
    (void)state;
    Toy example = toy_example(device_under_test());
    example.profile_count = 2;
    example.profiles[0] = (ToyProfile){1, 600, 4};
    example.profiles[1] = (ToyProfile){500, 900, 8};
    open_toy(&example);
    thimble_usage first = {.has_profile = true, .profile = 0};
    thimble_usage second = {.has_profile = true, .profile = 1};
    int64_t chosen = predict_memory(engine, (thimble_usage){0}, 550, 2).activations;
    assert_int_equal(chosen, predict_memory(engine, first, 550, 2).activations);
    assert_true(chosen < predict_memory(engine, second, 550, 2).activations);
    assert_toy_runs(&toy, context, 550, 2);
    assert_toy_runs(&toy, context, 550, 6);
    assert_fails(toy_run(&toy, context, 2, 6, &error), THIMBLE_ERROR_SHAPE,
                 "no profile of this engine holds x=2x6: profile 0 takes \"x\" from 1x0 to 600x4; "
                 "profile 1 takes \"x\" from 500x0 to 900x8");

    thimble_context_options options = {.has_profile = true, .profile = 1};
    thimble_context *tied = create_context(engine, &options);
    assert_toy_runs(&toy, tied, 550, 2);
    assert_fails(toy_run(&toy, tied, 2, 2, &error), THIMBLE_ERROR_SHAPE, "is tied to");
    thimble_context_destroy(tied);
    options.profile = 2;
    assert_fails(thimble_context_create(engine, &options, &tied, &error), THIMBLE_ERROR_ARGUMENT,
                 "there is no profile 2");
    close_toy();
}

static void outputs_can_go_to_the_callers_buffer(void **state) {
    (void)state;
    open_example();
    float buffer[61] = {[60] = -1};
    thimble_tensor input = toy_input(6, 10);
    thimble_shape shape;
    assert_ok(thimble_context_set_input(context, 0, &input, NULL));
    assert_ok(thimble_context_output_shape(context, 0, &shape, NULL));
    assert_int_equal(shape.dims[0] * shape.dims[1], 60);

    assert_ok(thimble_context_set_output(context, 0, buffer, 239, THIMBLE_HOST, NULL));
    assert_fails(thimble_context_run(context, NULL, &error), THIMBLE_ERROR_ARGUMENT,
                 "output \"y\" is 6x10 and takes 240 bytes, but its buffer has 239");
    assert_ok(thimble_context_set_output(context, 0, buffer, 240, THIMBLE_HOST, NULL));
    assert_ok(thimble_context_run(context, NULL, NULL));
    assert_true(toy_is_right(&toy, input.data, buffer, 60));
    assert_true(buffer[60] == -1);

    input.shape = toy_shape(1, 1);
    input.data = &buffer[0];
    assert_ok(thimble_context_set_input(context, 0, &input, NULL));
    assert_fails(thimble_context_run(context, NULL, &error), THIMBLE_ERROR_ARGUMENT,
                 "output \"y\" overlaps that of \"x\"");
    input.data = &buffer[1];
    assert_ok(thimble_context_set_input(context, 0, &input, NULL));
    assert_ok(thimble_context_run(context, NULL, NULL));

    buffer[0] = -1;
    assert_ok(thimble_context_set_output(context, 0, NULL, 0, THIMBLE_HOST, NULL));
    assert_toy_runs(&toy, context, 6, 10);
    assert_true(buffer[0] == -1);
    close_toy();
}

static void count_step(void *count, const thimble_step_info *step) {
    assert_string_equal(step->nodes[0], "/toy/Add");
    assert_true(step->live_bytes >= 1200);
    ++*(int *)count;
}

static void timing_fills_every_entry_and_leaves_right_outputs(void **state) {
    (void)state;
    open_example();
    assert_toy_runs(&toy, context, 10, 30);
    double milliseconds[71] = {[70] = -1};
    assert_ok(thimble_context_time_runs(context, 70, milliseconds, NULL));
    for (int i = 0; i < 70; i++) {
        assert_true(milliseconds[i] > 0);
    }
    assert_true(milliseconds[70] == -1);

    int steps = 0;
    thimble_tensor input = toy_input(10, 30);
    thimble_memory memory;
    thimble_usage usage = {.input_shapes = &input.shape};
    thimble_prediction_details details = {.visit_step = count_step, .user = &steps};
    assert_ok(thimble_engine_predict(engine, &usage, &memory, &details, NULL));
    assert_int_equal(steps, toy.step_count);
    assert_ok(thimble_context_time_steps(context, steps, milliseconds, NULL));
    for (int i = 0; i < steps; i++) {
        assert_true(milliseconds[i] > 0);
    }
    thimble_tensor output;
    assert_ok(thimble_context_get_output(context, 0, &output, NULL));
    assert_true(toy_is_right(&toy, input.data, output.data, 300));
    assert_fails(thimble_context_time_steps(context, 5, milliseconds, &error),
                 THIMBLE_ERROR_ARGUMENT, "has 4 steps");
    close_toy();
}

static void an_engine_that_is_only_a_plan_cannot_run(void **state) {
    (void)state;
    toy = toy_example(device_under_test());
    engine = toy_load(&toy, &(thimble_engine_options){.plan_only = true});
    assert_fails(thimble_context_create(engine, NULL, &context, &error), THIMBLE_ERROR_ARGUMENT,
                 "plan_only");
    thimble_memory_use use = thimble_engine_memory_use(engine);
    assert_int_equal(use.mapped + use.device_peak, 0);
    close_toy();
}

typedef struct Camera {
    Thread thread;
    thimble_arena *arena;
    int64_t columns;
    int right_runs;
} Camera;

enum {
    RUNS_PER_CAMERA = 12
};

// cmocka's assertions belong to the main thread, so this only counts.
static void serve_camera(void *argument) {
    Camera *camera = argument;
    thimble_context *own = NULL;
    thimble_context_options options = {.threads = 1, .arena = camera->arena};
    thimble_context_create(engine, &options, &own, NULL);
    for (int run = 0; own && run < RUNS_PER_CAMERA; run++) {
        int64_t rows = 1 + run / 3;
        thimble_tensor input = toy_input(rows, camera->columns);
        thimble_tensor output;
        thimble_memory memory;
        thimble_usage usage = {.input_shapes = &input.shape};
        camera->right_runs +=
            thimble_context_set_input(own, 0, &input, NULL) == THIMBLE_OK &&
            thimble_engine_predict(engine, &usage, &memory, NULL, NULL) == THIMBLE_OK &&
            thimble_context_run(own, NULL, NULL) == THIMBLE_OK &&
            thimble_context_get_output(own, 0, &output, NULL) == THIMBLE_OK &&
            toy_is_right(&toy, input.data, output.data, rows * camera->columns);
        thimble_engine_release_device(engine, NULL); // busy or not, it must disturb nobody
    }
    thimble_context_destroy(own);
}

static void eight_threads_share_an_engine_and_half_of_them_an_arena(void **state) {
    (void)state;
    open_example();
    thimble_arena *arena = NULL;
    thimble_arena_options options = {.location = location_under_test()};
    assert_ok(thimble_arena_create(&options, &arena, NULL));
    Camera cameras[8];
    for (int i = 0; i < 8; i++) {
        cameras[i] = (Camera){.arena = i % 2 ? arena : NULL, .columns = 20 + 30 * i};
        assert_true(thread_start(&cameras[i].thread, serve_camera, &cameras[i]));
    }
    for (int i = 0; i < 8; i++) {
        thread_join(&cameras[i].thread);
    }
    for (int i = 0; i < 8; i++) {
        assert_int_equal(cameras[i].right_runs, RUNS_PER_CAMERA);
    }
    thimble_arena_destroy(arena);
    close_toy();
}

static void a_missing_argument_is_refused(void **state) {
    (void)state;
    open_example();
    thimble_context *other = NULL;
    const thimble_status statuses[] = {
        thimble_engine_load("toy.engine", NULL, NULL, NULL),
        thimble_engine_predict(engine, NULL, NULL, NULL, NULL),
        thimble_engine_find_input(engine, "x", NULL, NULL),
        thimble_engine_release_device(NULL, NULL),
        thimble_context_create(NULL, NULL, &other, NULL),
        thimble_context_set_input(context, 0, NULL, NULL),
        thimble_context_input_buffer(context, 0, NULL, NULL, NULL),
        thimble_context_get_output(context, 0, NULL, NULL),
        thimble_context_reserve(NULL, NULL, NULL),
        thimble_context_time_runs(context, 1, NULL, NULL),
        thimble_pool_create(NULL, NULL, NULL),
        thimble_arena_create(NULL, NULL, NULL),
        thimble_gpu_query(0, NULL, NULL),
        thimble_context_run(NULL, NULL, &error),
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        assert_int_equal(statuses[i], THIMBLE_ERROR_ARGUMENT);
    }
    assert_contains(error.message, "thimble_context_run needs its argument `context`");
    close_toy();
}

static void one_call_makes_a_whole_run(void **state) {
    (void)state;
    open_example();
    float result[64];
    thimble_tensor input = toy_input(3, 5);
    thimble_tensor output = {0};
    thimble_call call = {&input, &output};
    assert_ok(thimble_context_prepare_call(context, &call, &error));
    assert_int_equal(output.shape.dims[1], 5);
    assert_fails(thimble_context_call(context, &call, NULL, &error), THIMBLE_ERROR_ARGUMENT,
                 "needs data");
    output.data = result;
    assert_ok(thimble_context_call(context, &call, NULL, &error));
    assert_false(call.has_new_shapes);
    assert_true(toy_is_right(&toy, input.data, result, 15));

    input = toy_input(2, 4);
    assert_ok(thimble_context_call(context, &call, NULL, &error));
    assert_true(call.has_new_shapes);
    assert_int_equal(output.shape.dims[1], 4);
    input = toy_input(3, 5);
    assert_fails(thimble_context_call(context, &call, NULL, &error), THIMBLE_ERROR_ARGUMENT,
                 "its buffer has 32");
    input.shape.rank = THIMBLE_UNKNOWN;
    assert_int_equal(thimble_context_call(context, &call, NULL, NULL), THIMBLE_ERROR_SHAPE);
    assert_int_equal(thimble_context_call(context, NULL, NULL, NULL), THIMBLE_ERROR_ARGUMENT);
    close_toy();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(a_missing_argument_is_refused),
        ON_BOTH_DEVICES(one_context_serves_any_shape),
        ON_BOTH_DEVICES(the_engine_describes_itself),
        ON_BOTH_DEVICES(wrong_inputs_are_refused_and_change_nothing),
        ON_BOTH_DEVICES(a_broken_constraint_names_its_node_and_a_shape_that_works),
        ON_BOTH_DEVICES(shapes_too_large_to_count_are_refused),
        ON_BOTH_DEVICES(the_first_profile_that_holds_the_shapes_is_used),
        ON_BOTH_DEVICES(outputs_can_go_to_the_callers_buffer),
        ON_BOTH_DEVICES(one_call_makes_a_whole_run),
        ON_BOTH_DEVICES(timing_fills_every_entry_and_leaves_right_outputs),
        ON_BOTH_DEVICES(an_engine_that_is_only_a_plan_cannot_run),
        ON_BOTH_DEVICES(eight_threads_share_an_engine_and_half_of_them_an_arena),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
