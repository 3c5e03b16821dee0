// Reading, making and extending models through graph.h.
#include "builder/model/model_graph.h"
#include "support_graph.h"
#include "support_onnx.h"
#include "support_scratch.h"

#include <stdio.h>
#include <string.h>

static thimble_error error;

static const float WEIGHTS[] = {2, -1};
static const float X[] = {1, 2, -3, 4};
static const thimble_build_options ON_CPU = {THIMBLE_DEVICE_CPU, .cache_directory = "cache"};

static void assert_ok(thimble_status status) {
    if (status != THIMBLE_OK) {
        fail_msg("%s", error.message);
    }
}

static void assert_refused(thimble_status status, const char *phrase) {
    assert_int_not_equal(status, THIMBLE_OK);
    assert_contains(error.message, phrase);
}

static thimble_graph *graph_with_x(int opset) {
    Recipe recipe = {0};
    assert_ok(thimble_graph_create(opset, NULL, &recipe.graph, &error));
    assert_ok(follow_recipe(&recipe, 0, &error));
    return recipe.graph;
}

static thimble_builder *builder_of(thimble_graph *graph) {
    thimble_builder *builder = NULL;
    assert_ok(thimble_builder_create_from_graph(graph, &builder, &error));
    return builder;
}

// Such as "float32 n ? 3".
static void assert_described(thimble_graph *graph, const char *tensor, const char *expected) {
    thimble_port port;
    assert_ok(thimble_graph_describe(graph, tensor, &port, &error));
    char text[256];
    int used = snprintf(text, sizeof text, "%s", thimble_type_name(port.type));
    for (int axis = 0; axis < port.shape.rank; axis++) {
        const char *name = port.dim_names[axis][0] ? port.dim_names[axis] : "?";
        size_t room = sizeof text - (size_t)used;
        used += port.shape.dims[axis] == THIMBLE_UNKNOWN
                    ? snprintf(text + used, room, " %s", name)
                    : snprintf(text + used, room, " %d", (int)port.shape.dims[axis]);
    }
    assert_string_equal(text, expected);
    assert_string_equal(port.name, tensor);
}

// Runs on the first `rows` of X, and destroys the builder.
static void assert_computes(thimble_builder *builder, int rows, int index, const float *expected) {
    thimble_engine *engine = NULL;
    thimble_context *context = NULL;
    thimble_tensor output;
    const thimble_tensor input = {THIMBLE_FLOAT32, {2, {rows, 2}}, THIMBLE_HOST, X};
    assert_ok(thimble_builder_load(builder, &ON_CPU, NULL, &engine, &error));
    thimble_builder_destroy(builder);
    assert_int_equal(thimble_engine_get_info(engine)->output_count, index + 1);
    assert_ok(thimble_context_create(engine, NULL, &context, &error));
    assert_ok(thimble_context_set_input(context, 0, &input, &error));
    assert_ok(thimble_context_run(context, NULL, &error));
    assert_ok(thimble_context_get_output(context, index, &output, &error));
    for (int i = 0; i < 2 * rows; i++) {
        assert_true(((const float *)output.data)[i] == expected[i]);
    }
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

// The graph is gone by the time that its builder is used.
static thimble_builder *builder_of_recipe(Recipe recipe) {
    assert_ok(thimble_graph_create(0, NULL, &recipe.graph, &error));
    for (int step = 0; step < RECIPE_STEPS; step++) {
        assert_ok(follow_recipe(&recipe, step, &error));
    }
    assert_described(recipe.body, "next", "float32 n 2");
    assert_described(recipe.graph, "y", "float32 n 2");
    thimble_builder *builder = builder_of(recipe.graph);
    thimble_graph_destroy(recipe.graph);
    return builder;
}

// ---- Making ----

static void a_loop_computes_with_what_it_captures(void **state) {
    (void)state;
    assert_computes(builder_of_recipe((Recipe){NULL, WEIGHTS, 2}), 2, 0,
                    (const float[]){6, -6, -18, -12});
    assert_computes(builder_of_recipe((Recipe){NULL, WEIGHTS, 99}), 1, 0,
                    (const float[]){200, -200});
}

static void branches_and_every_kind_of_attribute(void **state) {
    (void)state;
    thimble_graph *graph = graph_with_x(17);
    const thimble_tensor zero = {THIMBLE_FLOAT32, {0}, THIMBLE_HOST, &(float){0}};
    const thimble_attribute value[] = {{"value", THIMBLE_ATTRIBUTE_TENSOR, .tensor = &zero}, {0}};
    const thimble_attribute flat[] = {{"keepdims", THIMBLE_ATTRIBUTE_INT, .integer = 0}, {0}};
    const thimble_attribute slope[] = {{"alpha", THIMBLE_ATTRIBUTE_FLOAT, .real = 0.5F}, {0}};
    const thimble_attribute floats[] = {
        {"value_floats", THIMBLE_ATTRIBUTE_FLOATS, .count = 2, .reals = WEIGHTS}, {0}};
    const thimble_attribute equation[] = {
        {"equation", THIMBLE_ATTRIBUTE_STRING, .string = "ij,j->ij"}, {0}};
    assert_ok(add_node(graph, "Constant", "", "zero", value, &error));
    assert_ok(add_node(graph, "ReduceMin", "x", "least", flat, &error));
    assert_ok(add_node(graph, "Less", "least zero", "has_negative", NULL, &error));
    assert_described(graph, "has_negative", "bool");

    thimble_attribute branches[] = {
        {"then_branch", THIMBLE_ATTRIBUTE_GRAPH}, {"else_branch", THIMBLE_ATTRIBUTE_GRAPH}, {0}};
    assert_ok(thimble_graph_add_subgraph(graph, &branches[0].graph, &error));
    assert_ok(thimble_graph_add_subgraph(graph, &branches[1].graph, &error));
    assert_ok(add_node(branches[0].graph, "LeakyRelu", "x", "result", slope, &error));
    assert_ok(add_node(branches[1].graph, "Constant", "", "w", floats, &error));
    assert_ok(add_node(branches[1].graph, "Einsum", "x w", "result", equation, &error));
    assert_ok(add_output(branches[0].graph, "result", &error));
    assert_ok(add_output(branches[1].graph, "result", &error));
    assert_ok(add_node(graph, "If", "has_negative", "y", branches, &error));
    assert_refused(add_node(branches[0].graph, "Neg", "x", "late", NULL, &error), "finish it");
    assert_ok(add_output(graph, "y", &error));
    assert_computes(builder_of(graph), 2, 0, (const float[]){1, 2, -1.5F, 4});
    assert_computes(builder_of(graph), 1, 0, (const float[]){2, -2});
    thimble_graph_destroy(graph);
}

static void shapes_are_known_as_nodes_are_added(void **state) {
    (void)state;
    thimble_graph *graph = graph_with_x(0);
    const thimble_attribute order[] = {
        {"perm", THIMBLE_ATTRIBUTE_INTS, .count = 2, .integers = (const int64_t[]){1, 0}}, {0}};
    const thimble_attribute rows[] = {{"axis", THIMBLE_ATTRIBUTE_INT}, {0}};
    assert_ok(add_node(graph, "Transpose", "x", "turned", order, &error));
    assert_described(graph, "turned", "float32 2 n");
    assert_ok(add_node(graph, "Shape", "turned", "shape", NULL, &error));
    assert_described(graph, "shape", "int64 2");
    assert_ok(add_node(graph, "Reshape", "x shape", "reshaped", NULL, &error));
    assert_described(graph, "reshaped", "float32 2 n");
    assert_ok(add_node(graph, "Concat", "x x", "twice", rows, &error));
    assert_described(graph, "twice", "float32 ? 2");

    // Before opset 13, the axes were an attribute.
    const thimble_attribute axes = {"axes", THIMBLE_ATTRIBUTE_INTS, .count = 1,
                                    .integers = &(int64_t){0}};
    const thimble_node old = {
        "Unsqueeze", 1, (const char *[]){"x"}, 1, (const char *[]){"deep"}, 1, &axes, .opset = 11};
    assert_ok(thimble_graph_add_node(graph, &old, &error));
    assert_described(graph, "deep", "float32 1 n 2");
    thimble_graph_destroy(graph);
}

static void a_wrong_node_harms_only_what_reads_it(void **state) {
    (void)state;
    thimble_graph *graph = graph_with_x(0);
    const thimble_attribute axis[] = {{"axis", THIMBLE_ATTRIBUTE_INT, .integer = 5}, {0}};
    thimble_port port;
    assert_ok(add_node(graph, "Softmax", "x", "wrong", axis, &error));
    assert_ok(add_node(graph, "Relu", "wrong", "after", NULL, &error));
    for (int time = 0; time < 2; time++) {
        assert_refused(thimble_graph_describe(graph, "after", &port, &error), "\"wrong\"");
        assert_contains(error.message, "axis 5");
    }
    assert_ok(add_node(graph, "Neg", "x", "y", NULL, &error));
    assert_described(graph, "y", "float32 n 2");
    assert_ok(add_output(graph, "y", &error));
    assert_computes(builder_of(graph), 1, 0, (const float[]){-1, -2});
    thimble_graph_destroy(graph);
}

static void a_refused_call_changes_nothing(void **state) {
    (void)state;
    thimble_graph *graph = graph_with_x(0);
    thimble_builder *builder = NULL;
    thimble_graph *inner = NULL;
    const thimble_attribute untyped[] = {{"axis"}, {0}};
    const thimble_attribute absent[] = {{"perm", THIMBLE_ATTRIBUTE_INTS, .count = 2}, {0}};
    const thimble_attribute own[] = {{"body", THIMBLE_ATTRIBUTE_GRAPH, .graph = graph}, {0}};
    const thimble_tensor no_data = {THIMBLE_FLOAT32, {1, {2}}};
    assert_refused(thimble_builder_create_from_graph(graph, &builder, &error), "no outputs");
    assert_refused(add_node(graph, "Frobnicate", "x", "y", NULL, &error), "Frobnicate");
    assert_refused(add_node(graph, "Neg", "z", "y", NULL, &error), "no tensor \"z\"");
    assert_refused(add_node(graph, "Split", "x", "y x", NULL, &error), "\"x\" already");
    assert_refused(add_node(graph, "Split", "x", "y y", NULL, &error), "two outputs");
    assert_refused(add_node(graph, "Softmax", "x", "y", untyped, &error), "no valid type");
    assert_refused(add_node(graph, "Transpose", "x", "y", absent, &error), "\"perm\"");
    assert_refused(add_node(graph, "Loop", "x", "y", own, &error), "must be a subgraph");
    assert_refused(thimble_graph_add_constant(graph, "y", &no_data, &error), "host memory");
    assert_refused(thimble_graph_add_input(graph, &(thimble_port){"y", 1, {9}}, &error), "axes");
    assert_refused(thimble_graph_add_input(graph, &(thimble_port){"y"}, &error), "type");
    assert_refused(add_output(graph, "y", &error), "no tensor \"y\"");
    assert_refused(thimble_graph_remove_output(graph, "x", &error), "no output");
    assert_ok(thimble_graph_add_subgraph(graph, &inner, &error));
    assert_refused(add_node(inner, "Neg", "x", "x", NULL, &error), "\"x\" already");
    assert_refused(thimble_builder_create_from_graph(inner, &builder, &error), "own graph");
    assert_false(thimble_graph_has_operator(graph, &(thimble_node){"Gelu", .opset = 17}));
    assert_true(thimble_graph_has_operator(graph, &(thimble_node){"Gelu"}));

    assert_int_equal(thimble_graph_node_count(graph), 0);
    assert_ok(add_node(graph, "Neg", "x", "y", NULL, &error));
    assert_ok(add_output(graph, "y", &error));
    assert_refused(add_output(graph, "y", &error), "an output already");
    assert_computes(builder_of(graph), 1, 0, (const float[]){-1, -2});
    thimble_graph_destroy(graph);
}

// A ration reaches each of the arena's requests, which a failing malloc would not.
static void a_call_that_runs_out_of_memory_can_be_made_again(void **state) {
    (void)state;
    Recipe recipe = {NULL, WEIGHTS, 2};
    assert_ok(thimble_graph_create(0, NULL, &recipe.graph, &error));
    Work *work = recipe.graph->state->work;
    int failures = 0;
    for (int step = 0; step < RECIPE_STEPS; step++) {
        size_t bytes = 0;
        work_ration(work, bytes, "spent");
        for (; follow_recipe(&recipe, step, &error) != THIMBLE_OK; failures++) {
            assert_string_equal(error.message, "spent");
            work_ration(work, bytes += 16, "spent");
        }
    }
    work_ration(work, 0, NULL);
    assert_true(failures > 100);
    assert_int_equal(thimble_graph_node_count(recipe.graph), 2);
    assert_computes(builder_of(recipe.graph), 1, 0, (const float[]){6, -6});
    thimble_graph_destroy(recipe.graph);
}

static bool is_cached(Recipe recipe) {
    thimble_builder *builder = builder_of_recipe(recipe);
    thimble_cached_engine engine;
    assert_ok(thimble_builder_build_cached(builder, &ON_CPU, &engine, &error));
    thimble_builder_destroy(builder);
    return engine.was_cached;
}

static void the_cache_goes_by_content(void **state) {
    (void)state;
    float weights[] = {2, -1};
    assert_false(is_cached((Recipe){NULL, WEIGHTS, 2}));
    assert_true(is_cached((Recipe){NULL, weights, 2}));
    assert_false(is_cached((Recipe){NULL, weights, 3}));
    weights[1] = 7;
    assert_false(is_cached((Recipe){NULL, weights, 2}));
}

// ---- Reading and extending ----

static void a_model_that_was_read_can_be_extended(void **state) {
    (void)state;
    Proto model = {0};
    graph_add_input(&model, "x", THIMBLE_FLOAT32, "n 2");
    graph_add_node(&model, "second", "Neg", "positive", "y", NULL);
    graph_add_node(&model, "first", "Relu", "x", "positive", NULL);
    graph_add_node(&model, "unused", "Abs", "x", "size", NULL);
    graph_add_node(&model, "unknown", "Frobnicate", "x", "odd", NULL);
    graph_add_node(&model, "circular", "Neg", "itself", "itself", NULL);
    graph_add_output(&model, "y");
    thimble_builder *original = builder_of_graph(&model);
    thimble_graph *graph = thimble_builder_graph(original);

    thimble_node node;
    thimble_port port;
    assert_int_equal(thimble_graph_node_count(graph), 5);
    assert_false(thimble_graph_node(graph, 5, &node));
    assert_true(thimble_graph_node(graph, 0, &node));
    assert_string_equal(node.name, "second");
    assert_string_equal(node.op_type, "Neg");
    assert_string_equal(node.inputs[0], "positive");
    assert_string_equal(node.outputs[0], "y");
    assert_described(graph, "y", "float32 n 2");
    assert_refused(thimble_graph_describe(graph, "odd", &port, &error), "Frobnicate");
    assert_refused(thimble_graph_describe(graph, "itself", &port, &error), "cycle");

    // All of these share a cache.
    assert_computes(builder_of(graph), 2, 0, (const float[]){-1, -2, 0, -4});
    assert_ok(add_output(graph, "size", &error));
    assert_computes(builder_of(graph), 2, 1, (const float[]){1, 2, 3, 4});
    assert_ok(add_node(graph, "Add", "y size", "sum", NULL, &error));
    assert_ok(thimble_graph_remove_output(graph, "y", &error));
    assert_ok(add_output(graph, "sum", &error));
    assert_computes(builder_of(graph), 2, 1, (const float[]){0, 0, 3, 0});
    assert_computes(original, 2, 0, (const float[]){-1, -2, 0, -4});
}

// y = Odd(w), where w is a constant whose one float is in the file "data".
static const char DESCRIBED_MODEL[] = "\x08\x09\x12\x01p\x1a\x01v\x28\x07"
                                      "\x42\x02\x10\x11\x42\x05\x0a\x01q\x10\x02"
                                      "\x72\x06\x0a\x01k\x12\x01w"
                                      "\x3a\x30\x12\x01g"
                                      "\x0a\x0b\x0a\x01w\x12\x01y\x22\x03Odd"
                                      "\x2a\x19\x10\x01\x42\x01w\x70\x01"
                                      "\x6a\x10\x0a\x08location\x12\x04"
                                      "data\x62\x03\x0a\x01y";

static void a_model_describes_itself_whatever_its_operators(void **state) {
    (void)state;
    thimble_graph *graph = NULL;
    const thimble_metadata *metadata = NULL;
    const size_t size = sizeof DESCRIBED_MODEL - 1;
    scratch_write("folder/data", "1234");
    assert_refused(thimble_graph_read_bytes(DESCRIBED_MODEL, size, NULL, NULL, &graph, &error),
                   "has no folder");
    assert_ok(thimble_graph_read_bytes(DESCRIBED_MODEL, size, "folder/m", NULL, &graph, &error));
    assert_ok(thimble_graph_metadata(graph, &metadata, &error));
    assert_int_equal(metadata->ir_version, 9);
    assert_int_equal(metadata->model_version, 7);
    assert_string_equal(metadata->producer_name, "p");
    assert_string_equal(metadata->producer_version, "v");
    assert_string_equal(metadata->graph_name, "g");
    assert_string_equal(metadata->doc_string, "");
    assert_int_equal(metadata->property_count, 1);
    assert_string_equal(metadata->properties[0].value, "w");
    assert_int_equal(metadata->opset_count, 2);
    assert_string_equal(metadata->opsets[1].domain, "q");
    assert_int_equal(metadata->opsets[1].version, 2);

    int count = 0;
    assert_contains(thimble_graph_external_files(graph, &count)[0], "/folder/data");
    assert_int_equal(count, 1);
    assert_int_equal(thimble_graph_outputs(graph, &count)->shape.rank, THIMBLE_UNKNOWN);
    thimble_graph_inputs(graph, &count);
    assert_int_equal(count, 0);
    assert_described(graph, "w", "float32");
    thimble_graph_destroy(graph);
}

static void no_build_replaces_a_file_that_it_reads_or_a_model(void **state) {
    (void)state;
    thimble_builder *builder = builder_of_recipe((Recipe){NULL, WEIGHTS, 2});
    const thimble_build_options options = {THIMBLE_DEVICE_CPU, .timing_cache = "timings"};
    scratch_write("timings", "kept");
    scratch_write("model", "\x08\x09\x12\x01p");
    assert_refused(thimble_builder_build(builder, &options, "./timings", &error), "timing cache");
    assert_refused(thimble_builder_build(builder, &ON_CPU, "model", &error), "an ONNX model");
    assert_file_holds("timings", "kept");
    thimble_builder_destroy(builder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_loop_computes_with_what_it_captures),
        SCRATCH_TEST(branches_and_every_kind_of_attribute),
        SCRATCH_TEST(shapes_are_known_as_nodes_are_added),
        SCRATCH_TEST(a_wrong_node_harms_only_what_reads_it),
        SCRATCH_TEST(a_refused_call_changes_nothing),
        SCRATCH_TEST(a_call_that_runs_out_of_memory_can_be_made_again),
        SCRATCH_TEST(the_cache_goes_by_content),
        SCRATCH_TEST(a_model_that_was_read_can_be_extended),
        SCRATCH_TEST(a_model_describes_itself_whatever_its_operators),
        SCRATCH_TEST(no_build_replaces_a_file_that_it_reads_or_a_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
