#include "builder/plan/in_place.h"

#include "builder/ir/algorithms/algorithm.h"
#include "builder/ir/conv_chain.h"
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"

bool tensor_is_in_arena(const Tensor *tensor) {
    return tensor->input_index < 0 && tensor->output_index < 0 && !tensor->is_constant &&
           !tensor->check && !tensor->state;
}

static bool reads_only_where_it_writes(const Node *map, const Tensor *input) {
    ExprList loads = node_loads(map);
    const Expr *written = node_store_offset(map, 0);
    for (int i = 0; i < loads.count; i++) {
        const Expr *load = loads.items[i];
        if (load->tensor == input && tensor_offset(input, load->arguments + 1) != written) {
            return false;
        }
    }
    return true;
}

static bool is_updated_in_place(const OpaqueCall *call, const Tensor *input) {
    bool is_first_only = call->algorithm && call->algorithm->works_in_place;
    for (int i = 0; i < call->inputs.count; i++) {
        is_first_only &= (call->inputs.items[i] == input) == (i == 0);
    }
    return is_first_only;
}

static bool reads_memory_of(const Expr *value, const Tensor *input) {
    ExprList loads = {0};
    expr_collect_loads(value, &loads);
    for (int i = 0; i < loads.count; i++) {
        if (tensor_storage(loads.items[i]->tensor) == input) {
            return true;
        }
    }
    return false;
}

// As it may a residual, which the thread that stores an element has read just before.
static bool is_only_in_epilogue(const Node *node, const Tensor *input) {
    bool is_chain = node->group && node->group->kind == GROUP_CONV_CHAIN;
    if (!input->graph->epilogues_work_in_place || !(is_chain || (node->left && !node->group))) {
        return false;
    }
    const ConvChain products = is_chain ? conv_chain_of(node) : (ConvChain){{node}, 1};
    for (int i = 0; i < products.count; i++) {
        const Node *product = products.convs[i];
        if (reads_memory_of(product->left, input) || reads_memory_of(product->right, input) ||
            (i + 1 < products.count && reads_memory_of(product->values[0], input))) {
            return false;
        }
    }
    return !node->outputs[0]->slice && !input->slice;
}

static bool can_overwrite(const Node *node, const Tensor *input) {
    const Tensor *output = node->outputs[0];
    bool is_plain_map = node->kind == NODE_MAP && !node->reduced && !node->fetches_rows;
    return (is_plain_map || node->opaque || is_only_in_epilogue(node, input)) && !node->repeat &&
           tensor_is_in_arena(output) && tensor_is_in_arena(input) && !output->is_frozen &&
           input->stored_type == output->stored_type &&
           tensor_stored_bytes(input) == tensor_stored_bytes(output) &&
           (node->opaque ? is_updated_in_place(node->opaque, input)
                         : reads_only_where_it_writes(node, input));
}

// Whether a node that shares the launch of the one at `position`, and stands before it, reads this.
static bool is_read_beside(const NodeList *nodes, int position, const Tensor *tensor) {
    for (; position > 0 && nodes->items[position]->joins_previous; position--) {
        TensorList inputs = node_inputs(nodes->items[position - 1]);
        for (int i = 0; i < inputs.count; i++) {
            if (inputs.items[i] == tensor) {
                return true;
            }
        }
    }
    return false;
}

Tensor **find_overwritten_inputs(Graph *graph) {
    Tensor **overwritten = WORK_NEW(graph->work, Tensor *, (size_t)graph->tensor_count);
    bool *is_read_later = WORK_NEW(graph->work, bool, (size_t)graph->tensor_count);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = graph->nodes.items[i];
        Tensor **taken = &overwritten[node->outputs[0]->id];
        TensorList inputs = node_inputs(node);
        for (int k = 0; k < inputs.count; k++) {
            Tensor *input = inputs.items[k];
            if (!*taken && !is_read_later[input->id] && can_overwrite(node, input) &&
                !is_read_beside(&graph->nodes, i, input)) {
                *taken = input;
            }
            is_read_later[input->id] = true;
        }
    }
    return overwritten;
}
