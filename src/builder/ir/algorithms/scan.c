#include "builder/ir/algorithms/scan.h"

#include "builder/ir/algorithms/algorithm.h"
#include "builder/ir/control.h"
#include "builder/ir/views.h"

// ---- Scan ----

static double scan_steps(const Value *arguments) {
    return (double)arguments[SCAN_OUTER].integer * (double)arguments[SCAN_LENGTH].integer *
           (double)arguments[SCAN_INNER].integer;
}

static void interpret_scan(Work *work, const HostElements *inputs, const HostElements *outputs,
                           const Value *arguments) {
    (void)work;
    int64_t length = arguments[SCAN_LENGTH].integer;
    int64_t inner = arguments[SCAN_INNER].integer;
    ValueType type = value_type_of(outputs->type);
    for (int64_t at = 0; at < arguments[SCAN_OUTER].integer * length * inner; at++) {
        Value total = value_load(inputs->type, inputs->data, at);
        if (at / inner % length > 0) {
            Value terms[] = {value_load(outputs->type, outputs->data, at - inner), total};
            total =
                operation_apply((Operation)arguments[SCAN_OPERATION].integer, type, type, terms);
        }
        value_store(outputs->type, outputs->data, at, total);
    }
}

static const Algorithm SCAN = {ALGORITHM_SCAN, "scan", interpret_scan, scan_steps};

// As a map, a short one fuses with its neighbours, and sizes stay sizes.
static Tensor *write_out_scan(Tensor *x, int axis, Operation op) {
    Graph *graph = x->graph;
    const Expr *indices[MAX_RANK];
    shape_indices(&x->shape, indices);
    const Expr *own = indices[axis];
    const Expr *total = NULL;
    for (int64_t k = 0; k < x->shape.dims[axis]->max; k++) {
        indices[axis] = expr_integer(graph, k);
        const Expr *term = expr_load(x, indices);
        total =
            total ? expr_select(expr_less(own, indices[axis]), total, expr_binary(op, total, term))
                  : term;
    }
    return total ? graph_map(graph, x->type, &x->shape, total) : x;
}

Tensor *graph_scan(Tensor *x, int axis, Operation op) {
    Graph *graph = x->graph;
    const Shape *shape = &x->shape;
    if (x->elements || shape->dims[axis]->max <= 1) {
        return expr_is_constant(shape->dims[axis]) ? write_out_scan(x, axis, op) : x;
    }
    thimble_type type = arithmetic_type(x->type);
    AlgorithmCall call = {
        &SCAN,
        1,
        {tensor_as(x, type)},
        1,
        {graph_tensor(graph, type, shape)},
        SCAN_ARGUMENTS,
        {[SCAN_OUTER] = expr_product(graph, shape->dims, axis),
         [SCAN_LENGTH] = shape->dims[axis],
         [SCAN_INNER] = expr_product(graph, shape->dims + axis + 1, shape->rank - axis - 1),
         [SCAN_OPERATION] = expr_integer(graph, op)}};
    graph_algorithm(&call);
    return tensor_as(call.outputs[0], x->type);
}

// ---- Compaction ----

static double compact_steps(const Value *arguments) {
    return (double)arguments[COMPACT_LENGTH].integer;
}

static void interpret_compact(Work *work, const HostElements *inputs, const HostElements *outputs,
                              const Value *arguments) {
    (void)work;
    Value count = {0};
    for (Value at = {0}; at.integer < arguments[COMPACT_LENGTH].integer; at.integer++) {
        if (value_load(inputs->type, inputs->data, at.integer).integer != 0) {
            value_store(outputs[0].type, outputs[0].data, count.integer++, at);
        }
    }
    value_store(outputs[1].type, outputs[1].data, 0, count);
}

static const Expr *compact_index_end(const Expr *const *arguments, int output) {
    return output == 0 ? arguments[COMPACT_LENGTH] : NULL;
}

static const Algorithm COMPACT = {ALGORITHM_COMPACT, "compact", interpret_compact, compact_steps,
                                  .index_end = compact_index_end};

Tensor *graph_compact(Tensor *flags) {
    Graph *graph = flags->graph;
    const Expr *length = shape_element_count(graph, &flags->shape);
    if (length->op != OP_SYMBOL) { // a lone axis fits as it is
        graph_require_at_most(graph, length, expr_integer(graph, MAX_DIMENSION),
                              "the number of flags");
    }
    AlgorithmCall call = {&COMPACT,
                          1,
                          {flags},
                          2,
                          {graph_tensor(graph, THIMBLE_INT32, &(Shape){1, {length}}),
                           graph_tensor(graph, THIMBLE_INT64, &(Shape){0})},
                          COMPACT_ARGUMENTS,
                          {[COMPACT_LENGTH] = length}};
    graph_algorithm(&call);
    return graph_leading_rows(call.outputs[0], call.outputs[1]);
}
