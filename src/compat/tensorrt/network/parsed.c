// An ONNX model as layers. Each stands for one of its nodes or initializers, which is copied as it
// is, so that the model builds as it would without a network around it.
#include "base/options.h"
#include "base/shape.h"
#include "compat/tensorrt/network/network.h"

#include <string.h>

// TensorRT's nvonnxparser::ErrorCode.
enum {
    SUCCESS,
    INTERNAL_ERROR,
    MEM_ALLOC_FAILED,
    MODEL_DESERIALIZE_FAILED,
    INVALID_VALUE,
    INVALID_GRAPH,
    INVALID_NODE,
    UNSUPPORTED_GRAPH,
    UNSUPPORTED_NODE
};

int thimble_trt_parser_error_code(thimble_status status, bool is_at_node) {
    switch (status) {
    case THIMBLE_OK:
        return SUCCESS;
    case THIMBLE_ERROR_FILE:
    case THIMBLE_ERROR_MODEL:
        return is_at_node ? INVALID_NODE : MODEL_DESERIALIZE_FAILED;
    case THIMBLE_ERROR_SHAPE:
    case THIMBLE_ERROR_INDEX:
        return is_at_node ? INVALID_NODE : INVALID_GRAPH;
    case THIMBLE_ERROR_UNSUPPORTED:
    case THIMBLE_ERROR_NEEDS_PIN:
    case THIMBLE_ERROR_NEEDS_SHAPE:
        return is_at_node ? UNSUPPORTED_NODE : UNSUPPORTED_GRAPH;
    case THIMBLE_ERROR_MEMORY:
        return MEM_ALLOC_FAILED;
    case THIMBLE_ERROR_ARGUMENT:
        return INVALID_VALUE;
    default:
        return INTERNAL_ERROR;
    }
}

int parsed_operation(const thimble_trt_network *network, const NetworkPart *layer) {
    thimble_node node;
    int operation = -1;
    if (layer->origin == PARSED_NODE && thimble_graph_node(network->model, layer->index, &node)) {
        layer_kind_for_operator(node.op_type, &operation);
    }
    return operation;
}

unsigned parsed_shape_inputs(const thimble_trt_network *network, const NetworkPart *layer) {
    static const struct {
        const char *op_type;
        unsigned places;
    } ROWS[] = {{"Reshape", 0x2}, {"Expand", 0x2}, {"Tile", 0x2},           {"Pad", 0x2},
                {"TopK", 0x2},    {"Split", 0x2},  {"OneHot", 0x2},         {"Slice", 0x1e},
                {"Resize", 0x8},  {"Range", 0x7},  {"ConstantOfShape", 0x1}};
    thimble_node node;
    thimble_graph_node(network->model, layer->index, &node);
    for (size_t i = 0; i < COUNT_OF(ROWS); i++) {
        if (strcmp(ROWS[i].op_type, node.op_type) == 0) {
            return ROWS[i].places;
        }
    }
    return 0;
}

// ---- From the model to layers ----

typedef struct Parsing {
    thimble_trt_network *network;
    const void *bytes;
    size_t size;
    const char *path;
    thimble_graph *model;
    thimble_builder *checker;
    void *copy;
    Table tensors; // by name
} Parsing;

static void define_tensor(Parsing *parsing, NetworkPart *tensor, const char *name) {
    tensor->name = name;
    table_put(&parsing->tensors, name, strlen(name), tensor);
}

// NULL for one that is left out, and for what only a needless node reads and nothing defines.
static NetworkPart *tensor_named(const Parsing *parsing, const char *name) {
    return table_find(&parsing->tensors, name, strlen(name));
}

static NetworkPart *add_node(Parsing *parsing, int index) {
    thimble_node node;
    thimble_graph_node(parsing->model, index, &node);
    int operation = 0;
    int count = 0;
    for (int i = 0; i < node.output_count; i++) {
        count += node.outputs[i][0] != '\0';
    }
    NetworkPart *layer =
        append_layer(parsing->network, layer_kind_for_operator(node.op_type, &operation), count);
    layer->name = node.name;
    layer->origin = PARSED_NODE;
    layer->index = index;
    for (int i = 0, next = 0; i < node.output_count; i++) {
        if (node.outputs[i][0]) {
            define_tensor(parsing, layer->outputs.items[next++], node.outputs[i]);
        }
    }
    return layer;
}

static void connect_node(const Parsing *parsing, NetworkPart *layer) {
    Work *work = parsing->network->work;
    thimble_node node;
    thimble_graph_node(parsing->model, layer->index, &node);
    const char *const *captures = NULL;
    int count = 0;
    work_check(work, thimble_graph_captures(parsing->model, layer->index, &captures, &count,
                                            work_error(work)));
    for (int i = 0; i < node.input_count + count; i++) {
        const char *name = i < node.input_count ? node.inputs[i] : captures[i - node.input_count];
        connect_layer_input(parsing->network, layer, i, tensor_named(parsing, name));
    }
}

static void add_layers(Parsing *parsing) {
    thimble_trt_network *network = parsing->network;
    int count = 0;
    const thimble_port *ports = thimble_graph_inputs(parsing->model, &count);
    for (int i = 0; i < count; i++) {
        NetworkPart *input =
            append_layer(network, find_layer_kind(THIMBLE_TRT_INPUT), 1)->outputs.items[0];
        input->declared = &ports[i];
        define_tensor(parsing, input, ports[i].name);
    }
    thimble_port constant;
    for (int i = 0; thimble_graph_constant(parsing->model, i, &constant); i++) {
        NetworkPart *layer = append_layer(network, find_layer_kind(THIMBLE_TRT_CONSTANT), 1);
        layer->name = constant.name;
        layer->origin = PARSED_CONSTANT;
        layer->index = i;
        define_tensor(parsing, layer->outputs.items[0], constant.name);
    }
    PartList nodes = {0};
    for (int i = 0; i < thimble_graph_node_count(parsing->model); i++) {
        NetworkPart *layer = add_node(parsing, i);
        LIST_PUSH(network->work, nodes, layer);
    }
    for (int i = 0; i < nodes.count; i++) {
        connect_node(parsing, nodes.items[i]);
    }
    ports = thimble_graph_outputs(parsing->model, &count);
    for (int i = 0; i < count; i++) {
        NetworkPart *output = tensor_named(parsing, ports[i].name);
        if (!output) {
            work_fail(network->work, THIMBLE_ERROR_MODEL, "nothing computes the output \"%s\"",
                      ports[i].name);
        }
        output->declared = output->declared ? output->declared : &ports[i];
        mark_network_output(network, output, true);
    }
}

// ---- Reading it ----

static void check_model(Parsing *parsing) {
    thimble_trt_network *network = parsing->network;
    Work *work = network->work;
    thimble_error *error = work_error(work);
    work_check(work, thimble_builder_create_from_graph(parsing->model, &parsing->checker, error));
    thimble_status status = thimble_builder_check(parsing->checker, NULL, NULL, error);
    if (status == THIMBLE_ERROR_NEEDS_PIN) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                  "\"%s\" is a shape tensor whose value Thimble needs while building. Make it a "
                  "constant of the model, or pin it in Thimble's own API",
                  thimble_builder_input_to_pin(parsing->checker));
    }
    // The program or a profile may still fix the shapes.
    if (status != THIMBLE_OK && status != THIMBLE_ERROR_NEEDS_SHAPE) {
        const char *node = thimble_builder_failed_node(parsing->checker);
        network->failed_node = node ? work_format(work, "%s", node) : NULL;
        work_check(work, status);
    }
}

static void open_model(Parsing *parsing) {
    thimble_trt_network *network = parsing->network;
    Work *work = network->work;
    const thimble_builder_options options = {network->options.logger};
    work_check(work, parsing->bytes
                         ? thimble_graph_read_bytes(parsing->bytes, parsing->size, parsing->path,
                                                    &options, &parsing->model, work_error(work))
                         : thimble_graph_read(parsing->path ? parsing->path : "", &options,
                                              &parsing->model, work_error(work)));
}

static void read_model(void *argument) {
    open_model(argument);
    check_model(argument);
}

static void destroy_model(void *model) {
    thimble_graph_destroy(model);
}

void parse_into_network(thimble_trt_network *network, const void *bytes, size_t size,
                        const char *path) {
    Work *work = network->work;
    network->failed_node = NULL;
    if (network->model) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "the network has a model already; create another network");
    }
    Parsing parsing = {network, bytes, size, path, .tensors = {work}};
    thimble_status status = work_run(work, read_model, &parsing, work_error(work));
    thimble_builder_destroy(parsing.checker);
    if (status != THIMBLE_OK) {
        thimble_graph_destroy(parsing.model);
        work_check(work, status);
    }
    work_defer(work, destroy_model, parsing.model);
    discard_draft(network);
    network->model = parsing.model;
    network->batch = THIMBLE_TRT_EXPLICIT_BATCH;
    record_statement(network, (Statement){STATEMENT_PARSE,
                                          0,
                                          work_format(work, "%s", path ? path : ""),
                                          0,
                                          {THIMBLE_UINT8, (int64_t)size, bytes}});
    add_layers(&parsing);
}

static bool have_same_names(const char *const *ours, const char *const *theirs, int count) {
    bool are_same = true;
    for (int i = 0; i < count && are_same; i++) {
        are_same = strcmp(ours[i], theirs[i]) == 0;
    }
    return are_same;
}

// Layers know their nodes and initializers by index. Gives the first that differs, or NULL.
static const char *find_difference(const thimble_graph *ours, const thimble_graph *theirs) {
    thimble_port ports[2];
    for (int i = 0; thimble_graph_constant(ours, i, &ports[0]); i++) {
        if (!thimble_graph_constant(theirs, i, &ports[1]) || ports[0].type != ports[1].type ||
            strcmp(ports[0].name, ports[1].name) != 0 ||
            !shapes_equal(&ports[0].shape, &ports[1].shape)) {
            return ports[0].name;
        }
    }
    thimble_node a;
    thimble_node b;
    for (int i = 0; thimble_graph_node(ours, i, &a); i++) {
        if (!thimble_graph_node(theirs, i, &b) || strcmp(a.op_type, b.op_type) != 0 ||
            a.input_count != b.input_count || a.output_count != b.output_count ||
            !have_same_names(a.inputs, b.inputs, a.input_count) ||
            !have_same_names(a.outputs, b.outputs, a.output_count)) {
            return a.name;
        }
    }
    return NULL;
}

void replace_parsed_model(thimble_trt_network *network, const void *bytes, size_t size,
                          const char *path) {
    Work *work = network->work;
    if (!network->model) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "the engine was not built from an ONNX model");
    }
    Parsing parsing = {network, bytes, size, path};
    open_model(&parsing);
    work_defer(work, destroy_model, parsing.model);
    const char *other = find_difference(network->model, parsing.model);
    other = other ? other : find_difference(parsing.model, network->model);
    if (other) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "the model differs from the engine's at \"%s\", and only weights may", other);
    }
    const char *kept_path = work_format(work, "%s", path ? path : "");
    discard_draft(network);
    network->model = parsing.model;
    for (int i = 0; i < network->journal.count; i++) {
        Statement *statement = network->journal.items[i];
        NetworkPart *part = network->parts.items[statement->part];
        if (statement->kind == STATEMENT_PARSE) {
            statement->property = kept_path;
            statement->value = (thimble_trt_array){THIMBLE_UINT8, (int64_t)size, bytes};
        } else if (statement->are_weights && part->origin == PARSED_CONSTANT) {
            statement->is_replaced = true;
        }
    }
}

static void parse_copy(void *argument) {
    Parsing *parsing = argument;
    if (parsing->bytes) {
        parsing->copy = work_borrow(parsing->network->work, parsing->size);
        memcpy(parsing->copy, parsing->bytes, parsing->size);
    }
    parse_into_network(parsing->network, parsing->copy, parsing->copy ? parsing->size : 0,
                       parsing->path);
}

thimble_status thimble_trt_network_parse(thimble_trt_network *network, const void *bytes,
                                         size_t size, const char *path, thimble_error *error) {
    CHECK_NOT_NULL(network, error);
    Parsing parsing = {network, bytes, size, path};
    const thimble_graph *before = network->model;
    thimble_status status = work_run(network->work, parse_copy, &parsing, error);
    if (network->model == before) {
        work_give_back(network->work, parsing.copy);
    }
    return status;
}
