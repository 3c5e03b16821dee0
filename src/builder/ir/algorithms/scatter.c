#include "builder/ir/algorithms/scatter.h"

#include "builder/ir/algorithms/algorithm.h"
#include "builder/ir/views.h"

static double scatter_steps(const Value *arguments) {
    return (double)arguments[SCATTER_OUTER].integer * (double)arguments[SCATTER_COUNT].integer *
           (double)arguments[SCATTER_INNER].integer;
}

static void interpret_scatter(Work *work, const HostElements *inputs, const HostElements *result,
                              const Value *arguments) {
    (void)work;
    const HostElements *data = &inputs[0];
    const HostElements *indices = &inputs[1];
    const HostElements *updates = &inputs[2];
    int64_t outer = arguments[SCATTER_OUTER].integer;
    int64_t places = arguments[SCATTER_PLACES].integer;
    int64_t count = arguments[SCATTER_COUNT].integer;
    int64_t inner = arguments[SCATTER_INNER].integer;
    Operation merge = (Operation)arguments[SCATTER_MERGE].integer;
    ValueType type = value_type_of(result->type);
    for (int64_t at = 0; at < outer * places * inner; at++) {
        Value own = data->data ? value_load(data->type, data->data, at) : (Value){0};
        value_store(result->type, result->data, at, own);
    }
    for (int64_t at = 0; at < outer * count * inner; at++) {
        int64_t named = arguments[SCATTER_MOVES_ROWS].integer ? at / inner : at;
        int64_t index = value_load(indices->type, indices->data, named).integer;
        if (index < -places || index >= places) {
            continue;
        }
        int64_t to = (at / inner / count * places + (index + places) % places) * inner + at % inner;
        Value both[] = {value_load(result->type, result->data, to),
                        value_load(updates->type, updates->data, at)};
        value_store(result->type, result->data, to,
                    merge == SCATTER_REPLACE ? both[1] : operation_apply(merge, type, type, both));
    }
}

static const Algorithm SCATTER = {ALGORITHM_SCATTER, "scatter", interpret_scatter, scatter_steps,
                                  .works_in_place = true};

Tensor *graph_scatter(const Scatter *scatter) {
    Graph *graph = scatter->updates->graph;
    thimble_type own_type = scatter->updates->type;
    thimble_type type = scatter->merge == SCATTER_REPLACE ? own_type : arithmetic_type(own_type);
    AlgorithmCall call = {&SCATTER,
                          3,
                          {scatter->data ? tensor_as(scatter->data, type) : NULL,
                           tensor_as(scatter->indices, THIMBLE_INT64),
                           tensor_as(scatter->updates, type)},
                          1,
                          {graph_tensor(graph, type, &scatter->shape)},
                          SCATTER_ARGUMENTS,
                          {[SCATTER_OUTER] = scatter->outer,
                           [SCATTER_PLACES] = scatter->places,
                           [SCATTER_COUNT] = scatter->count,
                           [SCATTER_INNER] = scatter->inner,
                           [SCATTER_MOVES_ROWS] = expr_integer(graph, scatter->moves_rows),
                           [SCATTER_MERGE] = expr_integer(graph, scatter->merge)}};
    graph_algorithm(&call);
    return tensor_as(call.outputs[0], own_type);
}
