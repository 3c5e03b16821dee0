#include "builder/probe/gpu_plugins.h"

#include "base/element.h"

#include <thimble/device.h>

enum {
    MOST_BUFFERS = THIMBLE_PLUGIN_MAX_INPUTS + THIMBLE_PLUGIN_MAX_OUTPUTS
};

typedef struct Bridge {
    const thimble_plugin *inner;
    thimble_gpu *gpu;
} Bridge;

static size_t bytes_of(const thimble_plugin_buffer *buffer) {
    size_t bytes = type_size(buffer->type);
    for (int axis = 0; axis < buffer->shape.rank; axis++) {
        bytes *= (size_t)buffer->shape.dims[axis];
    }
    return bytes;
}

static thimble_status run_on_copies(const Bridge *bridge, const thimble_plugin_call *call,
                                    thimble_plugin_buffer *copies, void **scratch,
                                    thimble_error *error) {
    const thimble_gpu *gpu = bridge->gpu;
    int inputs = call->input_count;
    TRY(thimble_gpu_allocate(gpu, call->scratch_bytes, scratch, error));
    for (int i = 0; i < inputs + call->output_count; i++) {
        const thimble_plugin_buffer *own =
            i < inputs ? &call->inputs[i] : &call->outputs[i - inputs];
        copies[i] = (thimble_plugin_buffer){own->type, own->shape};
        TRY(thimble_gpu_allocate(gpu, bytes_of(own), &copies[i].data, error));
        TRY(thimble_gpu_upload(gpu, copies[i].data, own->data, i < inputs ? bytes_of(own) : 0, NULL,
                               error));
    }
    thimble_plugin_call on_gpu = *call;
    on_gpu.inputs = copies;
    on_gpu.outputs = copies + inputs;
    on_gpu.scratch = *scratch;
    on_gpu.for_each = NULL;
    on_gpu.stream = THIMBLE_DEFAULT_STREAM;
    TRY(thimble_gpu_enter(gpu, error));
    thimble_status status = bridge->inner->enqueue(bridge->inner->user, &on_gpu, error);
    thimble_gpu_leave(gpu);
    TRY(status);
    for (int i = 0; i < call->output_count; i++) {
        TRY(thimble_gpu_download(gpu, call->outputs[i].data, on_gpu.outputs[i].data,
                                 bytes_of(&call->outputs[i]), NULL, error));
    }
    return thimble_stream_synchronize(gpu, NULL, error);
}

static thimble_status run(void *user, const thimble_plugin_call *call, thimble_error *error) {
    const Bridge *bridge = user;
    thimble_plugin_buffer copies[MOST_BUFFERS] = {0};
    void *scratch = NULL;
    thimble_status status = run_on_copies(bridge, call, copies, &scratch, error);
    for (int i = 0; i < MOST_BUFFERS; i++) {
        thimble_gpu_free(bridge->gpu, copies[i].data);
    }
    thimble_gpu_free(bridge->gpu, scratch);
    return status;
}

static thimble_status configure(void *user, thimble_plugin_setup *setup, thimble_error *error) {
    const thimble_plugin *inner = ((const Bridge *)user)->inner;
    return inner->configure(inner->user, setup, error);
}

static thimble_status create(void *user, const void *state, size_t state_size, void **instance,
                             thimble_error *error) {
    const Bridge *bridge = user;
    TRY(thimble_gpu_enter(bridge->gpu, error));
    thimble_status status =
        bridge->inner->create(bridge->inner->user, state, state_size, instance, error);
    thimble_gpu_leave(bridge->gpu);
    return status;
}

static thimble_status clone_original(void *user, void *original, void **instance,
                                     thimble_error *error) {
    const Bridge *bridge = user;
    TRY(thimble_gpu_enter(bridge->gpu, error));
    thimble_status status = bridge->inner->clone(bridge->inner->user, original, instance, error);
    thimble_gpu_leave(bridge->gpu);
    return status;
}

static void destroy(void *user, void *instance) {
    const Bridge *bridge = user;
    bool has_entered = thimble_gpu_enter(bridge->gpu, NULL) == THIMBLE_OK;
    bridge->inner->destroy(bridge->inner->user, instance);
    if (has_entered) {
        thimble_gpu_leave(bridge->gpu);
    }
}

static void close_gpu(void *bridge) {
    thimble_gpu_close(((Bridge *)bridge)->gpu);
}

static const OpaqueCall *bridged(Work *work, const OpaqueCall *call, int gpu, int number) {
    const thimble_plugin *inner = call->plugin;
    Bridge *bridge = WORK_NEW(work, Bridge, 1);
    bridge->inner = inner;
    work_defer(work, close_gpu, bridge);
    work_check(work, thimble_gpu_open(gpu, &bridge->gpu, work_error(work)));
    thimble_plugin *plugin = WORK_NEW(work, thimble_plugin, 1);
    *plugin = (thimble_plugin){.interface_version = THIMBLE_PLUGIN_INTERFACE,
                               .name = work_format(work, "%.200s (%d)", call->name, number),
                               .describe = inner->describe, // an engine never calls it
                               .run = run,
                               .user = bridge,
                               .configure = inner->configure ? configure : NULL,
                               .create = inner->create ? create : NULL,
                               .destroy = inner->destroy ? destroy : NULL,
                               .clone = inner->clone ? clone_original : NULL};
    OpaqueCall *copy = WORK_NEW(work, OpaqueCall, 1);
    *copy = *call;
    copy->plugin = plugin;
    copy->name = plugin->name;
    copy->cpu_scratch = call->cuda_scratch;
    return copy;
}

void bridge_gpu_plugins(Graph *graph, int gpu) {
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        const thimble_plugin *plugin = node->opaque ? node->opaque->plugin : NULL;
        if (plugin && !plugin->run && plugin->enqueue) {
            node->opaque = bridged(graph->work, node->opaque, gpu, i);
        }
    }
}
