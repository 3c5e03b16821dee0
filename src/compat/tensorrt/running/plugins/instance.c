// From a build to a context: a configured plugin's state is stored, an engine restores it, and
// each context attaches a copy. So a creator is not needed once the engine has loaded.
#include "base/shape.h"
#include "compat/tensorrt/running/plugins/plugin.h"

#include <stdlib.h>
#include <string.h>

// The first field of a state is named for the creator, and holds the bits of the shape inputs.
enum {
    OWN_FIELDS = 1
};

static thimble_status store(thimble_trt_plugin *plugin, thimble_trt_fields state,
                            thimble_plugin_setup *setup, thimble_error *error) {
    FieldList list = {0};
    const thimble_trt_field own = {plugin->name.text, &plugin->shape_inputs,
                                   THIMBLE_TRT_FIELD_INT32, 1};
    thimble_status status = fields_add(&list, own, error);
    for (int i = 0; status == THIMBLE_OK && i < state.count; i++) {
        status = fields_add(&list, state.items[i], error);
    }
    if (status == THIMBLE_OK) {
        free(plugin->state);
        status = fields_pack(&list, &plugin->state, &setup->state_size, error);
        setup->state = plugin->state;
    }
    fields_release(&list);
    return status;
}

thimble_status trt_configure(void *user, thimble_plugin_setup *setup, thimble_error *error) {
    (void)user;
    thimble_trt_plugin *plugin = setup->instance;
    thimble_plugin_range items[TRT_MAX_PORTS];
    thimble_trt_ports ports = {0, setup->output_count, items};
    for (int i = 0; i < setup->input_count; i++) {
        if (trt_is_tensor_input(plugin, i, setup->inputs[i].type)) {
            items[ports.input_count++] = setup->inputs[i];
        }
    }
    memcpy(items + ports.input_count, setup->outputs, (size_t)ports.output_count * sizeof *items);
    for (int i = 0; i < ports.input_count + ports.output_count; i++) {
        if (!shape_is_known(&items[i].shapes.max)) {
            return FAIL(error, THIMBLE_ERROR_NEEDS_SHAPE,
                        "it needs a bound for each of its shapes. Give the inputs a `profile`");
        }
    }
    // A node may be configured again, for another profile or another try at a budget.
    thimble_trt_plugin *copy = NULL;
    TRY(thimble_trt_plugin_clone(plugin, &copy, error));
    size_t workspace = 0;
    thimble_trt_fields state = {0};
    thimble_status status =
        trt_check_reason(copy->object->configure(copy->object, &ports, &workspace, &state), error);
    status = status == THIMBLE_OK ? store(plugin, state, setup, error) : status;
    setup->scratch = (int64_t)workspace;
    thimble_trt_plugin_destroy(copy);
    return status;
}

static thimble_status restore(FieldList *state, thimble_trt_plugin **plugin, thimble_error *error) {
    const thimble_trt_field *own = state->items;
    bool is_whole = own && own->type == THIMBLE_TRT_FIELD_INT32 && own->length == 1;
    const thimble_trt_creator *creator = is_whole ? trt_creator_named(own->name) : NULL;
    if (!creator || !creator->user) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "its creator is not in the registry. Use REGISTER_TENSORRT_PLUGIN");
    }
    thimble_trt_object *object =
        creator->create(creator->user, creator->identity.name, fields_of(state, OWN_FIELDS), true);
    TRY(thimble_trt_plugin_adopt(object, plugin, error));
    memcpy(&(*plugin)->shape_inputs, own->data, sizeof(uint32_t));
    (*plugin)->fields = *state;
    *state = (FieldList){0};
    return trt_check_reason(object->start(object), error);
}

thimble_status trt_restore(void *user, const void *state, size_t size, void **instance,
                           thimble_error *error) {
    (void)user;
    FieldList fields = {0};
    thimble_trt_plugin *plugin = NULL;
    thimble_status status = fields_unpack(&fields, state, size, error);
    status = status == THIMBLE_OK ? restore(&fields, &plugin, error) : status;
    fields_release(&fields);
    if (status == THIMBLE_OK) {
        *instance = plugin;
    } else {
        thimble_trt_plugin_destroy(plugin);
    }
    return status;
}

thimble_status trt_attach(void *user, void *original, void **instance, thimble_error *error) {
    (void)user;
    const thimble_trt_plugin *restored = original;
    thimble_trt_object *object = restored->object->attach(restored->object);
    if (!object) {
        return trt_check_reason("its clone, attachToContext or setTactic failed", error);
    }
    thimble_trt_plugin *plugin = NULL;
    TRY(thimble_trt_plugin_adopt(object, &plugin, error));
    plugin->shape_inputs = restored->shape_inputs;
    plugin->ports = calloc(TRT_MAX_PORTS, sizeof(thimble_plugin_range));
    if (!plugin->ports) {
        thimble_trt_plugin_destroy(plugin);
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    *instance = plugin;
    return THIMBLE_OK;
}

static void *note_port(thimble_trt_plugin *plugin, int index, const thimble_plugin_buffer *buffer) {
    if (!plugin->has_shapes || !shapes_equal(&plugin->ports[index].shapes.max, &buffer->shape)) {
        const thimble_shape shape = buffer->shape;
        plugin->ports[index] = (thimble_plugin_range){buffer->type, {shape, shape, shape}};
        plugin->has_shapes = false;
    }
    return buffer->data;
}

thimble_status trt_enqueue(void *user, const thimble_plugin_call *call, thimble_error *error) {
    (void)user;
    thimble_trt_plugin *plugin = call->instance;
    if (!plugin) {
        return FAIL(error, THIMBLE_ERROR_ENGINE, "the engine has no state for it");
    }
    thimble_trt_object *object = plugin->object;
    void *addresses[TRT_MAX_PORTS];
    int inputs = 0;
    for (int i = 0; i < call->input_count; i++) {
        if (trt_is_tensor_input(plugin, i, call->inputs[i].type)) {
            addresses[inputs] = note_port(plugin, inputs, &call->inputs[i]);
            inputs++;
        }
    }
    for (int i = 0; i < call->output_count; i++) {
        addresses[inputs + i] = note_port(plugin, inputs + i, &call->outputs[i]);
    }
    if (!plugin->has_shapes) {
        const thimble_trt_ports ports = {inputs, call->output_count, plugin->ports};
        TRY(trt_check_reason(object->set_shapes(object, &ports), error));
        plugin->has_shapes = true;
    }
    int result =
        object->enqueue(object, addresses, addresses + inputs, call->scratch, call->stream);
    return result == 0 ? THIMBLE_OK
                       : FAIL(error, THIMBLE_ERROR_DEVICE, "its enqueue returned %d", result);
}
