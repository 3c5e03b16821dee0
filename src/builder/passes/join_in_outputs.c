// Stores an output that joins an input with more rows, as a cache that the caller keeps does, where
// it is made. Its other readers then read the output, so the input is copied once and not twice.
//
//     t = concat(past, k);  y = attend(q, t);  present = t  ->  present = concat(past, k);  ...
#include "builder/ir/node.h"
#include "builder/ir/state.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

// That is, it chooses between an input and something else, by position.
static bool extends_an_input(const Tensor *tensor) {
    if (!is_pointwise_result(tensor) || tensor->is_constant || tensor->producer->repeat) {
        return false;
    }
    const Expr *value = tensor->producer->values[0];
    const Tensor *first = value->op == OP_SELECT ? value->arguments[1]->tensor : NULL;
    return first && first->input_index >= 0 && first->type == tensor->type &&
           __builtin_popcount(value->arguments[0]->axes & ~1U) == 1 &&
           first->shape.rank == tensor->shape.rank && !shape_is_fixed(&first->shape);
}

static bool feeds_a_matmul(const Tensor *tensor, const NodeList *readers, int depth) {
    enum {
        MOST_VIEWS = 6
    };
    for (int i = 0; depth < MOST_VIEWS && i < readers[tensor->id].count; i++) {
        const Node *reader = readers[tensor->id].items[i];
        if (reader->kind == NODE_MATMUL ||
            (is_pointwise_result(reader->outputs[0]) &&
             feeds_a_matmul(reader->outputs[0], readers, depth + 1))) {
            return true;
        }
    }
    return false;
}

// What computes the new rows would otherwise move into the copy, and run for the old ones too.
static void keep_new_rows_apart(const Tensor *joined) {
    TensorList inputs = node_inputs(joined->producer);
    for (int i = 0; i < inputs.count; i++) {
        Tensor *rows = inputs.items[i];
        rows->is_frozen |= rows->type == joined->type && !rows->is_constant &&
                           is_pointwise_result(rows) && !value_is_view(rows->producer->values[0]);
    }
}

void join_in_outputs(Graph *graph, const Target *target) {
    (void)target;
    const NodeList *readers = find_readers(graph);
    for (int i = 0; i < graph->outputs.count; i++) {
        Tensor *output = graph->outputs.items[i];
        Tensor *joined = tensor_original(output);
        if (joined->type != output->type || leaves_engine(joined) || output->varying_rank ||
            !extends_an_input(joined) || !feeds_a_matmul(joined, readers, 0)) {
            continue;
        }
        keep_new_rows_apart(joined);
        joined->name = output->name;
        joined->dim_names = output->dim_names;
        joined->output_index = i;
        output->output_index = -1;
        graph->outputs.items[i] = joined;
    }
}
