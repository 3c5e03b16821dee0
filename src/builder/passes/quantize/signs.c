#include "builder/passes/quantize/signs.h"

#include "builder/ir/expr_map.h"
#include "builder/passes/decoding.h"

static bool is_proved(ExprMap *proved, const Expr *value) {
    return expr_map_find(proved, value) != NULL;
}

static bool follows_from_parts(const Expr *part, ExprMap *proved, const bool *is_unsigned) {
    const Expr *const *arguments = part->arguments;
    if (part->type == VALUE_INTEGER) {
        return part->min >= 0;
    }
    switch (part->op) {
    case OP_CONSTANT:
        return part->value.real >= 0;
    case OP_LOAD:
        return is_unsigned[part->tensor->id];
    case OP_ABS:
    case OP_EXP:
    case OP_SIGMOID:
    case OP_SQRT:
        return true;
    case OP_MAX:
        return is_proved(proved, arguments[0]) || is_proved(proved, arguments[1]);
    case OP_ADD:
    case OP_DIVIDE:
    case OP_MIN:
    case OP_MULTIPLY:
        return is_proved(proved, arguments[0]) && is_proved(proved, arguments[1]);
    case OP_SELECT:
        return is_proved(proved, arguments[1]) && is_proved(proved, arguments[2]);
    case OP_CONVERT:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
    case OP_REDUCE_SUM:
        return is_proved(proved, arguments[0]);
    default:
        return false;
    }
}

static bool is_never_negative(const Node *node, const bool *is_unsigned) {
    ExprList parts = {0};
    if (only_picks_elements(node)) { // its padding of minus infinity is never picked
        expr_collect_loads(node->values[0], &parts);
        bool are_all = true;
        for (int i = 0; i < parts.count; i++) {
            are_all &= is_unsigned[parts.items[i]->tensor->id];
        }
        return are_all;
    }
    ExprMap proved = {0};
    expr_collect(node->values[0], &parts);
    for (int i = 0; i < parts.count; i++) {
        if (follows_from_parts(parts.items[i], &proved, is_unsigned)) {
            expr_map_put(&proved, parts.items[i]);
        }
    }
    return is_proved(&proved, node->values[0]);
}

const bool *find_unsigned(Graph *graph) {
    bool *is_unsigned = WORK_NEW(graph->work, bool, (size_t)graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        is_unsigned[node->outputs[0]->id] =
            !node->opaque && !node->outputs[0]->is_frozen && is_never_negative(node, is_unsigned);
    }
    return is_unsigned;
}
