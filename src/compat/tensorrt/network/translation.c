#include "compat/tensorrt/network/translation.h"

#include "compat/tensorrt/network/layer_call.h"

#include <string.h>

static void destroy_graph(void *graph) {
    thimble_graph_destroy(graph);
}

Translation *start_translation(Work *work, const thimble_trt_network *network) {
    Translation *translation = WORK_NEW(work, Translation, 1);
    *translation = (Translation){work, network, .max_batch = 1, .names = {work}};
    translation->batch_axes = network->batch == THIMBLE_TRT_IMPLICIT_BATCH;
    const thimble_builder_options options = {network->options.logger};
    thimble_graph **graph = &translation->graph;
    work_check(work, network->model
                         ? thimble_graph_derive(network->model, graph, work_error(work))
                         : thimble_graph_create(LAYER_OPSET, &options, graph, work_error(work)));
    work_defer(work, destroy_graph, *graph);
    return translation;
}

PartState *state_of_part(Translation *translation, const NetworkPart *part) {
    while (translation->states.count <= part->id) {
        PartState *state = WORK_NEW(translation->work, PartState, 1);
        LIST_PUSH(translation->work, translation->states, state);
    }
    return translation->states.items[part->id];
}

const char *take_name(Translation *translation, const char *wish) {
    const char *name = wish;
    while (table_find(&translation->names, name, strlen(name))) {
        name = work_format(translation->work, "%s (%d)", wish, ++translation->name_count);
    }
    table_put(&translation->names, name, strlen(name), translation);
    return name;
}

// ---- The order ----

static bool is_entry(const NetworkPart *layer) {
    return layer->owner && (is_layer_of(layer, THIMBLE_TRT_RECURRENCE) ||
                            is_layer_of(layer, THIMBLE_TRT_ITERATOR) ||
                            is_layer_of(layer, THIMBLE_TRT_CONDITIONAL_INPUT));
}

static void add_producers(Work *work, PartList *layers, PartList tensors) {
    for (int i = 0; i < tensors.count; i++) {
        if (tensors.items[i]) {
            LIST_PUSH(work, *layers, tensors.items[i]->producer);
        }
    }
}

// A loop or a conditional is one unit, which needs all that its members read. In a draft it may be
// unfinished, so there each member goes alone, and a recurrence by its first value.
static PartList needs_of(Translation *translation, const NetworkPart *layer) {
    PartList needs = {0};
    PartList inputs = layer->inputs;
    if (translation->is_draft || (!layer->owner && layer->members.count == 0)) {
        bool is_recurrence = is_layer_of(layer, THIMBLE_TRT_RECURRENCE);
        inputs.count = is_recurrence && inputs.count > 1 ? 1 : inputs.count;
        add_producers(translation->work, &needs, inputs);
    } else if (!layer->owner) {
        for (int i = 0; i < layer->members.count; i++) {
            add_producers(translation->work, &needs, layer->members.items[i]->inputs);
        }
    } else if (!is_entry(layer)) {
        LIST_PUSH(translation->work, needs, layer->owner);
    }
    return needs;
}

typedef struct LayerVisit {
    NetworkPart *layer; // NULL for the roots
    PartList needs;
    int next;
} LayerVisit;

// The stack is explicit because chains can be very long.
PartList layers_in_order(Translation *translation, PartList roots) {
    Work *work = translation->work;
    PartList order = {0};
    LIST(LayerVisit) path = {0};
    LIST_PUSH(work, path, ((LayerVisit){NULL, roots}));
    translation->visit++;
    while (path.count > 1 || path.items[0].next < roots.count) {
        LayerVisit *top = &path.items[path.count - 1];
        if (top->next == top->needs.count) {
            state_of_part(translation, top->layer)->is_on_path = false;
            LIST_PUSH(work, order, top->layer);
            path.count--;
            continue;
        }
        NetworkPart *layer = top->needs.items[top->next++];
        PartState *state = state_of_part(translation, layer);
        if (state->visit == translation->visit && state->is_on_path) {
            work_fail(work, THIMBLE_ERROR_MODEL,
                      "layer \"%s\" depends on its own output, as only a recurrence may",
                      part_name(layer));
        }
        if (!state->is_done && state->visit != translation->visit) {
            state->visit = translation->visit;
            state->is_on_path = true;
            const LayerVisit visit = {layer, needs_of(translation, layer)};
            LIST_PUSH(work, path, visit);
        }
    }
    return order;
}

// ---- One layer ----

static GraphValue *translate_parsed(LayerCall *call) {
    const thimble_trt_network *network = call->translation->network;
    const NetworkPart *layer = call->layer;
    if (layer->origin == PARSED_NODE) {
        return copy_of_node(call);
    }
    thimble_port port;
    thimble_graph_constant(network->model, layer->index, &port);
    if (!find_setting(layer, "weights", 0)) {
        return copy_of_constant(call);
    }
    GraphValue *weights = layer_weights(call, "weights", 0, dims_of_shape(&port.shape));
    return cast_value(call, weights ? weights : copy_of_constant(call), port.type);
}

static GraphValue *translate_plugin(LayerCall *call) {
    const thimble_node *node = call->layer->node;
    for (int i = 0; i < call->input_count; i++) {
        call->inputs[i] = call->inputs[i] ? with_whole_batch(call, call->inputs[i]) : NULL;
    }
    return node_like(call, node);
}

static bool is_index_type(thimble_type type) {
    return type == THIMBLE_INT32 || type == THIMBLE_INT64;
}

static void finish_output(const LayerCall *call, int index) {
    Translation *translation = call->translation;
    const NetworkPart *tensor = call->layer->outputs.items[index];
    PartState *state = state_of_part(translation, tensor);
    GraphValue *value = call->outputs[index];
    thimble_type type = asked_type(call->layer, "output_type", index);
    if (is_index_type(type) && is_index_type(port_of_value(value)->type)) {
        value = cast_value(call, value, type);
    }
    if (!value->name) {
        value->name = state->name ? state->name : take_name(translation, part_name(tensor));
    }
    state->value = value;
}

void translate_layer(Translation *translation, NetworkPart *layer) {
    Work *work = translation->work;
    LayerCall call = layer_call(translation, layer);
    bool is_given = layer->owner && !translation->is_draft;
    for (int i = 0; i < call.input_count && !is_given; i++) {
        const NetworkPart *input = layer->inputs.items[i];
        bool is_next = i > 0 && is_layer_of(layer, THIMBLE_TRT_RECURRENCE);
        call.inputs[i] = input && !is_next ? value_of_tensor(translation, input) : NULL;
    }
    for (int i = 0; i < layer->kind->needed_inputs && !layer->origin; i++) {
        if (i >= layer->inputs.count || !layer->inputs.items[i]) {
            layer_fail(&call, "it lacks input %d", i);
        }
    }
    if (translation->batch_axes && layer->kind->needs_explicit_batch) {
        layer_fail(&call, "it needs a network with an explicit batch");
    }
    GraphValue *(*translate)(LayerCall *) = layer->node ? translate_plugin : layer->kind->translate;
    translate = layer->origin ? translate_parsed : translate;
    call.outputs[0] = is_given ? state_of_part(translation, layer)->value : translate(&call);
    for (int i = 0; i < layer->outputs.count; i++) {
        finish_output(&call, i);
    }
    for (int i = 0; i < layer->outputs.count; i++) {
        const NetworkPart *tensor = layer->outputs.items[i];
        give_range(&call, state_of_part(translation, tensor)->value, tensor);
    }
    state_of_part(translation, layer)->is_done = true;
    LIST_PUSH(work, translation->done, layer);
}

GraphValue *value_of_tensor(Translation *translation, const NetworkPart *tensor) {
    const PartState *producer = state_of_part(translation, tensor->producer);
    if (producer->failure) {
        work_fail(translation->work, producer->failure->status, "%s", producer->failure->message);
    }
    if (!producer->is_done) {
        work_fail(translation->work, THIMBLE_ERROR_MODEL,
                  "\"%s\" is inside a loop or a conditional, which a value leaves only through an "
                  "output layer of that",
                  part_name(tensor));
    }
    return state_of_part(translation, tensor)->value;
}

// ---- Loops and conditionals ----

static void add_enclosure(Work *work, PartList *enclosing, NetworkPart *owner) {
    for (int i = 0; i < enclosing->count; i++) {
        if (enclosing->items[i] == owner) {
            return;
        }
    }
    LIST_PUSH(work, *enclosing, owner);
}

void find_enclosures(Translation *translation, PartList layers) {
    for (int i = 0; i < layers.count; i++) {
        NetworkPart *layer = layers.items[i];
        PartList *enclosing = &state_of_part(translation, layer)->enclosing;
        if (is_entry(layer)) {
            add_enclosure(translation->work, enclosing, layer->owner);
        }
        const PartList needs = needs_of(translation, layer);
        for (int k = 0; k < needs.count; k++) {
            const PartList theirs = state_of_part(translation, needs.items[k])->enclosing;
            for (int m = 0; m < theirs.count; m++) {
                if (theirs.items[m] != layer) {
                    add_enclosure(translation->work, enclosing, theirs.items[m]);
                }
            }
        }
    }
}

void translate_open_layers(Translation *translation, PartList roots) {
    const PartList order = layers_in_order(translation, roots);
    for (int i = 0; i < order.count; i++) {
        const PartList enclosing = state_of_part(translation, order.items[i])->enclosing;
        bool is_open = true;
        for (int k = 0; k < enclosing.count; k++) {
            is_open &= state_of_part(translation, enclosing.items[k])->is_open;
        }
        if (is_open) {
            translate_layer(translation, order.items[i]);
        }
    }
}

int open_body(Translation *translation, const NetworkPart *owner) {
    state_of_part(translation, owner)->is_open = true;
    return translation->done.count;
}

void bind_entry(Translation *translation, NetworkPart *layer, GraphValue *value) {
    state_of_part(translation, layer)->value = value;
    translate_layer(translation, layer);
}

void close_body(Translation *translation, const NetworkPart *owner, int mark) {
    state_of_part(translation, owner)->is_open = false;
    while (translation->done.count > mark) {
        state_of_part(translation, translation->done.items[--translation->done.count])->is_done =
            false;
    }
}
