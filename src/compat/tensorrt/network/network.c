// Making a network and adding its layers.
#include "compat/tensorrt/network/network.h"

#include "base/element.h"
#include "base/options.h"

#include <string.h>

static NetworkPart *append_part(thimble_trt_network *network, const char *name) {
    NetworkPart *part = WORK_NEW(network->work, NetworkPart, 1);
    *part = (NetworkPart){network->parts.count, name};
    LIST_PUSH(network->work, network->parts, part);
    return part;
}

typedef struct NetworkCreation {
    Work *work;
    thimble_trt_network_options options;
    thimble_trt_network *network;
} NetworkCreation;

static void create(void *argument) {
    NetworkCreation *creation = argument;
    thimble_trt_network *network = WORK_NEW(creation->work, thimble_trt_network, 1);
    *network = (thimble_trt_network){creation->work, creation->options, creation->options.batch};
    append_part(network, "Unnamed Network 0");
    creation->network = network;
}

thimble_status thimble_trt_network_create(const thimble_trt_network_options *options,
                                          thimble_trt_network **network, thimble_error *error) {
    CHECK_NOT_NULL(network, error);
    *network = NULL;
    CHECK_NOT_NULL(options, error);
    TRY(CHECK_OPTIONS(options, error));
    NetworkCreation creation = {work_create(&options->logger), *options};
    if (!creation.work) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = work_run(creation.work, create, &creation, error);
    if (status != THIMBLE_OK) {
        work_destroy(creation.work);
    }
    *network = creation.network;
    return status;
}

void thimble_trt_network_destroy(thimble_trt_network *network) {
    if (network) {
        discard_draft(network);
        work_destroy(network->work);
    }
}

NetworkPart *find_part(const thimble_trt_network *network, int64_t id) {
    if (id < 0 || id >= network->parts.count) {
        work_fail(network->work, THIMBLE_ERROR_ARGUMENT,
                  "a tensor or a layer is missing, or belongs to another network");
    }
    return network->parts.items[id];
}

NetworkPart *find_network_tensor(const thimble_trt_network *network, int64_t id) {
    NetworkPart *part = find_part(network, id);
    if (!part->producer) {
        work_fail(network->work, THIMBLE_ERROR_ARGUMENT, "\"%s\" is not a tensor", part_name(part));
    }
    return part;
}

Statement *record_statement(thimble_trt_network *network, Statement statement) {
    Work *work = network->work;
    if (statement.kind != STATEMENT_PARSE && !statement.are_weights) {
        size_t count = statement.value.count > 0 ? (size_t)statement.value.count : 0;
        size_t size = type_size(statement.value.type);
        void *copy = work_allocate(work, count + 1, size);
        statement.value.data = count ? memcpy(copy, statement.value.data, count * size) : copy;
    }
    statement.order = network->journal.count;
    Statement *record = WORK_NEW(work, Statement, 1);
    *record = statement;
    LIST_PUSH(work, network->journal, record);
    return record;
}

void require_no_refusal(const thimble_trt_network *network, Work *work) {
    if (network->refusals.count > 0) {
        const thimble_error *error = &network->refusals.items[0].error;
        work_fail(work, error->status, "%s", error->message);
    }
}

// ---- Layers ----

NetworkPart *append_layer(thimble_trt_network *network, const LayerKind *kind, int output_count) {
    Work *work = network->work;
    NetworkPart *layer = append_part(
        network, work_format(work, "(Unnamed Layer* %d) [%s]", network->layers.count, kind->label));
    layer->kind = kind;
    for (int i = 0; i < output_count; i++) {
        NetworkPart *tensor = append_part(
            network, output_count == 1 ? work_format(work, "%s_output", layer->name)
                                       : work_format(work, "%s_output_%d", layer->name, i + 1));
        tensor->producer = layer;
        LIST_PUSH(work, layer->outputs, tensor);
    }
    if (kind->type == THIMBLE_TRT_INPUT) {
        LIST_PUSH(work, network->inputs, layer->outputs.items[0]->id);
    } else if (kind->type < THIMBLE_TRT_INPUT) {
        LIST_PUSH(work, network->layers, layer->id);
    }
    return layer;
}

void connect_layer_input(thimble_trt_network *network, NetworkPart *layer, int index,
                         NetworkPart *tensor) {
    if (tensor) {
        LIST_PUSH(network->work, tensor->readers, layer);
    }
    while (layer->inputs.count <= index) {
        LIST_PUSH(network->work, layer->inputs, NULL);
    }
    layer->inputs.items[index] = tensor;
}

void mark_network_output(thimble_trt_network *network, NetworkPart *tensor, bool is_output) {
    if (is_output && !tensor->is_output) {
        LIST_PUSH(network->work, network->outputs, tensor->id);
    } else if (!is_output && tensor->is_output) {
        int count = 0;
        for (int i = 0; i < network->outputs.count; i++) {
            if (network->outputs.items[i] != tensor->id) {
                network->outputs.items[count++] = network->outputs.items[i];
            }
        }
        network->outputs.count = count;
    }
    tensor->is_output = is_output;
}

typedef struct Addition {
    thimble_trt_network *network;
    thimble_trt_layer_type type;
    int owner;
    const int *inputs;
    int input_count;
    int *layer;
    const thimble_node *node;
    thimble_trt_plugin *plugin; // which the node points into
} Addition;

static void destroy_plugin(void *plugin) {
    thimble_trt_plugin_destroy(plugin);
}

static NetworkPart *find_owner(const Addition *addition, const LayerKind *kind) {
    thimble_trt_layer_type type = kind->type;
    bool is_of_loop = type >= THIMBLE_TRT_TRIP_LIMIT && type <= THIMBLE_TRT_LOOP_OUTPUT;
    bool is_of_conditional =
        type >= THIMBLE_TRT_CONDITION && type <= THIMBLE_TRT_CONDITIONAL_OUTPUT;
    if (!is_of_loop && !is_of_conditional) {
        return NULL;
    }
    NetworkPart *owner = find_part(addition->network, addition->owner);
    if (!is_layer_of(owner, is_of_loop ? THIMBLE_TRT_LOOP : THIMBLE_TRT_CONDITIONAL)) {
        work_fail(addition->network->work, THIMBLE_ERROR_ARGUMENT, "a %s layer belongs to a %s",
                  kind->label, is_of_loop ? "loop" : "conditional");
    }
    return owner;
}

static void add(void *argument) {
    const Addition *addition = argument;
    thimble_trt_network *network = addition->network;
    Work *work = network->work;
    if (addition->plugin) {
        work_defer(work, destroy_plugin, addition->plugin);
    }
    const LayerKind *kind = find_layer_kind(addition->type);
    if (!kind || !kind->translate != (addition->node != NULL)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "no layer of type %d can be added so",
                  (int)addition->type);
    }
    int count = addition->input_count;
    if (count < 0 || count > kind->most_inputs || (count > 0 && !addition->inputs)) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "a %s layer cannot have %d inputs", kind->label,
                  count);
    }
    NetworkPart *owner = find_owner(addition, kind);
    int64_t *ids = WORK_NEW(work, int64_t, (size_t)count);
    for (int i = 0; i < count; i++) {
        ids[i] = addition->inputs[i] ? find_network_tensor(network, addition->inputs[i])->id : 0;
    }
    int output_count = kind->output_count ? kind->output_count : 1;
    NetworkPart *layer =
        append_layer(network, kind, addition->node ? addition->node->output_count : output_count);
    for (int i = 0; i < count; i++) {
        connect_layer_input(network, layer, i, ids[i] ? network->parts.items[ids[i]] : NULL);
    }
    if (owner) {
        layer->owner = owner;
        LIST_PUSH(work, owner->members, layer);
    }
    if (addition->node) {
        thimble_node *copy = WORK_NEW(work, thimble_node, 1);
        *copy = *addition->node;
        layer->node = copy;
        network->has_plugins = true;
    }
    record_statement(
        network,
        (Statement){
            STATEMENT_ADD, addition->owner, "", (int)kind->type, {THIMBLE_INT64, count, ids}});
    *addition->layer = layer->id;
}

thimble_status thimble_trt_network_add(thimble_trt_network *network, thimble_trt_layer_type type,
                                       int owner, const int *inputs, int input_count, int *layer,
                                       thimble_error *error) {
    CHECK_NOT_NULL(network, error);
    CHECK_NOT_NULL(layer, error);
    *layer = 0;
    return work_run(network->work, add,
                    &(Addition){network, type, owner, inputs, input_count, layer}, error);
}

thimble_status thimble_trt_network_add_plugin(thimble_trt_network *network,
                                              thimble_trt_layer_type type,
                                              thimble_trt_plugin *plugin, const int *inputs,
                                              int input_count, int shape_input_count, int *layer,
                                              thimble_error *error) {
    CHECK_NOT_NULL(plugin, error);
    if (!network || !layer) {
        thimble_trt_plugin_destroy(plugin);
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the network and the layer must not be NULL");
    }
    *layer = 0;
    thimble_node node;
    thimble_trt_plugin_node(plugin, &node);
    thimble_trt_plugin_set_shape_inputs(plugin, input_count - shape_input_count);
    Addition addition = {network, type, 0, inputs, input_count, layer, &node, plugin};
    return work_run(network->work, add, &addition, error);
}
