// Makes matmuls and look-ups read weights that are quantised in blocks from their packed words, in
// the form of ir/quantized.h, so that the floats that the model makes of them are never stored.
#include "builder/ir/node.h"
#include "builder/ir/quantized.h"
#include "builder/passes/passes.h"
#include "builder/passes/usage.h"

static bool reads_words(const Expr *value) {
    ExprList loads = {0};
    expr_collect_loads(value, &loads);
    for (int i = 0; i < loads.count; i++) {
        if (matrix_of_words(loads.items[i]->tensor)) {
            return true;
        }
    }
    return false;
}

// Follows views and casts back to the dequantising. Returns NULL if there is none.
static const Expr *dequantized(const Expr *value) {
    while (value->tensor && value->tensor->is_constant && is_pointwise_result(value->tensor)) {
        value = inline_load(value);
        value = operation_rounds_to_16_bits(value->op) ? value->arguments[0] : value;
    }
    return value->type == VALUE_FLOAT && reads_words(value) ? value : NULL;
}

static const Expr *read_table(const Expr *part, void *user) {
    (void)user;
    bool is_look_up = false;
    for (int i = 0; part->op == OP_LOAD && i < part->argument_count; i++) {
        is_look_up |= part->arguments[i]->contents & HAS_LOAD;
    }
    const Expr *weight = is_look_up && part->type == VALUE_FLOAT ? dequantized(part) : NULL;
    return weight ? weight : part;
}

static void read_matrix(Node *product) {
    Node trial = *product;
    trial.right = dequantized(product->right);
    if (trial.right && as_quantized_weights(&trial, NULL)) {
        *product = trial;
    } else if (trial.right) {
        log_message(work_logger(product->right->graph->work), THIMBLE_LOG_INFO,
                    "the quantised weights of \"%s\" are stored as floats: only a matmul by one "
                    "matrix, with blocks along its depth, reads them packed",
                    product->outputs[0]->name);
    }
}

void read_quantized_weights(Graph *graph, const Target *target) {
    (void)target;
    for (int i = 0; i < graph->nodes.count && (graph->has_int4_weights || graph->has_int8_weights);
         i++) {
        Node *node = graph->nodes.items[i];
        if (node->kind == NODE_MAP) {
            node_rewrite(node, read_table, NULL);
        } else if (node->right) {
            read_matrix(node);
        }
    }
}
