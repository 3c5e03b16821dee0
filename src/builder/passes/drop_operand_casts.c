// In an FP16 build, makes a view of each cast to 16 bits that only convolutions and matmuls read.
// There it names the format of their operand, and its own rounding would cost a step, or part a
// softmax from its attention.
//
//     matmul(round_to_float16(softmax(s)), v)  ->  matmul(softmax(s), v)
#include "base/element.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

static bool passes_on_as_operand(const Node *reader, const Tensor *tensor, const bool *is_operand) {
    if (reader->left) {
        return !value_reads(reader->values[0], tensor);
    }
    const Tensor *result = reader->outputs[0];
    return is_operand[result->id] && result->type == tensor->type &&
           value_is_view(reader->values[0]);
}

void drop_operand_casts(Graph *graph, const Target *target) {
    (void)target;
    if (graph->precision != THIMBLE_PRECISION_FP16) {
        return;
    }
    const NodeList *readers = find_readers(graph);
    bool *is_operand = WORK_NEW(graph->work, bool, (size_t)graph->tensor_count); // and nothing else
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        Node *node = graph->nodes.items[i];
        const Tensor *result = node->outputs[0];
        if (!is_pointwise_result(result) || leaves_engine(result) || type_size(result->type) != 2) {
            continue;
        }
        const NodeList *own = &readers[result->id];
        is_operand[result->id] = true;
        for (int k = 0; k < own->count; k++) {
            is_operand[result->id] &= passes_on_as_operand(own->items[k], result, is_operand);
        }
        if (is_operand[result->id] && operation_rounds_to_16_bits(node->values[0]->op)) {
            node->values[0] = node->values[0]->arguments[0];
        }
    }
}
