// Stores the states that are appended to in 16 bits, on any device, where the precision allows. A
// state that is replaced keeps its type, since its rounding errors would add up from run to run.
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/state.h"
#include "builder/passes/passes.h"

static bool needs_fp32(const Node *write) {
    TensorList inputs = node_inputs(write);
    bool is_needed = write->outputs[0]->keeps_fp32;
    for (int i = 0; i < inputs.count; i++) {
        is_needed |= inputs.items[i]->keeps_fp32 || inputs.items[i]->may_be_huge;
    }
    return is_needed;
}

static thimble_type stored_type_of(const Node *write, const State *state) {
    Graph *graph = state->past->graph;
    thimble_type type = state->past->type;
    if (value_type_of(type) != VALUE_FLOAT || !state->is_appended) {
        return type;
    }
    // Quantised weights have lost far more digits than this does.
    bool is_quantized =
        graph->has_int4_weights || graph->has_int8_weights || graph->has_int8_activations;
    if (graph->precision == THIMBLE_PRECISION_FP16 || (is_quantized && !graph->keeps_fp32_states)) {
        return needs_fp32(write) ? THIMBLE_FLOAT32 : graph->half_type;
    }
    return type;
}

void choose_state_types(Graph *graph, const Target *target) {
    (void)target;
    for (int i = 0; graph->states.count > 0 && i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        Tensor *written = node->outputs[0];
        State *state = tensor_storage(written)->state;
        if (state) {
            written->stored_type = stored_type_of(node, state);
            state->past->stored_type = state->present->stored_type = written->stored_type;
            state->past->may_be_huge = state->present->may_be_huge = needs_fp32(node);
        }
    }
}
