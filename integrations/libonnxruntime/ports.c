#include "ports.h"

#include <stdlib.h>
#include <string.h>

const ListedPort *ports_find(const ListedPorts *ports, const char *name) {
    for (int i = 0; i < ports->count; i++) {
        if (strcmp(ports->items[i].port.name, name) == 0) {
            return &ports->items[i];
        }
    }
    return NULL;
}

const ListedPort *ports_find_input(const ModelPorts *ports, const char *name) {
    const ListedPort *input = ports_find(&ports->inputs, name);
    return input ? input : ports_find(&ports->defaults, name);
}

int ports_input_count(const ModelPorts *ports) {
    return ports->inputs.count + ports->defaults.count;
}

ListedPort *ports_input(const ModelPorts *ports, int index) {
    int count = ports->inputs.count;
    return index < count ? &ports->inputs.items[index] : &ports->defaults.items[index - count];
}

// The list has room. A fixed axis has no name.
static OrtStatus *add_port(ListedPorts *ports, const thimble_port *source,
                           const OrtKeyValuePairs *axis_sizes) {
    ListedPort *item = &ports->items[ports->count];
    *item = (ListedPort){{strdup(source->name), source->type, source->shape}};
    if (!item->port.name) {
        return out_of_memory();
    }
    ports->count++;
    for (int axis = 0; axis < source->shape.rank && axis < THIMBLE_MAX_RANK; axis++) {
        const char *name = source->shape.dims[axis] < 0 ? source->dim_names[axis] : NULL;
        const char *size = GetKeyValue(axis_sizes, name);
        if (size) {
            item->port.shape.dims[axis] = strtoll(size, NULL, 10);
            item->has_override = true;
        } else {
            PASS_ON(set_text((char **)&item->port.dim_names[axis], name));
        }
    }
    return NULL;
}

static OrtStatus *add_ports(ListedPorts *ports, const thimble_port *sources, int count,
                            const OrtKeyValuePairs *axis_sizes) {
    ALLOCATE(ports->items, count);
    for (int i = 0; i < count; i++) {
        PASS_ON(add_port(ports, &sources[i], axis_sizes));
    }
    return NULL;
}

// Of those that a run may leave out, the graph lists the ones of an optional type.
static OrtStatus *sort_optional(ModelPorts *ports, const thimble_builder *builder,
                                const OrtKeyValuePairs *axis_sizes) {
    int count = 0;
    const thimble_port *optional = thimble_builder_optional_inputs(builder, &count);
    ALLOCATE(ports->defaults.items, count);
    for (int i = 0; i < count; i++) {
        ListedPort *declared = (ListedPort *)ports_find(&ports->inputs, optional[i].name);
        if (declared) {
            declared->is_optional = true;
            declared->port.type = optional[i].type;
        } else {
            PASS_ON(add_port(&ports->defaults, &optional[i], axis_sizes));
        }
    }
    return NULL;
}

OrtStatus *ports_read(ModelPorts *ports, thimble_graph *graph, const OrtKeyValuePairs *axis_sizes) {
    int count = 0;
    const thimble_port *declared = thimble_graph_inputs(graph, &count);
    PASS_ON(add_ports(&ports->inputs, declared, count, axis_sizes));
    declared = thimble_graph_outputs(graph, &count);
    PASS_ON(add_ports(&ports->outputs, declared, count, axis_sizes));
    thimble_builder *builder = NULL;
    CALL(thimble_builder_create_from_graph(graph, &builder, &error));
    OrtStatus *status = sort_optional(ports, builder, axis_sizes);
    thimble_builder_destroy(builder);
    return status;
}

void ports_complete(ModelPorts *ports, const thimble_engine_info *info) {
    for (const thimble_port *built = info->outputs; built < info->outputs + info->output_count;
         built++) {
        ListedPort *output = (ListedPort *)ports_find(&ports->outputs, built->name);
        if (!output) {
            continue;
        }
        thimble_shape *shape = &output->port.shape;
        output->port.type = built->type;
        if (shape->rank == THIMBLE_UNKNOWN) {
            *shape = built->shape;
        }
        for (int axis = 0; shape->rank == built->shape.rank && axis < shape->rank; axis++) {
            if (shape->dims[axis] < 0 && built->shape.dims[axis] >= 0) {
                shape->dims[axis] = built->shape.dims[axis];
                set_text((char **)&output->port.dim_names[axis], NULL);
            }
        }
    }
}

static void release_list(ListedPorts *ports) {
    for (int i = 0; i < ports->count; i++) {
        free((char *)ports->items[i].port.name);
        for (int axis = 0; axis < THIMBLE_MAX_RANK; axis++) {
            free((char *)ports->items[i].port.dim_names[axis]);
        }
    }
    free(ports->items);
}

void ports_release(ModelPorts *ports) {
    release_list(&ports->inputs);
    release_list(&ports->defaults);
    release_list(&ports->outputs);
}
