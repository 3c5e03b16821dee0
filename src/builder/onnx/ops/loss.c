// Classification losses, as used to evaluate a model.
#include "builder/onnx/ops/shared.h"

static Tensor *sum_of_all(Tensor *x) {
    uint32_t axes = axis_range(0, x->shape.rank);
    Domain all = domain_over(x->graph, &x->shape, axes);
    return domain_compute(&all, x->type, domain_reduce(&all, OP_REDUCE_SUM, load_in_place(x)));
}

// Inputs 1 and 2 are the labels, and a weight for each class.
static Tensor *negative_log_likelihood(const Call *call, Tensor *log_probabilities) {
    enum {
        MEAN,
        SUM,
        NONE
    };
    static const char *const REDUCTIONS[] = {"mean", "sum", "none", NULL};
    Graph *graph = call->graph;
    const Shape *scores = &log_probabilities->shape;
    const Expr *classes = scores->dims[1];
    Shape shape = SHAPE(scores->dims[0]);
    Point source = {{expr_index(0, shape.dims[0])}};
    for (int axis = 2; axis < scores->rank; axis++) {
        source.at[axis] = expr_index(shape.rank, scores->dims[axis]);
        shape.dims[shape.rank++] = scores->dims[axis];
    }
    Tensor *labels = shaped_input(call, 1, &shape);
    const Expr *label = load_in_place(labels);
    source.at[1] = label;
    const Expr *is_valid = expr_in_range(label, classes);
    const OnnxAttribute *ignored = find_attribute(call, "ignore_index", ATTRIBUTE_INTEGER);
    const Expr *is_ignored =
        ignored ? expr_equal(label, expr_integer(graph, ignored->integer)) : number_like(label, 0);

    const Expr *loss = expr_unary(OP_NEGATE, expr_load_if(log_probabilities, source.at, is_valid));
    Tensor *class_weights = shaped_input(call, 2, &SHAPE(classes));
    const Expr *weight =
        class_weights ? expr_load_if(class_weights, &label, is_valid) : number_like(loss, 1);
    const Expr *zero = number_like(loss, 0);
    thimble_type type = call->inputs[0]->type;
    Tensor *losses = graph_map(graph, wide_type(type), &shape,
                               expr_select(is_ignored, zero, expr_multiply(loss, weight)));
    const Expr *first = expr_integer(graph, 0);
    graph_check_indices(map_like(labels, expr_select(is_ignored, first, label)), first, classes,
                        losses);

    int reduction = choice_attribute(call, "reduction", REDUCTIONS);
    if (reduction == NONE) {
        return map_cast(losses, type);
    }
    const Expr *total = load_in_place(sum_of_all(losses));
    if (reduction == MEAN) {
        Tensor *weights = map_like(losses, expr_select(is_ignored, zero, weight));
        total = expr_divide(total, load_in_place(sum_of_all(weights)));
    }
    return graph_map(graph, type, &(Shape){0}, total);
}

static void lower_negative_log_likelihood(Call *call) {
    set_output(call, 0, negative_log_likelihood(call, ranked_input(call, 0, 2, MAX_RANK)));
}

static void lower_cross_entropy(Call *call) {
    Tensor *log_probabilities = softmax(ranked_input(call, 0, 2, MAX_RANK), 1U << 1, SOFTMAX_LOG);
    set_output(call, 0, negative_log_likelihood(call, log_probabilities));
    set_output(call, 1, log_probabilities);
}

static const Operator ROWS[] = {
    {"NegativeLogLikelihoodLoss", 12, lower_negative_log_likelihood, "Float integer Float?",
     "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", 12, lower_cross_entropy, "Float integer Float?",
     "ignore_index reduction"},
};

const OperatorFamily LOSS_OPERATORS = {"Losses", ROWS, COUNT_OF(ROWS)};
