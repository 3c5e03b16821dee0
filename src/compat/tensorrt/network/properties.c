// Which properties a part has, and setting them.
#include "base/element.h"
#include "base/options.h"
#include "compat/tensorrt/network/network.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define LABEL(name)                                                                                \
    { name, PROPERTY_TEXT, .keeps_shapes = true }

static const LayerProperty NETWORK_PROPERTIES[] = {LABEL("name"), {0}};

static const LayerProperty TENSOR_PROPERTIES[] = {
    LABEL("name"),
    {"shape", PROPERTY_DIMS},
    {"data_type", PROPERTY_DATA_TYPE, -1},
    {"dimension_name", PROPERTY_TEXT},
    {"dynamic_range", PROPERTY_REALS, .keeps_shapes = true},
    {"formats", PROPERTY_INTEGER, 1, .keeps_shapes = true},
    {"location", PROPERTY_INTEGER, 0, 2, .keeps_shapes = true},
    {"is_output", PROPERTY_INTEGER, 0, 2, .keeps_shapes = true},
    {0},
};

static const LayerProperty COMMON_PROPERTIES[] = {
    LABEL("name"),
    LABEL("metadata"),
    LABEL("weights_name"),
    {"input", PROPERTY_INTEGER},
    {"precision", PROPERTY_DATA_TYPE, -1, .keeps_shapes = true},
    {"output_type", PROPERTY_DATA_TYPE, -1},
    {0},
};

const char *const WEIGHTS_BY_ROLE[] = {"kernel", "bias", "shift", "scale", "weights"};

static const LayerProperty *find_in(const LayerProperty *list, const char *name) {
    for (; list && list->name; list++) {
        if (strcmp(list->name, name) == 0) {
            return list;
        }
    }
    return NULL;
}

const LayerProperty *find_property(const NetworkPart *part, const char *name) {
    if (!part->kind) {
        return find_in(part->producer ? TENSOR_PROPERTIES : NETWORK_PROPERTIES, name);
    }
    const LayerProperty *common = find_in(COMMON_PROPERTIES, name);
    return common ? common : find_in(part->kind->properties, name);
}

bool is_layer_parameter(const LayerProperty *property) {
    return !find_in(COMMON_PROPERTIES, property->name);
}

// ---- What was set ----

static Statement **place_of(const NetworkPart *part, const char *property, int index) {
    for (int i = 0; i < part->settings.count; i++) {
        Statement **place = &part->settings.items[i];
        if ((*place)->index == index && strcmp((*place)->property, property) == 0) {
            return place;
        }
    }
    return NULL;
}

const Statement *find_setting(const NetworkPart *part, const char *property, int index) {
    Statement **place = place_of(part, property, index);
    return place && !(*place)->is_replaced ? *place : NULL;
}

const char *part_name(const NetworkPart *part) {
    const Statement *name = find_setting(part, "name", 0);
    return name ? name->value.data : part->name;
}

thimble_type asked_type(const NetworkPart *part, const char *property, int index) {
    const Statement *type = find_setting(part, property, index);
    return type ? thimble_trt_element_type((int)*(const int64_t *)type->value.data) : 0;
}

float range_magnitude(const NetworkPart *tensor) {
    const Statement *range = find_setting(tensor, "dynamic_range", 0);
    const double *ends = range && range->value.count == 2 ? range->value.data : NULL;
    return ends ? (float)fmax(fabs(ends[0]), fabs(ends[1])) : 0;
}

thimble_port declared_input(const NetworkPart *tensor) {
    thimble_port port = {.type = asked_type(tensor, "data_type", 0), .shape = {THIMBLE_UNKNOWN}};
    port = tensor->declared ? *tensor->declared : port;
    port.name = part_name(tensor);
    const Statement *shape = find_setting(tensor, "shape", 0);
    if (shape) {
        port.shape = (thimble_shape){(int)shape->value.count};
        for (int axis = 0; axis < port.shape.rank; axis++) {
            port.shape.dims[axis] = ((const int64_t *)shape->value.data)[axis];
        }
    }
    for (int axis = 0; axis < THIMBLE_MAX_RANK; axis++) {
        const Statement *name = find_setting(tensor, "dimension_name", axis);
        bool is_dynamic = axis < port.shape.rank && port.shape.dims[axis] == THIMBLE_UNKNOWN;
        port.dim_names[axis] = name ? name->value.data : port.dim_names[axis];
        port.dim_names[axis] = is_dynamic && port.dim_names[axis] ? port.dim_names[axis] : "";
    }
    return port;
}

// ---- Checking a value ----

typedef struct Assignment {
    thimble_trt_network *network;
    int id;
    const char *name;
    int index;
    thimble_trt_array value;
    NetworkPart *part;
    const LayerProperty *property;
} Assignment;

static _Noreturn void refuse(const Assignment *assignment, const char *reason) {
    work_fail(assignment->network->work, THIMBLE_ERROR_ARGUMENT, "the %s of \"%s\" %s",
              assignment->name, part_name(assignment->part), reason);
}

static bool is_about(const Assignment *assignment, const char *property) {
    return strcmp(assignment->name, property) == 0;
}

static int64_t integer_at(const Assignment *assignment, int index) {
    return ((const int64_t *)assignment->value.data)[index];
}

static void require_array(const Assignment *assignment, thimble_type type, int64_t least,
                          int64_t most) {
    const thimble_trt_array *value = &assignment->value;
    if (value->type != type || type_size(type) == 0) {
        refuse(assignment, "cannot be of that type");
    }
    if (value->count < least || value->count > most || (value->count > 0 && !value->data)) {
        refuse(assignment,
               work_format(assignment->network->work, "cannot have %" PRId64 " values%s",
                           value->count, value->data ? "" : " at a null address"));
    }
}

static void require_sizes(const Assignment *assignment, int64_t least) {
    for (int axis = 0; axis < assignment->value.count; axis++) {
        int64_t size = integer_at(assignment, axis);
        if (size < least || size > INT32_MAX) {
            refuse(assignment, work_format(assignment->network->work,
                                           "cannot be %" PRId64 " on an axis", size));
        }
    }
}

static void check_value(const Assignment *assignment) {
    const LayerProperty *property = assignment->property;
    switch (property->kind) {
    case PROPERTY_DATA_TYPE:
        require_array(assignment, THIMBLE_INT64, 1, 1);
        if (integer_at(assignment, 0) != -1 &&
            !thimble_trt_element_type((int)integer_at(assignment, 0))) {
            refuse(assignment, "cannot be FP8, or of 4 bits");
        }
        break;
    case PROPERTY_INTEGER:
    case PROPERTY_CHANNEL_AXIS:
    case PROPERTY_CHANNEL_MASK:
        require_array(assignment, THIMBLE_INT64, 1, 1);
        int64_t value = integer_at(assignment, 0);
        if (property->limit ? value < 0 || value >= property->limit
                            : value < INT32_MIN || value > UINT32_MAX) {
            refuse(assignment, work_format(assignment->network->work, "cannot be %" PRId64, value));
        }
        break;
    case PROPERTY_REAL:
        require_array(assignment, THIMBLE_FLOAT64, 1, 1);
        break;
    case PROPERTY_REALS:
        require_array(assignment, THIMBLE_FLOAT64, 0, THIMBLE_MAX_RANK);
        break;
    case PROPERTY_TEXT:
        require_array(assignment, THIMBLE_UINT8, is_about(assignment, "name"), INT32_MAX);
        break;
    case PROPERTY_WEIGHTS:
        require_array(assignment, assignment->value.type, 0, INT64_MAX / 8);
        break;
    case PROPERTY_WINDOW:
        require_array(assignment, THIMBLE_INT64, 1, THIMBLE_MAX_RANK - 2);
        require_sizes(assignment, 1);
        break;
    case PROPERTY_PERMUTATION: // what follows its last axis is often uninitialised
        require_array(assignment, THIMBLE_INT64, 0, THIMBLE_MAX_RANK);
        break;
    case PROPERTY_DIMS:
    case PROPERTY_PER_AXIS:
    case PROPERTY_PADDING:
        require_array(assignment, THIMBLE_INT64, 0, THIMBLE_MAX_RANK);
        require_sizes(assignment, assignment->part->producer ? THIMBLE_UNKNOWN : INT32_MIN);
        break;
    }
}

static void check_for_tensor(const Assignment *assignment) {
    if (is_about(assignment, "shape") && !is_network_input(assignment->part)) {
        refuse(assignment, "follows from the inputs; only theirs can be set");
    }
    if (is_about(assignment, "formats") && !(integer_at(assignment, 0) & 1)) {
        refuse(assignment, "must include LINEAR, since every tensor is row-major");
    }
    const double *ends = assignment->value.data;
    if (is_about(assignment, "dynamic_range") && assignment->value.count != 0 &&
        (assignment->value.count != 2 || !isfinite(ends[0]) || !isfinite(ends[1]) ||
         ends[0] > ends[1])) {
        refuse(assignment, "must be a finite minimum and maximum");
    }
}

static void check_for_layer(const Assignment *assignment) {
    const NetworkPart *layer = assignment->part;
    int index = assignment->index;
    int most_inputs = layer->origin ? layer->inputs.count : layer->kind->most_inputs;
    most_inputs = most_inputs == ANY_NUMBER_OF_INPUTS ? layer->inputs.count + 1 : most_inputs;
    if ((is_about(assignment, "input") && index >= most_inputs) ||
        (is_about(assignment, "output_type") && index >= layer->outputs.count)) {
        refuse(assignment, work_format(assignment->network->work, "has no index %d", index));
    }
    if (is_layer_parameter(assignment->property) && layer->origin &&
        (layer->origin == PARSED_NODE || !is_about(assignment, "weights"))) {
        refuse(assignment, "is that of an ONNX node. Change the model, or put a new layer in its "
                           "place");
    }
}

// ---- Setting it ----

static void store(const Assignment *assignment, const char *property) {
    NetworkPart *part = assignment->part;
    Statement *statement = record_statement(
        assignment->network,
        (Statement){STATEMENT_SET, part->id, property, assignment->index, assignment->value,
                    .are_weights = assignment->property->kind == PROPERTY_WEIGHTS});
    Statement **place = place_of(part, property, assignment->index);
    if (place) {
        (*place)->is_replaced = true;
        *place = statement;
    } else {
        LIST_PUSH(assignment->network->work, part->settings, statement);
    }
}

// With an explicit batch, a window's input has an axis for that and one for the channels.
static void decide_batch(void *argument) {
    const Assignment *assignment = argument;
    thimble_trt_network *network = assignment->network;
    const NetworkPart *layer = assignment->part;
    if (layer->inputs.count > 0 && layer->inputs.items[0] &&
        describe_network_tensor(network, layer->inputs.items[0]).shape.rank ==
            assignment->value.count + 1) {
        network->batch = THIMBLE_TRT_IMPLICIT_BATCH;
        discard_draft(network);
    }
}

static void assign(void *argument) {
    Assignment *assignment = argument;
    thimble_trt_network *network = assignment->network;
    NetworkPart *part = assignment->part = find_part(network, assignment->id);
    const LayerProperty *property = assignment->property = find_property(part, assignment->name);
    if (!property || assignment->index < 0) {
        refuse(assignment, "is nothing that can be set");
    }
    check_value(assignment);
    if (part->producer) {
        check_for_tensor(assignment);
    } else if (part->kind) {
        check_for_layer(assignment);
    }
    if (property->kind == PROPERTY_WINDOW && network->batch == THIMBLE_TRT_EITHER_BATCH &&
        !network->has_window) {
        network->has_window = true;
        work_run(network->work, decide_batch, assignment, NULL);
    }
    NetworkPart *layer = part->producer ? part->producer : part;
    if (!property->keeps_shapes || is_layer_of(layer, THIMBLE_TRT_INPUT)) {
        forget_layer(network, layer);
    }
    if (is_about(assignment, "input")) {
        connect_layer_input(network, part, assignment->index,
                            find_network_tensor(network, integer_at(assignment, 0)));
    } else if (is_about(assignment, "is_output")) {
        mark_network_output(network, part, integer_at(assignment, 0));
    }
    network->has_dynamic_ranges |= is_about(assignment, "dynamic_range");
    if (property->kind == PROPERTY_PADDING) {
        store(assignment, "pre_padding");
        store(assignment, "post_padding");
    } else {
        store(assignment, property->name);
    }
}

static void forget_refusal(const Assignment *assignment) {
    thimble_trt_network *network = assignment->network;
    int count = 0;
    for (int i = 0; i < network->refusals.count; i++) {
        const Refusal *refusal = &network->refusals.items[i];
        if (refusal->part != assignment->id || refusal->index != assignment->index ||
            !is_about(assignment, refusal->property)) {
            network->refusals.items[count++] = *refusal;
        }
    }
    network->refusals.count = count;
}

static void keep_refusal(void *argument) {
    const Assignment *assignment = argument;
    Work *work = assignment->network->work;
    const Refusal refusal = {assignment->id, assignment->property->name, assignment->index,
                             *work_error(work)};
    LIST_PUSH(work, assignment->network->refusals, refusal);
}

thimble_status thimble_trt_network_set(thimble_trt_network *network, int part, const char *property,
                                       int index, const thimble_trt_array *value,
                                       thimble_error *error) {
    CHECK_NOT_NULL(network, error);
    CHECK_NOT_NULL(property, error);
    CHECK_NOT_NULL(value, error);
    Assignment assignment = {network, part, property, index, *value};
    forget_refusal(&assignment);
    thimble_status status = work_run(network->work, assign, &assignment, error);
    // setDynamicRange tells the program itself, which often goes on without that range.
    if (status != THIMBLE_OK && assignment.property && !is_about(&assignment, "dynamic_range")) {
        work_run(network->work, keep_refusal, &assignment, NULL);
    }
    return status;
}

thimble_status thimble_trt_network_name_weights(thimble_trt_network *network, const void *weights,
                                                const char *name, thimble_error *error) {
    CHECK_NOT_NULL(network, error);
    CHECK_NOT_NULL(weights, error);
    CHECK_NOT_NULL(name, error);
    const thimble_trt_array text = {THIMBLE_UINT8, (int64_t)strlen(name), name};
    bool is_found = false;
    for (int i = 0; i < network->journal.count; i++) {
        const Statement *given = network->journal.items[i];
        for (int role = 0; role < WEIGHTS_ROLE_COUNT && given->value.data == weights; role++) {
            if (!given->is_replaced && strcmp(given->property, WEIGHTS_BY_ROLE[role]) == 0) {
                TRY(thimble_trt_network_set(network, given->part, "weights_name", role, &text,
                                            error));
                is_found = true;
            }
        }
    }
    return is_found ? THIMBLE_OK
                    : FAIL(error, THIMBLE_ERROR_ARGUMENT,
                           "no layer has the weights that are to be \"%s\"", name);
}
