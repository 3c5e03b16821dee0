// A plugin that queues its own work: test.Copy copies a vector of floats with the CUDA driver.
#include <thimble/plugin.h>

#include <dlfcn.h>
#include <stdio.h>

static thimble_status describe(void *user, thimble_plugin_node *node, thimble_error *error) {
    (void)user, (void)error;
    node->outputs[0] = node->inputs[0];
    return THIMBLE_OK;
}

static thimble_status enqueue(void *user, const thimble_plugin_call *call, thimble_error *error) {
    (void)user;
    int (*copy)(void *to, const void *from, size_t bytes, void *stream) = NULL;
    *(void **)&copy = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoDAsync_v2");
    size_t bytes = (size_t)call->inputs[0].shape.dims[0] * sizeof(float);
    if (!copy || copy(call->outputs[0].data, call->inputs[0].data, bytes, call->stream) != 0) {
        snprintf(error->message, sizeof error->message, "the driver did not copy");
        return THIMBLE_ERROR_DEVICE;
    }
    return THIMBLE_OK;
}

const thimble_plugin *thimble_plugin_list(int *count) {
    static const thimble_plugin PLUGIN = {THIMBLE_PLUGIN_INTERFACE, "test", "Copy", 1, describe,
                                          .enqueue = enqueue};
    *count = 1;
    return &PLUGIN;
}
