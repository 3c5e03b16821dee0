#include "builder/ir/algorithms/algorithm.h"

#include "builder/ir/folding.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/views.h"

thimble_type arithmetic_type(thimble_type type) {
    static const thimble_type WIDE[] = {[VALUE_INTEGER] = THIMBLE_INT64,
                                        [VALUE_FLOAT] = THIMBLE_FLOAT32,
                                        [VALUE_DOUBLE] = THIMBLE_FLOAT64};
    return WIDE[value_type_of(type)];
}

Tensor *tensor_as(Tensor *x, thimble_type type) {
    return x->type == type ? x : graph_map(x->graph, type, &x->shape, load_in_place(x));
}

void evaluate_arguments(const OpaqueCall *call, const SymbolValues *symbols, Value *values) {
    for (int i = 0; i < call->arguments.count; i++) {
        const Expr *argument = call->arguments.items[i];
        values[i] = argument->value; // a float is always a constant
        if (argument->type == VALUE_INTEGER) {
            values[i].integer = expr_evaluate(argument, symbols);
        }
    }
}

static bool has_constant_inputs(const AlgorithmCall *call) {
    bool are_constant = true;
    for (int i = 0; i < call->input_count; i++) {
        are_constant &= !call->inputs[i] || call->inputs[i]->is_constant;
    }
    for (int i = 0; i < call->argument_count; i++) {
        are_constant &= expr_is_constant(call->arguments[i]);
    }
    return are_constant;
}

// Returns false if it is beyond the import's ration, and so is left to the run.
static bool fold(AlgorithmCall *call, const OpaqueCall *opaque) {
    Graph *graph = call->outputs[0]->graph;
    Value arguments[MAX_ALGORITHM_ARGUMENTS];
    evaluate_arguments(opaque, NULL, arguments);
    double steps = call->algorithm->steps(arguments);
    for (int i = 0; i < call->output_count; i++) {
        steps += (double)shape_element_count(graph, &call->outputs[i]->shape)->max;
    }
    bool is_affordable = steps <= graph->import_steps_left;
    for (int i = 0; i < call->input_count; i++) {
        is_affordable = is_affordable && (!call->inputs[i] || take_import_steps(call->inputs[i]));
    }
    if (is_affordable) {
        graph->import_steps_left -= steps;
        fold_algorithm(opaque, call->outputs, call->output_count);
    }
    return is_affordable;
}

void graph_algorithm(AlgorithmCall *call) {
    Graph *graph = call->outputs[0]->graph;
    OpaqueCall *opaque = WORK_NEW(graph->work, OpaqueCall, 1);
    *opaque = (OpaqueCall){.algorithm = call->algorithm, .name = call->algorithm->name};
    for (int i = 0; i < call->input_count; i++) {
        LIST_PUSH(graph->work, opaque->inputs, call->inputs[i]);
    }
    for (int i = 0; i < call->argument_count; i++) {
        LIST_PUSH(graph->work, opaque->arguments, call->arguments[i]);
    }
    if (has_constant_inputs(call) && fold(call, opaque)) {
        return;
    }
    // It would be copied anyway, and a map that fills it takes no room in the engine.
    Tensor *first = opaque->inputs.count > 0 ? opaque->inputs.items[0] : NULL;
    if (call->algorithm->works_in_place && first && first->is_constant && first->producer) {
        opaque->inputs.items[0] = plain_copy(first);
    }
    graph_opaque_call(graph, opaque, call->outputs, call->output_count);
}

const Expr *algorithm_index_end(const Tensor *tensor) {
    const Node *node = tensor->producer;
    const Algorithm *algorithm = node && node->opaque ? node->opaque->algorithm : NULL;
    for (int i = 0; algorithm && algorithm->index_end && i < node->output_count; i++) {
        if (node->outputs[i] == tensor) {
            return algorithm->index_end(node->opaque->arguments.items, i);
        }
    }
    return NULL;
}
