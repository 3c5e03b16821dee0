// A build meets a fault at each of its allocations, writes and driver calls in turn, or is killed
// there. It gives the right engine or a clear error, keeps the old file, and leaks nothing.
#include "base/file.h"
#include "base/sanitizer.h"
#include "support_graph.h"
#include "support_toy.h"
#include "support_trap.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// y = Softmax(MatMul(x, w)), where x is 2x2 and w is [[1, 2], [3, 4]].
static const char MODEL[] = "\x08\x08\x42\x02\x10\x11\x3a\x59"
                            "\x0a\x11\x0a\x01x\x0a\x01w\x12\x01p\x22\x06MatMul"
                            "\x0a\x0f\x0a\x01p\x12\x01y\x22\x07Softmax"
                            "\x2a\x1b\x08\x02\x08\x02\x10\x01\x42\x01w\x4a\x10"
                            "\0\0\x80\x3f\0\0\0\x40\0\0\x40\x40\0\0\x80\x40"
                            "\x5a\x11\x0a\x01x\x12\x0c\x0a\x0a\x08\x01\x12\x06"
                            "\x0a\0\x0a\x02\x08\x02"
                            "\x62\x03\x0a\x01y";

typedef struct Scenario {
    thimble_build_options options;
    bool is_through_cache;
    bool makes_graph; // and reads no file
} Scenario;

static uint8_t *read_whole(const char *path, size_t *size) {
    Source source;
    assert_ok(source_open(&source, path, NULL));
    *size = source.size;
    uint8_t *bytes = malloc(*size + 1);
    assert_ok(source_read(&source, 0, bytes, *size, NULL));
    source_close(&source);
    return bytes;
}

static void assert_is_the_right_engine(const char *path) {
    size_t size = 0;
    size_t right_size = 0;
    uint8_t *bytes = read_whole(path, &size);
    uint8_t *right = read_whole("right.engine", &right_size);
    assert_int_equal(size, right_size);
    assert_memory_equal(bytes, right, size);
    free(bytes);
    free(right);
}

static thimble_status make_builder(thimble_builder **builder, thimble_error *error) {
    static const float WEIGHTS[] = {2, -1};
    Recipe recipe = {NULL, WEIGHTS, 2};
    const thimble_metadata *metadata = NULL;
    TRY(thimble_graph_create(0, NULL, &recipe.graph, error));
    thimble_status status = thimble_graph_metadata(recipe.graph, &metadata, error);
    for (int step = 0; status == THIMBLE_OK && step < RECIPE_STEPS; step++) {
        status = follow_recipe(&recipe, step, error);
    }
    if (status == THIMBLE_OK) {
        status = thimble_builder_create_from_graph(recipe.graph, builder, error);
    }
    thimble_graph_destroy(recipe.graph);
    return status;
}

// Leaves the engine at `result->path`.
static thimble_status build(const Scenario *scenario, thimble_cached_engine *result,
                            thimble_error *error) {
    *result = (thimble_cached_engine){.path = "out/model.engine"};
    thimble_builder *builder = NULL;
    TRY(scenario->makes_graph ? make_builder(&builder, error)
                              : thimble_builder_create("model.onnx", NULL, &builder, error));
    thimble_status status =
        thimble_builder_set_shape(builder, "x", &(thimble_shape){2, {2, 2}}, error);
    if (status == THIMBLE_OK && scenario->is_through_cache) {
        status = thimble_builder_build_cached(builder, &scenario->options, result, error);
    } else if (status == THIMBLE_OK) {
        status = thimble_builder_build(builder, &scenario->options, result->path, error);
    }
    thimble_builder_destroy(builder);
    return status;
}

// Also removes a cached engine, so that the next build has to write one.
static void check_and_release(const Scenario *scenario, thimble_cached_engine *engine) {
    assert_is_the_right_engine(engine->path);
    if (scenario->is_through_cache) {
        thimble_cached_engine_release(engine, true);
    }
}

// Returns how many calls of the resource a build makes once its kernels are cached.
static long prepare(const Scenario *scenario, Resource resource) {
    assert_ok(replace_file("model.onnx", MODEL, sizeof MODEL - 1, NULL));
    scratch_write("out/model.engine", "old");
    thimble_cached_engine engine;
    assert_ok(build(scenario, &engine, NULL));
    assert_int_equal(rename(engine.path, "right.engine"), 0);

    set_trap(resource, FAILS_ONCE, 0);
    assert_ok(build(scenario, &engine, NULL));
    long calls = lift_trap();
    check_and_release(scenario, &engine);
    assert_true(calls > 0);
    return calls;
}

// Returns whether the build failed.
static bool meet_fault(const Scenario *scenario, Resource resource, Fault fault, long at) {
    scratch_write("out/model.engine", "old");
    long blocks = count_live_blocks();
    int descriptors = count_directory_entries("/proc/self/fd");
    thimble_cached_engine engine;
    thimble_error error = {0};
    set_trap(resource, fault, at);
    thimble_status status = build(scenario, &engine, &error);
    lift_trap();

    if (status == THIMBLE_OK) {
        check_and_release(scenario, &engine);
    } else {
        assert_blames(resource, status, &error);
        assert_file_holds("out/model.engine", "old");
    }
    assert_int_equal(count_directory_entries("out"), 1);
    assert_int_equal(count_live_blocks(), blocks);
    // The stand-in has a file open for each module, and a driver that refuses to make the context
    // current keeps its modules until the context ends. It reports any other leak itself.
    if (resource != DRIVER || !scenario->options.tune) {
        assert_int_equal(count_directory_entries("/proc/self/fd"), descriptors);
    }
    return status != THIMBLE_OK;
}

static void fail_each_in_turn(const Scenario *scenario, Resource resource) {
    // Under the sanitizer, each of the arena's thousands of requests is an allocation of its own.
    // Tuning makes hundreds of calls, and each trial runs kernels.
    const long most_trials = HAS_ADDRESS_SANITIZER || scenario->options.tune ? 60 : 100000;
    long calls = prepare(scenario, resource);
    long failures = 0;
    for (long at = calls; at > 0; at -= 1 + calls / most_trials) {
        failures += meet_fault(scenario, resource, FAILS_ONCE, at);
        failures += meet_fault(scenario, resource, KEEPS_FAILING, at);
    }
    assert_true(failures > 0);
}

static Scenario plain_build(void) {
    return (Scenario){{.device = device_under_test(), .cache_directory = "cache"}};
}

static void every_allocation_of_a_build_can_fail(void **state) {
    (void)state;
    const Scenario scenario = plain_build();
    fail_each_in_turn(&scenario, MEMORY);
}

static void every_allocation_of_a_cached_build_within_a_budget_can_fail(void **state) {
    (void)state;
    const Scenario scenario = {
        {.device = THIMBLE_DEVICE_CPU, .cache_directory = "cache", .budget = THIMBLE_BUDGET_MIN},
        true};
    fail_each_in_turn(&scenario, MEMORY);
}

static void every_allocation_of_making_and_building_a_graph_can_fail(void **state) {
    (void)state;
    const Scenario scenario = {
        {.device = THIMBLE_DEVICE_CPU, .cache_directory = "cache"}, true, true};
    fail_each_in_turn(&scenario, MEMORY);
}

static void the_disk_can_be_full_at_every_write(void **state) {
    (void)state;
    Scenario scenario = plain_build();
    fail_each_in_turn(&scenario, DISK);
    scenario.is_through_cache = true;
    fail_each_in_turn(&scenario, DISK);
}

static void every_driver_call_of_a_build_can_fail(void **state) {
    (void)state;
    if (!gpu.fail_call) {
        skip();
    }
    const Scenario scenario = plain_build();
    fail_each_in_turn(&scenario, DRIVER);
}

static void a_tuned_build_survives_every_fault(void **state) {
    (void)state;
    if (!gpu.fail_call) {
        skip();
    }
    Scenario scenario = plain_build();
    scenario.options.tune = true;
    fail_each_in_turn(&scenario, MEMORY);
    fail_each_in_turn(&scenario, DISK);
    fail_each_in_turn(&scenario, DRIVER);
}

static void kill_at(const Scenario *scenario, long at) {
    thimble_cached_engine engine;
    pid_t child = fork();
    if (child == 0) {
        set_trap(DISK, KILLS, at);
        build(scenario, &engine, NULL);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

// Only these calls change the disk, so they stand for every moment of a build.
static void a_build_can_be_killed_before_every_write(void **state) {
    (void)state;
    for (int is_through_cache = 0; is_through_cache < 2; is_through_cache++) {
        const Scenario scenario = {{.device = THIMBLE_DEVICE_CPU, .cache_directory = "cache"},
                                   is_through_cache};
        for (long at = prepare(&scenario, DISK); at > 0; at--) {
            scratch_write("out/model.engine", "old");
            kill_at(&scenario, at);
            assert_file_holds("out/model.engine", "old");
            thimble_cached_engine engine;
            assert_ok(build(&scenario, &engine, NULL));
            assert_false(engine.was_cached);
            check_and_release(&scenario, &engine);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(every_allocation_of_a_build_can_fail),
        SCRATCH_TEST(every_allocation_of_a_cached_build_within_a_budget_can_fail),
        SCRATCH_TEST(every_allocation_of_making_and_building_a_graph_can_fail),
        ON_BOTH_DEVICES(the_disk_can_be_full_at_every_write),
        cmocka_unit_test_setup_teardown(every_driver_call_of_a_build_can_fail, enter_cuda_test,
                                        leave_device_test),
        cmocka_unit_test_setup_teardown(a_tuned_build_survives_every_fault, enter_cuda_test,
                                        leave_device_test),
        SCRATCH_TEST(a_build_can_be_killed_before_every_write),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
