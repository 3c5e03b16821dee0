// What TensorRT's plugins, their creators and their registry mean in Thimble. Each plugin becomes a
// thimble_plugin, and each of NVIDIA's standard ones an ordinary operator. It needs only the
// runtime library, where the process's one registry is.
#ifndef THIMBLE_TRT_PLUGIN_H
#define THIMBLE_TRT_PLUGIN_H

#include <thimble/graph.h>
#include <thimble/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

// The values are those of TensorRT's PluginFieldType.
typedef enum thimble_trt_field_type {
    THIMBLE_TRT_FIELD_FLOAT16,
    THIMBLE_TRT_FIELD_FLOAT32,
    THIMBLE_TRT_FIELD_FLOAT64,
    THIMBLE_TRT_FIELD_INT8,
    THIMBLE_TRT_FIELD_INT16,
    THIMBLE_TRT_FIELD_INT32,
    THIMBLE_TRT_FIELD_CHAR,
    THIMBLE_TRT_FIELD_DIMS,
    THIMBLE_TRT_FIELD_BYTES,
    THIMBLE_TRT_FIELD_BFLOAT16,
    THIMBLE_TRT_FIELD_INT64
} thimble_trt_field_type;

// A PluginField.
typedef struct thimble_trt_field {
    const char *name;
    const void *data;
    thimble_trt_field_type type;
    int length; // in elements
} thimble_trt_field;

typedef struct thimble_trt_fields {
    int count;
    const thimble_trt_field *items;
} thimble_trt_fields;

// What a plugin and its creator have in common. NULL means "".
typedef struct thimble_trt_identity {
    const char *name;
    const char *version;
    const char *space; // the namespace
} thimble_trt_identity;

// ---- The program's objects, as the library calls them ----

// The inputs, and then the outputs.
typedef struct thimble_trt_ports {
    int input_count;
    int output_count;
    const thimble_plugin_range *items;
} thimble_trt_ports;

// An IPluginV2 or an IPluginV3. A function that gives text gives NULL, or else why it failed.
typedef struct thimble_trt_object thimble_trt_object;
struct thimble_trt_object {
    thimble_trt_identity identity;
    int output_count;
    thimble_trt_object *(*clone)(thimble_trt_object *self); // NULL if that fails
    void (*destroy)(thimble_trt_object *self);

    // Fills in the dimensions of `node->outputs`. The shape inputs follow the others, and have
    // their values as dimensions.
    const char *(*find_shapes)(thimble_trt_object *self, thimble_plugin_node *node,
                               const thimble_plugin_port *inputs, int input_count,
                               int shape_input_count);
    // Only the types of the inputs count.
    const char *(*find_types)(thimble_trt_object *self, const thimble_trt_ports *ports,
                              thimble_type *types);
    // Whether it takes this port's type in row-major order, given the types of those before it.
    bool (*supports)(thimble_trt_object *self, const thimble_trt_ports *ports, int port);
    // `state` is what its creator needs to restore it, and lasts as long as it does.
    const char *(*configure)(thimble_trt_object *self, const thimble_trt_ports *ports,
                             size_t *workspace, thimble_trt_fields *state);

    // An engine restores and starts one. That gives each context its own, or NULL, which then runs.
    const char *(*start)(thimble_trt_object *self);
    thimble_trt_object *(*attach)(thimble_trt_object *self);
    const char *(*set_shapes)(thimble_trt_object *self, const thimble_trt_ports *ports);
    int (*enqueue)(thimble_trt_object *self, void *const *inputs, void *const *outputs,
                   void *workspace, void *stream);
};

// An IPluginCreator or an IPluginCreatorV3One.
typedef struct thimble_trt_creator {
    thimble_trt_identity identity;
    bool is_v3;
    thimble_trt_fields (*list_fields)(void *user);
    // With `restores`, the fields are a state. Gives NULL if it fails.
    thimble_trt_object *(*create)(void *user, const char *layer, thimble_trt_fields fields,
                                  bool restores);
    void *user; // NULL for a standard creator, which has neither function
} thimble_trt_creator;

// ---- The registry ----

// It is copied. Builders then use it for ONNX nodes of its name, and engines to restore its
// plugins. It takes the place of a standard one.
THIMBLE_API thimble_status thimble_trt_register_creator(const thimble_trt_creator *creator,
                                                        thimble_error *error);
// Returns false if no creator has this `user`.
THIMBLE_API bool thimble_trt_unregister_creator(const void *user);
// The program's come first. These two give NULL if there is none, and else one that lasts until it
// is unregistered.
THIMBLE_API const thimble_trt_creator *thimble_trt_creator_at(int index);
THIMBLE_API const thimble_trt_creator *
thimble_trt_find_creator(const char *name, const char *version, const char *space);
THIMBLE_API thimble_trt_fields thimble_trt_creator_fields(const thimble_trt_creator *creator);

// Opens a library for good, so that it registers its creators: as it loads, or through its
// getCreators or getPluginCreators. Fails if it has none, and no thimble_plugin_list either.
THIMBLE_API thimble_status thimble_trt_load_library(const char *path, void **library,
                                                    thimble_error *error);

// ---- Plugins for layers ----

typedef struct thimble_trt_plugin thimble_trt_plugin;

THIMBLE_API thimble_status thimble_trt_plugin_create(const thimble_trt_creator *creator,
                                                     const char *layer, thimble_trt_fields fields,
                                                     thimble_trt_plugin **plugin,
                                                     thimble_error *error);
// Takes over the object, even if it fails. NULL stands for one that could not be made.
THIMBLE_API thimble_status thimble_trt_plugin_adopt(thimble_trt_object *object,
                                                    thimble_trt_plugin **plugin,
                                                    thimble_error *error);
THIMBLE_API thimble_status thimble_trt_plugin_clone(const thimble_trt_plugin *plugin,
                                                    thimble_trt_plugin **copy,
                                                    thimble_error *error);
THIMBLE_API void thimble_trt_plugin_destroy(thimble_trt_plugin *plugin);
// Makes all of its layer's inputs from this one on shape inputs.
THIMBLE_API void thimble_trt_plugin_set_shape_inputs(thimble_trt_plugin *plugin, int first);
// Fills in all of a node but its name and those of its tensors. That lasts as long as the plugin.
THIMBLE_API void thimble_trt_plugin_node(const thimble_trt_plugin *plugin, thimble_node *node);

#ifdef __cplusplus
}
#endif

#endif
