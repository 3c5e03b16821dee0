// The types and shapes of a network that is still being made. Its draft is a graph that only grows:
// a layer joins it when something behind that is asked for, and again after a change.
#include "compat/tensorrt/network/layer_call.h"

enum {
    SPARE_LAYERS = 1024
};

void discard_draft(thimble_trt_network *network) {
    work_destroy(network->draft ? network->draft->work : NULL);
    network->draft = NULL;
}

typedef struct DraftQuery {
    thimble_trt_network *network;
    Work *work;
    NetworkPart *layer;
    const NetworkPart *tensor;
    thimble_port port;
} DraftQuery;

// What reads a layer that is not done is not done either, so a change costs what it undoes.
static void forget_from(void *argument) {
    const DraftQuery *query = argument;
    Translation *draft = query->network->draft;
    PartList pending = {0};
    LIST_PUSH(draft->work, pending, query->layer);
    while (pending.count > 0) {
        const NetworkPart *layer = pending.items[--pending.count];
        PartState *state = state_of_part(draft, layer);
        for (int i = 0; i < layer->outputs.count && state->is_done; i++) {
            const PartList readers = layer->outputs.items[i]->readers;
            for (int k = 0; k < readers.count; k++) {
                LIST_PUSH(draft->work, pending, readers.items[k]);
            }
        }
        state->is_done = false;
        state->failure = NULL;
    }
}

void forget_layer(thimble_trt_network *network, NetworkPart *layer) {
    const Translation *draft = network->draft;
    if (draft &&
        (draft->done.count > 4 * network->layers.count + SPARE_LAYERS ||
         work_run(draft->work, forget_from, &(DraftQuery){network, .layer = layer}, NULL))) {
        discard_draft(network);
    }
}

static void translate_one(void *argument) {
    const DraftQuery *query = argument;
    translate_layer(query->network->draft, query->layer);
}

static void describe(void *argument) {
    DraftQuery *query = argument;
    Work *work = query->work;
    if (!query->network->draft) {
        query->network->draft = start_translation(work, query->network);
        query->network->draft->is_draft = true;
    }
    Translation *draft = query->network->draft;
    NetworkPart *producer = query->tensor->producer;
    const PartList order = state_of_part(draft, producer)->is_done
                               ? (PartList){0}
                               : layers_in_order(draft, (PartList){&producer, 1});
    // A failure is kept, so that asking behind it does not walk back to it each time.
    for (int i = 0; i < order.count; i++) {
        query->layer = order.items[i];
        thimble_status status = work_run(work, translate_one, query, work_error(work));
        work_check(work, status == THIMBLE_ERROR_MEMORY ? status : THIMBLE_OK);
        if (status != THIMBLE_OK) {
            thimble_error *failure = WORK_NEW(work, thimble_error, 1);
            *failure = *work_error(work);
            state_of_part(draft, query->layer)->failure = failure;
            state_of_part(draft, query->layer)->is_done = true;
        }
    }
    query->port = *port_of_value(value_of_tensor(draft, query->tensor));
    thimble_shape *shape = &query->port.shape;
    shape->rank -= draft->batch_axes;
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = shape->dims[axis + draft->batch_axes];
    }
}

thimble_port describe_network_tensor(thimble_trt_network *network, const NetworkPart *tensor) {
    if (is_network_input(tensor)) {
        return declared_input(tensor);
    }
    DraftQuery query = {network, network->draft ? network->draft->work : work_create(NULL),
                        .tensor = tensor};
    if (!query.work) {
        work_fail(network->work, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    thimble_status status = work_run(query.work, describe, &query, work_error(network->work));
    if (status == THIMBLE_ERROR_MEMORY || !network->draft) {
        network->draft = NULL; // it may have stopped anywhere
        work_destroy(query.work);
    }
    // The program or a profile may still fix the shapes.
    if (status == THIMBLE_ERROR_NEEDS_SHAPE && tensor->producer->origin) {
        return tensor->declared ? *tensor->declared : (thimble_port){.shape = {THIMBLE_UNKNOWN}};
    }
    work_check(network->work, status);
    return query.port;
}
