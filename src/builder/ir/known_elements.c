#include "builder/ir/known_elements.h"

#include "builder/ir/computed_sizes.h"
#include "builder/ir/folding.h"
#include "builder/ir/node.h"

// What a value depends on.
typedef struct Causes {
    Graph *graph;
    bool *is_seen;     // by tensor
    bool *is_followed; // by symbol
    TensorList pending;
    const Tensor *setting; // an input that is small enough to be one, and not the model's data
    bool has_data;         // or anything else that no option can fix
    const char *axis;
} Causes;

static void follow_tensor(Causes *causes, Tensor *tensor) {
    if (!causes->is_seen[tensor->id]) {
        causes->is_seen[tensor->id] = true;
        LIST_PUSH(causes->graph->work, causes->pending, tensor);
    }
}

static void follow_symbol(Causes *causes, const Expr *x) {
    const Graph *graph = causes->graph;
    const Symbol *symbol = &graph->symbols.items[x->value.integer];
    if (!symbol->is_repeat_index) {
        causes->axis = causes->axis ? causes->axis : symbol->name;
        return;
    }
    bool is_set = false;
    for (int i = 0; i < graph->nodes.count; i++) {
        if (graph->nodes.items[i]->sets_symbol == x) {
            follow_tensor(causes, graph->nodes.items[i]->outputs[0]);
            is_set = true;
        }
    }
    causes->has_data |= !is_set;
}

static void follow(Causes *causes, const Expr *x) {
    ExprList parts = {0};
    expr_collect(x, &parts);
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->tensor) {
            follow_tensor(causes, part->tensor);
        } else if (part->op == OP_SYMBOL && !causes->is_followed[part->value.integer]) {
            causes->is_followed[part->value.integer] = true;
            follow_symbol(causes, part);
        }
    }
}

static bool can_be_pinned(const Tensor *input) {
    const Expr *count = shape_element_count(input->graph, &input->shape);
    bool is_list = input->shape.rank <= 1 && value_type_of(input->type) == VALUE_INTEGER;
    return input->graph->inputs.count > 1 && (is_list || count->max <= MAX_RANK);
}

// With a stack of its own, because chains can be very long.
static Causes find_causes(const Expr *x) {
    Graph *graph = x->graph;
    Causes causes = {graph, WORK_NEW(graph->work, bool, (size_t)graph->tensor_count),
                     WORK_NEW(graph->work, bool, (size_t)graph->symbols.count)};
    follow(&causes, x);
    while (causes.pending.count > 0) {
        const Tensor *tensor = causes.pending.items[--causes.pending.count];
        const Node *node = tensor->producer;
        if (tensor->input_index >= 0 && can_be_pinned(tensor)) {
            causes.setting = causes.setting ? causes.setting : tensor;
        } else if (!tensor->is_constant && !node) {
            causes.has_data = true;
        } else if (!tensor->is_constant) {
            ExprList loads = node_loads(node);
            for (int i = 0; i < loads.count; i++) {
                follow(&causes, loads.items[i]);
            }
            follow(&causes, node->values[0]);
            follow(&causes, node_extent_product(node, ~0U));
        }
    }
    return causes;
}

void refuse_unknown(const Expr *x, const char *subject) {
    Graph *graph = x->graph;
    const Causes causes = find_causes(x);
    if (causes.has_data) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "%s must be known when the engine is built, but comes from the data; export the "
                   "model with a constant in its place",
                   subject);
    }
    if (causes.setting) {
        graph->input_to_pin = causes.setting->name;
        graph_fail(graph, THIMBLE_ERROR_NEEDS_PIN,
                   "%s must be known when the engine is built, but comes from the value of input "
                   "\"%s\"; give that with `pins`",
                   subject, causes.setting->name);
    }
    if (causes.axis) {
        graph_fail(graph, THIMBLE_ERROR_NEEDS_SHAPE,
                   "%s must be known when the engine is built, but depends on the dynamic axis "
                   "\"%s\"; fix that with `shapes`",
                   subject, causes.axis);
    }
    graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
               "%s must be known when the engine is built, but is beyond the limit on constant "
               "folding during the import, or needs a product or a loop; store its value in the "
               "model",
               subject);
}

// Exporters take an element as the slice from i to i + 1, which is shorter only past the end. So
// where no option could fix the length, or one element is all that there can be, it must be full.
static const Expr *length_of_list(const Tensor *tensor) {
    Graph *graph = tensor->graph;
    const Expr *size = shape_element_count(graph, &tensor->shape);
    if (expr_is_constant(size)) {
        return size;
    }
    bool is_full = size->max == 1 || (size->max <= MAX_RANK && find_causes(size).has_data);
    if (!is_full) {
        refuse_unknown(size, work_format(graph->work, "the length of \"%s\", which decides a rank,",
                                         tensor->name));
    }
    const Expr *most = expr_integer(graph, size->max);
    graph_require_equal(graph, size, most,
                        work_format(graph->work,
                                    "the length of \"%s\" and the one that is built in",
                                    tensor->name));
    return most;
}

const Expr *const *graph_known_elements(Graph *graph, Tensor *tensor, bool must_be_constant,
                                        int *count) {
    enum {
        MOST_ELEMENTS = 1 << 16
    };
    const Expr *size = length_of_list(tensor);
    if (size->max > MOST_ELEMENTS) {
        graph_fail(graph, THIMBLE_ERROR_UNSUPPORTED,
                   "\"%s\" decides a shape or an axis, and has more than %d elements", tensor->name,
                   MOST_ELEMENTS);
    }
    *count = (int)size->max;
    if (*count > 0 && tensor->is_constant && !tensor->elements && take_import_steps(tensor)) {
        return evaluate_elements(tensor, *count);
    }
    const Expr **elements = WORK_NEW(graph->work, const Expr *, (size_t)*count + 1);
    for (int i = 0; i < *count; i++) {
        elements[i] = graph_element_value(tensor, i);
        if ((must_be_constant || tensor->is_constant) && !expr_is_constant(elements[i])) {
            refuse_unknown(elements[i],
                           work_format(graph->work, "\"%s\", which decides a shape or an axis,",
                                       tensor->name));
        }
    }
    return elements;
}
