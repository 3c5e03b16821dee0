#include "ties.h"

#include <string.h>

static bool has_name(const thimble_port *port, int axis, const char *name) {
    const char *own = port->dim_names[axis];
    return port->shape.dims[axis] < 0 && name && name[0] && own && strcmp(own, name) == 0;
}

// `size` is that of the earlier axes of this name, or THIMBLE_UNKNOWN.
static bool has_other_size(const thimble_port *port, const RunFeed *feed, const char *name,
                           int64_t *size) {
    for (int axis = 0; axis < port->shape.rank; axis++) {
        const OrtValue *value = has_name(port, axis, name) ? fed_value(feed, port->name) : NULL;
        if (value && value->rank == (size_t)port->shape.rank) {
            *size = *size < 0 ? value->dims[axis] : *size;
            if (*size != value->dims[axis]) {
                return true;
            }
        }
    }
    return false;
}

bool ties_are_broken(const thimble_engine_info *info, const RunFeed *feed) {
    const thimble_port *end = info->inputs + info->input_count + info->optional_input_count;
    for (const thimble_port *port = info->inputs; port < end; port++) {
        for (int axis = 0; axis < port->shape.rank; axis++) {
            int64_t size = THIMBLE_UNKNOWN;
            for (const thimble_port *other = port; other < end; other++) {
                if (has_other_size(other, feed, port->dim_names[axis], &size)) {
                    return true;
                }
            }
        }
    }
    return false;
}

static bool has_two_sizes(const ModelPorts *ports, const RunFeed *feed, const char *name) {
    int64_t size = THIMBLE_UNKNOWN;
    bool has = false;
    for (int i = 0; !has && i < ports_input_count(ports); i++) {
        has = has_other_size(&ports_input(ports, i)->port, feed, name, &size);
    }
    return has;
}

void ties_undo(const ModelPorts *ports, const RunFeed *feed) {
    for (int i = 0; i < ports_input_count(ports); i++) {
        ListedPort *input = ports_input(ports, i);
        for (int axis = 0; axis < input->port.shape.rank; axis++) {
            if (has_two_sizes(ports, feed, input->port.dim_names[axis])) {
                input->untied_axes |= 1U << axis;
            }
        }
    }
}

void ties_undo_within_inputs(const ModelPorts *ports) {
    for (int i = 0; i < ports_input_count(ports); i++) {
        ListedPort *input = ports_input(ports, i);
        for (int axis = 1; axis < input->port.shape.rank; axis++) {
            for (int earlier = 0; earlier < axis; earlier++) {
                if (has_name(&input->port, earlier, input->port.dim_names[axis])) {
                    input->untied_axes |= 1U << axis;
                }
            }
        }
    }
}
