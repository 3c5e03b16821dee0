// What stands behind TensorRT's and ONNX Runtime's calls meets a fault at each of its allocations,
// writes and driver calls in turn. It gives the right result or a clear error, and leaks nothing.
#include "base/sanitizer.h"
#include "support_graph.h"
#include "support_toy.h"
#include "support_trap.h"

#include <stdlib.h>
#include <string.h>
#include <thimble/onnxruntime.h>
#include <thimble/trt_builder.h>

enum {
    ROWS = 2,
    WIDTH = 2,
    BYTES = sizeof(float) * ROWS * WIDTH
};

// Of the text that a sink gets, and of an engine.
typedef struct Poured {
    size_t size;
    _Alignas(8) uint8_t bytes[1 << 20];
} Poured;

typedef struct Program {
    thimble_trt_network *network;
    thimble_trt_engine *engine;
    thimble_trt_context *context;
    thimble_trt_refitter *refitter;
    thimble_settings *settings;
    thimble_graph *graph;
    thimble_builder *builder;
    thimble_engine *loaded;
} Program;

typedef thimble_status Part(Program *program);

static thimble_error error;
static long calls; // of the resource, in the last try
static Poured engine_bytes;
static Poured other_bytes;
static const float X[ROWS][WIDTH] = {{1, 2}, {3, 4}};
static const float WEIGHTS[WIDTH] = {10, 20};
static const float NEW_WEIGHTS[WIDTH] = {30, 40};
static float y[ROWS][WIDTH];
static void *addresses[2];

static void *give_room(void *user, size_t bytes) {
    Poured *poured = user;
    assert_true(bytes <= sizeof poured->bytes);
    poured->size = bytes;
    return poured->bytes;
}

// ---- A network that adds weights to each row of its input ----

static thimble_status set_numbers(Program *program, int part, const char *property,
                                  const int64_t *numbers, int count) {
    const thimble_trt_array value = {THIMBLE_INT64, count, numbers};
    return thimble_trt_network_set(program->network, part, property, 0, &value, &error);
}

static thimble_status add_layer(Program *program, thimble_trt_layer_type type, const int *inputs,
                                int count, int *layer, int *output) {
    thimble_trt_array outputs;
    TRY(thimble_trt_network_add(program->network, type, 0, inputs, count, layer, &error));
    TRY(thimble_trt_network_get(program->network, *layer, "outputs", 0, &outputs, &error));
    *output = (int)*(const int64_t *)outputs.data;
    return THIMBLE_OK;
}

static thimble_status make_network(Program *program) {
    TRY(thimble_trt_network_create(&(thimble_trt_network_options){0}, &program->network, &error));
    thimble_trt_network *network = program->network;
    int layer = 0;
    int tensors[3];
    TRY(add_layer(program, THIMBLE_TRT_INPUT, NULL, 0, &layer, &tensors[0]));
    const thimble_trt_array name = {THIMBLE_UINT8, 1, "x"};
    TRY(thimble_trt_network_set(network, tensors[0], "name", 0, &name, &error));
    TRY(set_numbers(program, tensors[0], "data_type", (int64_t[]){0}, 1));
    TRY(set_numbers(program, tensors[0], "shape", (int64_t[]){THIMBLE_UNKNOWN, WIDTH}, 2));
    TRY(add_layer(program, THIMBLE_TRT_CONSTANT, NULL, 0, &layer, &tensors[1]));
    TRY(set_numbers(program, layer, "shape", (int64_t[]){1, WIDTH}, 2));
    const thimble_trt_array weights = {THIMBLE_FLOAT32, WIDTH, WEIGHTS};
    TRY(thimble_trt_network_set(network, layer, "weights", 0, &weights, &error));
    TRY(thimble_trt_network_name_weights(network, WEIGHTS, "w", &error));
    TRY(add_layer(program, THIMBLE_TRT_ELEMENTWISE, tensors, 2, &layer, &tensors[2]));
    thimble_trt_array shape;
    TRY(thimble_trt_network_get(network, tensors[2], "shape", 0, &shape, &error));
    assert_int_equal(shape.count, 2);
    return set_numbers(program, tensors[2], "is_output", (int64_t[]){1}, 1);
}

// ---- The parts of a program ----

static thimble_status build(Program *program) {
    const thimble_profile_entry x = {
        "x", {toy_shape(1, WIDTH), toy_shape(ROWS, WIDTH), toy_shape(ROWS, WIDTH)}};
    const thimble_trt_config config = {.device = device_under_test(),
                                       .flags = 1U << THIMBLE_TRT_REFIT,
                                       .profile_count = 1,
                                       .profiles = &(thimble_trt_profile){1, &x}};
    TRY(make_network(program));
    return thimble_trt_build(program->network, &config,
                             &(thimble_trt_sink){give_room, &other_bytes}, &error);
}

static thimble_status load(Program *program) {
    const thimble_trt_engine_options loading = {engine_bytes.bytes, engine_bytes.size};
    TRY(thimble_trt_engine_load(&loading, &program->engine, &error));
    return thimble_trt_context_create(program->engine, &(thimble_trt_context_options){0},
                                      &program->context, &error);
}

static thimble_status run(Program *program, const float *weights) {
    const thimble_shape shape = toy_shape(ROWS, WIDTH);
    TRY(thimble_trt_context_set_shape(program->context, 0, &shape, &error));
    TRY(thimble_trt_context_set_bindings(program->context, addresses, 2, &error));
    TRY(thimble_trt_context_run(program->context, NULL, NULL, NULL, &error));
    lift_trap();
    if (addresses[1] != y) {
        enter_gpu();
        gpu_download(y, (uintptr_t)addresses[1], BYTES);
        leave_gpu();
    }
    assert_true(y[1][1] == X[1][1] + weights[1]);
    return THIMBLE_OK;
}

static thimble_status describe_and_run(Program *program) {
    const thimble_trt_sink sink = {give_room, &other_bytes};
    int64_t bytes = 0;
    TRY(load(program));
    TRY(thimble_trt_engine_memory(program->engine, THIMBLE_UNKNOWN, &bytes, &error));
    TRY(thimble_trt_engine_inspect(program->engine, 0, THIMBLE_UNKNOWN, true, &sink, &error));
    TRY(thimble_trt_engine_serialize(program->engine, &sink, &error));
    assert_memory_equal(other_bytes.bytes, engine_bytes.bytes, engine_bytes.size);
    return run(program, WEIGHTS);
}

static thimble_status refit_and_run(Program *program) {
    const thimble_trt_array weights = {THIMBLE_FLOAT32, WIDTH, NEW_WEIGHTS};
    TRY(load(program));
    TRY(thimble_trt_refitter_create(program->engine, NULL, &program->refitter, &error));
    TRY(thimble_trt_refitter_set(program->refitter, "w", THIMBLE_UNKNOWN, &weights, &error));
    TRY(thimble_trt_refitter_refit(program->refitter, &error));
    return run(program, NEW_WEIGHTS);
}

static thimble_status read_provider_options(Program *program) {
    const char *const keys[] = {"trt_profile_min_shapes", "trt_profile_opt_shapes",
                                "trt_profile_max_shapes", "bounds", "trt_engine_cache_path"};
    const char *const values[] = {"x:1,x:3", "x:1,x:4", "x:2,x:5", "a=1,b=2", "cache"};
    thimble_provider_choices choices;
    TRY(thimble_settings_create(&program->settings, &error));
    TRY(thimble_provider_read_options(THIMBLE_PROVIDER_NAME, keys, values, COUNT_OF(keys), NULL,
                                      program->settings, &choices, &error));
    int count = 0;
    int64_t max = 0;
    assert_int_equal(thimble_settings_profile(program->settings, 1, &count)->range.max.dims[0], 5);
    assert_string_equal(thimble_settings_bound(program->settings, 1, &max), "b");
    return THIMBLE_OK;
}

// As a session starts: the entry is in the cache after the first try.
static thimble_status load_through_cache(Program *program) {
    Recipe recipe = {NULL, WEIGHTS, 2};
    TRY(thimble_graph_create(0, NULL, &program->graph, &error));
    recipe.graph = program->graph;
    for (int step = 0; step < RECIPE_STEPS; step++) {
        TRY(follow_recipe(&recipe, step, &error));
    }
    TRY(thimble_builder_create_from_graph(program->graph, &program->builder, &error));
    TRY(thimble_builder_offer_bound(program->builder, "another model's", 5, &error));
    const thimble_build_options options = {device_under_test(), .cache_directory = "cache"};
    TRY(thimble_builder_load(program->builder, &options, NULL, &program->loaded, &error));
    assert_string_equal(thimble_engine_get_info(program->loaded)->outputs[0].name, "y");
    return THIMBLE_OK;
}

// ---- Faults ----

static thimble_status try_part(Part *part, Resource resource, long at) {
    Program program = {0};
    long blocks = count_live_blocks();
    int descriptors = count_directory_entries("/proc/self/fd");
    set_trap(resource, at % 2 ? KEEPS_FAILING : FAILS_ONCE, at);
    thimble_status status = part(&program);
    calls = lift_trap();
    thimble_trt_refitter_destroy(program.refitter);
    thimble_trt_context_destroy(program.context);
    thimble_trt_engine_destroy(program.engine);
    thimble_trt_network_destroy(program.network);
    thimble_settings_destroy(program.settings);
    thimble_engine_destroy(program.loaded);
    thimble_builder_destroy(program.builder);
    thimble_graph_destroy(program.graph);
    assert_int_equal(count_live_blocks(), blocks);
    // The stand-in has a file open for each module, and a fault can keep one from being unloaded.
    if (resource != DRIVER) {
        assert_int_equal(count_directory_entries("/proc/self/fd"), descriptors);
    }
    return status;
}

// The first try fills the cache, so that the others are quick.
static void fail_each_in_turn(Part *part, Resource resource) {
    assert_ok(try_part(part, resource, 0));
    assert_ok(try_part(part, resource, 0));
    for (long at = calls; at > 0; at--) {
        thimble_status status = try_part(part, resource, at);
        if (status != THIMBLE_OK) {
            assert_blames(resource, status, &error);
        }
    }
}

// Under the sanitizer, each of the builder's thousands of requests is a block of its own.
static const Resource ALLOCATIONS = HAS_ADDRESS_SANITIZER ? HEAP : MEMORY;

static void every_call_behind_tensorrt_can_fail(void **state) {
    (void)state;
    bool is_on_gpu = device_under_test() == THIMBLE_DEVICE_CUDA;
    addresses[0] = (void *)X;
    addresses[1] = y;
    if (is_on_gpu) {
        enter_gpu();
        addresses[0] = (void *)(uintptr_t)gpu_upload(X, BYTES);
        addresses[1] = (void *)(uintptr_t)gpu_upload(NULL, BYTES);
        leave_gpu();
    }
    setenv("THIMBLE_CACHE", "cache", 1);
    assert_ok(try_part(build, ALLOCATIONS, 0));
    engine_bytes = other_bytes;
    Part *const parts[] = {build, describe_and_run, refit_and_run};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!is_on_gpu) {
            fail_each_in_turn(parts[i], ALLOCATIONS);
            fail_each_in_turn(parts[i], DISK);
        } else if (gpu.fail_call) {
            fail_each_in_turn(parts[i], DRIVER);
        }
    }
}

static void every_call_of_loading_through_the_cache_can_fail(void **state) {
    (void)state;
    if (device_under_test() == THIMBLE_DEVICE_CPU) {
        fail_each_in_turn(load_through_cache, ALLOCATIONS);
    } else if (gpu.fail_call) {
        fail_each_in_turn(load_through_cache, DRIVER);
    }
}

static void every_allocation_of_reading_a_providers_options_can_fail(void **state) {
    (void)state;
    fail_each_in_turn(read_provider_options, MEMORY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(every_call_behind_tensorrt_can_fail),
        ON_BOTH_DEVICES(every_call_of_loading_through_the_cache_can_fail),
        SCRATCH_TEST(every_allocation_of_reading_a_providers_options_can_fail),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
