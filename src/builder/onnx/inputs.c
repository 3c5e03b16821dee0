// Which of a model's inputs an engine has, and which of those a run may leave out.
#include "builder/onnx/model.h"

#include <string.h>

enum {
    FIRST_IR_WITH_DEFAULTS = 4, // before it, every initializer had to be an input too
    MOST_DEFAULTS = 8,
    FEWEST_WEIGHTS = 4097
};

static Table initializers_by_name(Work *work, const OnnxGraph *graph) {
    Table initializers = {work};
    for (int i = 0; i < graph->initializers.count; i++) {
        const OnnxTensor *tensor = graph->initializers.items[i];
        table_put(&initializers, tensor->name, strlen(tensor->name), (void *)tensor);
    }
    return initializers;
}

ValueList inputs_without_initializers(Work *work, const OnnxGraph *graph) {
    const Table initializers = initializers_by_name(work, graph);
    ValueList inputs = {0};
    for (int i = 0; i < graph->inputs.count; i++) {
        const char *name = graph->inputs.items[i].name;
        if (!table_find(&initializers, name, strlen(name))) {
            LIST_PUSH(work, inputs, graph->inputs.items[i]);
        }
    }
    return inputs;
}

// Many exporters list the weights as inputs, and mean nothing by it. As inputs, those could be
// neither packed nor folded.
static bool lists_its_weights(const OnnxGraph *graph, const Table *initializers, int *count) {
    double all = 0;
    double listed = 0;
    for (int i = 0; i < graph->initializers.count; i++) {
        all += (double)graph->initializers.items[i]->element_count;
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const char *name = graph->inputs.items[i].name;
        const OnnxTensor *tensor = table_find(initializers, name, strlen(name));
        listed += tensor ? (double)tensor->element_count : 0;
        *count += tensor != NULL;
    }
    return *count > MOST_DEFAULTS || (listed >= FEWEST_WEIGHTS && 2 * listed >= all);
}

static void add_port(OnnxModel *model, Table *names, const OnnxValue *input,
                     const OnnxTensor *fallback) {
    Work *work = model->reader.work;
    if (!input->name[0] || table_find(names, input->name, strlen(input->name))) {
        work_fail(work, THIMBLE_ERROR_MODEL,
                  "input %d is called \"%s\"; give each input a name of its own",
                  model->ports.count, input->name);
    }
    table_put(names, input->name, strlen(input->name), model);
    LIST_PUSH(work, model->ports, input_port(work, input));
    LIST_PUSH(work, model->defaults, fallback);
}

static void add_inputs_with_defaults(OnnxModel *model, Table *names) {
    Work *work = model->reader.work;
    const OnnxGraph *graph = &model->graph;
    const Table initializers = initializers_by_name(work, graph);
    int count = 0;
    if (model->ir_version < FIRST_IR_WITH_DEFAULTS ||
        lists_its_weights(graph, &initializers, &count)) {
        return;
    }
    // If that is done to all of a few constants, the integers among them are shapes and axes.
    bool lists_all = count > 1 && count == graph->initializers.count;
    for (int i = 0; i < graph->inputs.count; i++) {
        OnnxValue input = graph->inputs.items[i];
        const OnnxTensor *tensor = table_find(&initializers, input.name, strlen(input.name));
        if (!tensor || !input.is_tensor || input.type != tensor->type ||
            !onnx_type_is_supported(input.type) ||
            table_find(names, input.name, strlen(input.name)) ||
            (lists_all && input.type == THIMBLE_INT64)) {
            continue;
        }
        for (int axis = 0; !input.has_shape && axis < tensor->dims.count; axis++) {
            LIST_PUSH(work, input.dims, tensor->dims.items[axis]);
            LIST_PUSH(work, input.dim_names, "");
        }
        input.has_shape = true;
        add_port(model, names, &input, tensor);
    }
}

void collect_ports(OnnxModel *model) {
    const ValueList inputs = inputs_without_initializers(model->reader.work, &model->graph);
    Table names = {model->reader.work};
    for (int i = 0; i < inputs.count; i++) {
        if (!inputs.items[i].is_optional) {
            add_port(model, &names, &inputs.items[i], NULL);
        }
    }
    model->required_count = model->ports.count;
    for (int i = 0; i < inputs.count; i++) {
        if (inputs.items[i].is_optional) {
            add_port(model, &names, &inputs.items[i], NULL);
        }
    }
    add_inputs_with_defaults(model, &names);
}
