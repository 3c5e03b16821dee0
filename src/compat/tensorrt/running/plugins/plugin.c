// Making plugins, for layers and for the nodes of a model.
#include "compat/tensorrt/running/plugins/plugin.h"

#include "base/options.h"

#include <stdio.h>
#include <stdlib.h>

static const char *text_of(const char *text) {
    return text ? text : "";
}

TrtName trt_plugin_name(const thimble_trt_identity *identity) {
    const char *space = text_of(identity->space);
    TrtName name;
    snprintf(name.text, sizeof name.text, "%s%s%s/%s", space, space[0] ? "." : "",
             text_of(identity->name), text_of(identity->version));
    return name;
}

void thimble_trt_plugin_destroy(thimble_trt_plugin *plugin) {
    if (!plugin) {
        return;
    }
    if (plugin->object) {
        plugin->object->destroy(plugin->object);
    }
    fields_release(&plugin->fields);
    free(plugin->attributes);
    free(plugin->integers);
    free(plugin->state);
    free(plugin->ports);
    free(plugin);
}

thimble_status thimble_trt_plugin_adopt(thimble_trt_object *object, thimble_trt_plugin **plugin,
                                        thimble_error *error) {
    CHECK_NOT_NULL(plugin, error);
    *plugin = NULL;
    if (!object) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                    "the plugin's createPlugin, deserializePlugin or clone gave no plugin");
    }
    *plugin = calloc(1, sizeof **plugin);
    if (!*plugin) {
        object->destroy(object);
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    (*plugin)->object = object;
    (*plugin)->name = trt_plugin_name(&object->identity);
    (*plugin)->calls = trt_plugin_calls(&(*plugin)->name, *plugin, false);
    return THIMBLE_OK;
}

thimble_status thimble_trt_plugin_create(const thimble_trt_creator *creator, const char *layer,
                                         thimble_trt_fields fields, thimble_trt_plugin **plugin,
                                         thimble_error *error) {
    CHECK_NOT_NULL(plugin, error);
    *plugin = NULL;
    CHECK_NOT_NULL(creator, error);
    if (creator->user) {
        thimble_trt_object *object = creator->create(creator->user, text_of(layer), fields, false);
        TRY(thimble_trt_plugin_adopt(object, plugin, error));
        (*plugin)->name = trt_plugin_name(&creator->identity);
        return THIMBLE_OK;
    }
    thimble_trt_plugin *made = calloc(1, sizeof *made);
    thimble_status status = made ? trt_make_standard(made, creator, fields, error)
                                 : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    if (status == THIMBLE_OK) {
        *plugin = made;
    } else {
        thimble_trt_plugin_destroy(made);
    }
    return status;
}

thimble_status thimble_trt_plugin_clone(const thimble_trt_plugin *plugin, thimble_trt_plugin **copy,
                                        thimble_error *error) {
    CHECK_NOT_NULL(plugin, error);
    if (plugin->standard) {
        return thimble_trt_plugin_create((const thimble_trt_creator *)plugin->standard, NULL,
                                         fields_of(&plugin->fields, 0), copy, error);
    }
    TRY(thimble_trt_plugin_adopt(plugin->object->clone(plugin->object), copy, error));
    (*copy)->shape_inputs = plugin->shape_inputs;
    (*copy)->name = plugin->name; // many a clone() forgets the namespace
    return THIMBLE_OK;
}

void thimble_trt_plugin_set_shape_inputs(thimble_trt_plugin *plugin, int first) {
    plugin->shape_inputs = (unsigned)first < THIMBLE_PLUGIN_MAX_INPUTS ? UINT32_MAX << first : 0;
}

void thimble_trt_plugin_node(const thimble_trt_plugin *plugin, thimble_node *node) {
    if (plugin->standard) {
        trt_standard_node(plugin, node);
    } else {
        *node = (thimble_node){.op_type = text_of(plugin->object->identity.name),
                               .output_count = plugin->object->output_count,
                               .plugin = &plugin->calls};
    }
}

// ---- As Thimble's plugins ----

static thimble_status describe_layer(void *user, thimble_plugin_node *node, thimble_error *error) {
    thimble_trt_plugin *copy = NULL;
    TRY(thimble_trt_plugin_clone(user, &copy, error));
    node->instance = copy;
    return trt_describe(copy, node, error);
}

static thimble_status describe_node(void *user, thimble_plugin_node *node, thimble_error *error) {
    const thimble_trt_creator *creator = user;
    FieldList fields = {0};
    thimble_trt_plugin *plugin = NULL;
    node->ignores_other_attributes = true;
    thimble_status status =
        fields_add_attributes(&fields, thimble_trt_creator_fields(creator), node, error);
    if (status == THIMBLE_OK) {
        status =
            thimble_trt_plugin_create(creator, node->name, fields_of(&fields, 0), &plugin, error);
    }
    if (!plugin) {
        fields_release(&fields);
        return status;
    }
    node->instance = plugin;
    plugin->fields = fields;
    const thimble_plugin_attribute *shapes =
        node->attribute(node, "tensorrt_plugin_shape_input_indices");
    for (int i = 0; shapes && i < shapes->integer_count; i++) {
        if ((uint64_t)shapes->integers[i] >= (uint64_t)node->input_count) {
            return FAIL(error, THIMBLE_ERROR_MODEL, "it names a shape input that it does not have");
        }
        plugin->shape_inputs |= 1U << shapes->integers[i];
    }
    return trt_describe(plugin, node, error);
}

static void destroy(void *user, void *instance) {
    (void)user;
    thimble_trt_plugin_destroy(instance);
}

thimble_plugin trt_plugin_calls(const TrtName *name, void *user, bool is_creator) {
    return (thimble_plugin){.interface_version = THIMBLE_PLUGIN_INTERFACE,
                            .name = name->text,
                            .describe = is_creator ? describe_node : describe_layer,
                            .user = user,
                            .enqueue = trt_enqueue,
                            .configure = trt_configure,
                            .create = trt_restore,
                            .destroy = destroy,
                            .clone = trt_attach};
}
