// Finds the plugin for a node.
#include "builder/onnx/operators.h"
#include "format/plugin_step.h"

#include <string.h>

void adopt_plugins(OnnxModel *model, const thimble_plugin *plugins, int count) {
    Work *work = model->reader.work;
    work_check(work, plugins_check(plugins, count, work_error(work)));
    thimble_plugin *copies = WORK_NEW(work, thimble_plugin, (size_t)count);
    for (int i = 0; i < count; i++) {
        copies[i] = plugins[i];
    }
    model->plugins = copies;
    model->plugin_count = count;
}

const thimble_plugin *find_plugin(const OnnxModel *model, Work *work, const OnnxNode *node) {
    if (node->plugin || model->plugin_count == 0) {
        return node->plugin;
    }
    return plugins_find(model->plugins, model->plugin_count, operator_name(work, node));
}

static const char *string_or(const OnnxNode *node, const char *name, const char *fallback) {
    for (int i = 0; i < node->attributes.count; i++) {
        const OnnxAttribute *attribute = &node->attributes.items[i];
        if (attribute->type == ATTRIBUTE_STRING && strcmp(attribute->name, name) == 0) {
            return attribute->string;
        }
    }
    return fallback;
}

// A model for TensorRT may have any domain, and names the plugin's version and namespace itself.
const thimble_plugin *find_registered_plugin(Work *work, const OnnxNode *node) {
    const thimble_plugin *plugin = thimble_plugin_find(operator_name(work, node));
    const char *space = string_or(node, "plugin_namespace", "");
    const char *version = string_or(node, "plugin_version", "1");
    return plugin ? plugin
                  : thimble_plugin_find(work_format(work, "%s%s%s/%s", space, space[0] ? "." : "",
                                                    node->op_type, version));
}
