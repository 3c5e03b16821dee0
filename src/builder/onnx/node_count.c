// Counts a model's nodes as they will be once its functions are written out. A few nested functions
// can stand for billions, and this refuses them before any is lowered.
#include "builder/onnx/model.h"

typedef struct Counter {
    const OnnxModel *model;
    Work *work;
    Table counts; // by function
} Counter;

static double count_graph(Counter *counter, const OnnxGraph *graph, int depth);

static double count_function(Counter *counter, const OnnxFunction *function, int depth) {
    uintptr_t key = (uintptr_t)function;
    double *count = table_find(&counter->counts, &key, sizeof key);
    if (!count) {
        // It is 0 meanwhile, so a function that calls itself ends here. Lowering refuses that.
        count = WORK_NEW(counter->work, double, 1);
        table_put(&counter->counts, &key, sizeof key, count);
        *count = count_graph(counter, &function->body, depth);
    }
    return *count;
}

static double count_graph(Counter *counter, const OnnxGraph *graph, int depth) {
    double count = graph->nodes.count;
    for (int i = 0; i < graph->nodes.count && depth < MAX_SCOPE_DEPTH; i++) {
        const OnnxNode *node = graph->nodes.items[i];
        const OnnxFunction *function = find_function(counter->model, counter->work, node);
        if (function && !find_plugin(counter->model, counter->work, node)) {
            count += count_function(counter, function, depth + 1);
        }
        for (int k = 0; k < node->attributes.count; k++) {
            const OnnxGraph *inner = node->attributes.items[k].graph;
            count += inner ? count_graph(counter, inner, depth + 1) : 0;
        }
    }
    return count;
}

void check_node_count(const OnnxModel *model) {
    Work *work = model->reader.work;
    Counter counter = {model, work, {work}};
    if (count_graph(&counter, &model->graph, 0) > MAX_NODES) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
                  "with its functions written out, %s has more nodes than the limit of %d",
                  model->reader.source->name, MAX_NODES);
    }
}
