// A plugin for a layer, for a node, for an engine or for a context.
#ifndef THIMBLE_COMPAT_TENSORRT_RUNNING_PLUGINS_PLUGIN_H
#define THIMBLE_COMPAT_TENSORRT_RUNNING_PLUGINS_PLUGIN_H

#include "base/status.h"
#include "compat/tensorrt/running/plugins/fields.h"

enum {
    TRT_NAME_CAPACITY = 256,
    TRT_MAX_PORTS = THIMBLE_PLUGIN_MAX_INPUTS + THIMBLE_PLUGIN_MAX_OUTPUTS
};

// As Thimble knows it: "namespace.name/version", which is how the builder looks for a node's.
typedef struct TrtName {
    char text[TRT_NAME_CAPACITY];
} TrtName;

typedef struct StandardPlugin StandardPlugin;

struct thimble_trt_plugin {
    FieldList fields; // that it was made from; an object may point into them

    const StandardPlugin *standard; // if set, it has these and no more
    thimble_attribute *attributes;
    int64_t *integers;

    thimble_trt_object *object;
    uint32_t shape_inputs; // a bit for each
    TrtName name;
    thimble_plugin calls;
    void *state; // of the last configuration

    thimble_plugin_range *ports; // as of the last run
    bool has_shapes;
};

// ---- plugin.c ----

TrtName trt_plugin_name(const thimble_trt_identity *identity);
// For a layer, the user is a thimble_trt_plugin. For a node, it is the creator that makes one.
thimble_plugin trt_plugin_calls(const TrtName *name, void *user, bool is_creator);
// What the object is given: no shape inputs, and none that are left out.
static inline bool trt_is_tensor_input(const thimble_trt_plugin *plugin, int input,
                                       thimble_type type) {
    return type && !(plugin->shape_inputs >> input & 1);
}
// `reason` is what one of an object's functions gave.
static inline thimble_status trt_check_reason(const char *reason, thimble_error *error) {
    return reason ? FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "%s", reason) : THIMBLE_OK;
}

// ---- describe.c ----

thimble_status trt_describe(const thimble_trt_plugin *plugin, thimble_plugin_node *node,
                            thimble_error *error);

// ---- instance.c: the functions of a thimble_plugin ----

thimble_status trt_configure(void *user, thimble_plugin_setup *setup, thimble_error *error);
thimble_status trt_restore(void *user, const void *state, size_t size, void **instance,
                           thimble_error *error);
thimble_status trt_attach(void *user, void *original, void **instance, thimble_error *error);
thimble_status trt_enqueue(void *user, const thimble_plugin_call *call, thimble_error *error);

// ---- registry.c ----

const thimble_trt_creator *trt_creator_named(const char *name);

// ---- standard.c ----

// NULL after the last.
const thimble_trt_creator *trt_standard_creator(int index);
thimble_trt_fields trt_standard_fields(const thimble_trt_creator *creator);
// Makes a zeroed plugin stand for the creator's operator.
thimble_status trt_make_standard(thimble_trt_plugin *plugin, const thimble_trt_creator *creator,
                                 thimble_trt_fields fields, thimble_error *error);
void trt_standard_node(const thimble_trt_plugin *plugin, thimble_node *node);

#endif
