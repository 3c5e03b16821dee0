#include "builder/ports/port_types.h"

#include "base/element.h"
#include "base/text.h"
#include "builder/ir/views.h"

#include <string.h>

void check_input_type(Work *work, const char *name, thimble_type model_type, thimble_type type) {
    bool are_floats = type_is_float(model_type) && type_is_float(type);
    bool is_widened = model_type == THIMBLE_INT64 && type == THIMBLE_INT32;
    if (type != model_type && !are_floats && !is_widened) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                  "input \"%s\" is %s, and cannot be taken as %s; a float may be any other float, "
                  "and int64 may be int32",
                  name, type_name(model_type), type_name(type));
    }
}

const char *check_output_type(Work *work, const OnnxModel *model, const char *name,
                              thimble_type type) {
    if (type_size(type) == 0) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT, "%d is not a type", (int)type);
    }
    return find_output_name(work, model, name);
}

const char *find_output_name(Work *work, const OnnxModel *model, const char *name) {
    NameList outputs = onnx_output_names(work, model);
    Text names = {work};
    Suggestion suggestion = {name ? name : ""};
    for (int i = 0; i < outputs.count; i++) {
        if (name && strcmp(outputs.items[i], name) == 0) {
            return outputs.items[i];
        }
        text_append(&names, "%s\"%s\"", i ? ", " : "", outputs.items[i]);
        suggestion_consider(&suggestion, outputs.items[i]);
    }
    thimble_error *error = work_error(work);
    error_set(error, THIMBLE_ERROR_ARGUMENT,
              "the model has no output named \"%s\"; its outputs are: %s", suggestion.typed,
              text_string(&names));
    suggestion_append(&suggestion, error);
    work_fail(work, THIMBLE_ERROR_ARGUMENT, "%s", error->message);
}

static Tensor *converted(Tensor *tensor, thimble_type type) {
    Graph *graph = tensor->graph;
    graph->origin = tensor->name;
    Tensor *result = graph_map(graph, type, &tensor->shape, load_in_place(tensor));
    result->name = work_format(graph->work, "%s (as %s)", tensor->name, type_name(type));
    graph->origin = NULL;
    return result;
}

Tensor *convert_input(Tensor *given, thimble_type model_type) {
    return given->type == model_type ? given : converted(given, model_type);
}

static void replace_output(Tensor *old, thimble_type type) {
    Graph *graph = old->graph;
    Tensor *output = graph_output(graph, old->name, converted(old, type));
    output->dim_names = old->dim_names;
    output->varying_rank = old->varying_rank;

    // It was added last, and takes the old one's place.
    graph->outputs.count--;
    graph->outputs.items[old->output_index] = output;
    output->output_index = old->output_index;
    old->output_index = -1;
}

void convert_output(Graph *graph, const char *name, thimble_type type) {
    for (int i = 0; i < graph->outputs.count; i++) {
        Tensor *output = graph->outputs.items[i];
        if (output->type == type || strcmp(output->name, name) != 0) {
            continue;
        }
        if (!type_is_float(output->type) || !type_is_float(type)) {
            work_fail(graph->work, THIMBLE_ERROR_UNSUPPORTED,
                      "output \"%s\" is %s, and cannot be given as %s; only a float may change, "
                      "into another float",
                      name, type_name(output->type), type_name(type));
        }
        replace_output(output, type);
    }
}

void drop_output(Tensor *output) {
    TensorList *outputs = &output->graph->outputs;
    outputs->count--;
    for (int i = output->output_index; i < outputs->count; i++) {
        outputs->items[i] = outputs->items[i + 1];
        outputs->items[i]->output_index = i;
    }
    output->output_index = -1;
}

Tensor *tensor_named(const TensorList *tensors, const char *name) {
    for (int i = 0; i < tensors->count; i++) {
        if (strcmp(tensors->items[i]->name, name) == 0) {
            return tensors->items[i];
        }
    }
    return NULL;
}
