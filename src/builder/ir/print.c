#include "builder/ir/print.h"

#include "base/element.h"
#include "builder/ir/bytes.h"
#include "builder/ir/group.h"

#include <inttypes.h>
#include <string.h>

// Shared parts are printed each time that they appear, so the text needs a limit.
enum {
    LONGEST_TEXT = 4000,
    LONGEST_FORMULA = 28
};

static const char *const SIGNS[OPERATION_COUNT] = {
    [OP_ADD] = " + ",        [OP_SUBTRACT] = " - ", [OP_MULTIPLY] = "*", [OP_DIVIDE] = "/",
    [OP_FLOOR_DIVIDE] = "/", [OP_MODULO] = "%",     [OP_LESS] = " < ",   [OP_LESS_EQUAL] = " <= ",
    [OP_EQUAL] = " == ",     [OP_AND] = " & ",      [OP_OR] = " | ",
};

static void print_expr(Text *text, const Expr *x);

static void print_operand(Text *text, const Expr *x, Operation parent) {
    bool binds_tighter = parent == OP_ADD && (x->op == OP_MULTIPLY || x->op == OP_ADD);
    bool needs_brackets = SIGNS[x->op] && !binds_tighter;
    text_append(text, "%s", needs_brackets ? "(" : "");
    print_expr(text, x);
    text_append(text, "%s", needs_brackets ? ")" : "");
}

static void print_list(Text *text, const Expr *const *items, int count) {
    for (int i = 0; i < count; i++) {
        text_append(text, "%s", i ? ", " : "");
        print_expr(text, items[i]);
    }
}

static void print_expr(Text *text, const Expr *x) {
    if (text->length > LONGEST_TEXT) {
        return;
    }
    if (x->op == OP_CONSTANT && x->type == VALUE_INTEGER) {
        text_append(text, "%" PRId64, x->value.integer);
    } else if (x->op == OP_CONSTANT) {
        text_append(text, "%g", x->value.real);
    } else if (x->op == OP_SYMBOL) {
        text_append(text, "%s", x->graph->symbols.items[x->value.integer].name);
    } else if (x->op == OP_INDEX) {
        text_append(text, "i%" PRId64, x->value.integer);
    } else if (x->tensor) {
        text_append(text, "t%d[", x->tensor->id);
        print_list(text, x->arguments + 1, x->argument_count - 1);
        if (!expr_is(x->arguments[0], 1)) {
            text_append(text, " if ");
            print_expr(text, x->arguments[0]);
        }
        text_append(text, "]");
    } else if (SIGNS[x->op]) {
        print_operand(text, x->arguments[0], x->op);
        text_append(text, "%s", SIGNS[x->op]);
        print_operand(text, x->arguments[1], x->op);
    } else {
        text_append(text, "%s(", operation_name(x->op));
        print_list(text, x->arguments, x->argument_count);
        text_append(text, ")");
    }
}

const char *expr_to_string(const Expr *x) {
    Text text = {x->graph->work};
    print_expr(&text, x);
    return text_string(&text);
}

const char *size_formula(const Expr *size) {
    ExprList parts = {0};
    expr_collect(size, &parts);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->op == OP_SYMBOL &&
            size->graph->symbols.items[part->value.integer].is_repeat_index) {
            return NULL;
        }
    }
    const char *text = expr_to_string(size);
    return strlen(text) <= LONGEST_FORMULA ? text : NULL;
}

const char *shape_to_string(Graph *graph, const Shape *shape) {
    Text text = {graph->work};
    text_append(&text, "[");
    print_list(&text, shape->dims, shape->rank);
    text_append(&text, "]");
    return text_string(&text);
}

static const char *kind_of_operands(const Node *product) {
    if (has_byte_weights(product)) {
        return is_byte_product(product) ? "bytes" : "byte weights";
    }
    return product->left->type == VALUE_INTEGER ? "integers" : "floats";
}

const char *node_to_string(const Node *node) {
    static const char *const KINDS[] = {[NODE_MAP] = "map",
                                        [NODE_MATMUL] = "matmul",
                                        [NODE_CONV] = "conv",
                                        [NODE_OPAQUE] = "plugin"};
    Text text = {node->outputs[0]->graph->work};
    if (node->group) {
        for (int i = 0; i < node->group->members.count; i++) {
            text_append(&text, "%s%s", i ? "; then " : "group of ",
                        node_to_string(node->group->members.items[i]));
        }
        return text_string(&text);
    }
    text_append(&text, "%s over [", KINDS[node->kind]);
    print_list(&text, node->extents, node->axis_count);
    text_append(&text, "] reducing 0x%x", node->reduced);
    if (node->left) {
        text_append(&text, " on %s: %s", kind_of_operands(node), expr_to_string(node->left));
        text_append(&text, " and %s", expr_to_string(node->right));
    }
    for (int i = 0; i < node->output_count; i++) {
        const Tensor *output = node->outputs[i];
        text_append(&text, "; t%d (%s, axes ", output->id, type_name(output->stored_type));
        for (int k = 0; k < output->shape.rank; k++) {
            text_append(&text, "%d", output->order[k]);
        }
        text_append(&text, ") = %s", expr_to_string(node->values[i]));
    }
    return text_string(&text);
}
