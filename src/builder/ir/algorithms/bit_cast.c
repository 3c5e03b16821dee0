#include "builder/ir/algorithms/bit_cast.h"

#include "base/element.h"
#include "builder/ir/algorithms/algorithm.h"

#include <string.h>

static double bit_cast_steps(const Value *arguments) {
    return (double)arguments[BIT_CAST_COUNT].integer;
}

// The interpreter may hold a 16-bit float as a float32.
static void move_element(const HostElements *to, int64_t place, const HostElements *from,
                         int64_t at) {
    size_t size = type_size(to->type);
    if (to->type == from->type) {
        memcpy((char *)to->data + place * size, (const char *)from->data + at * size, size);
    } else {
        value_store(to->type, to->data, place, value_load(from->type, from->data, at));
    }
}

static void interpret_bit_cast(Work *work, const HostElements *inputs, const HostElements *outputs,
                               const Value *arguments) {
    (void)work;
    uint64_t bits = 0;
    const HostElements before = {&bits, (thimble_type)arguments[BIT_CAST_FROM].integer};
    const HostElements after = {&bits, (thimble_type)arguments[BIT_CAST_TO].integer};
    for (int64_t i = 0; i < arguments[BIT_CAST_COUNT].integer; i++) {
        move_element(&before, 0, inputs, i);
        move_element(outputs, i, &after, 0);
    }
}

static const Algorithm BIT_CAST = {ALGORITHM_BIT_CAST, "bit cast", interpret_bit_cast,
                                   bit_cast_steps};

Tensor *graph_bit_cast(Tensor *x, thimble_type type) {
    Graph *graph = x->graph;
    AlgorithmCall call = {&BIT_CAST,
                          1,
                          {x},
                          1,
                          {graph_tensor(graph, type, &x->shape)},
                          BIT_CAST_ARGUMENTS,
                          {[BIT_CAST_COUNT] = shape_element_count(graph, &x->shape),
                           [BIT_CAST_FROM] = expr_integer(graph, x->type),
                           [BIT_CAST_TO] = expr_integer(graph, type)}};
    graph_algorithm(&call);
    return call.outputs[0];
}
