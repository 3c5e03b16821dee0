// A reduction over a picture becomes one over each row, which a chain can include, and a small one
// over those results. The tensor's other readers get a second copy of its producer, placed after.
//
//     t = conv(x);  m = mean(t);  y = t - m
//     ->  t = conv(x);  r = row sums of t;  m = mean(r);  u = conv(x);  y = u - m
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/usage.h"
#include "builder/schedule/rewrites.h"

typedef struct RowSplit {
    const Node *whole;
    Node *rows;
    Shape shape; // of the results for each row
    bool has_failed;
} RowSplit;

static const Expr *load_row_result(RowSplit *split, const Expr *reduction) {
    Node *rows = split->rows;
    int output = 0;
    while (output < rows->output_count && rows->values[output] != reduction) {
        output++;
    }
    if (output == MAX_MAP_OUTPUTS || reduction->type != VALUE_FLOAT ||
        reduction->arguments[0]->contents & HAS_REDUCTION) {
        split->has_failed = true;
        return reduction;
    }
    if (output == rows->output_count) {
        Tensor *results = graph_tensor(reduction->graph, THIMBLE_FLOAT32, &split->shape);
        results->name = split->whole->outputs[0]->name;
        results->producer = rows;
        // The row axis goes outermost, so that each band writes one run.
        for (int place = 0; place < split->shape.rank; place++) {
            results->order[place] = place == 0 ? split->shape.rank - 1 : place - 1;
        }
        rows->outputs[rows->output_count] = results;
        rows->values[rows->output_count++] = reduction;
    }
    return load_in_place(rows->outputs[output]);
}

static const Expr *reduce_row_results(const Expr *part, void *user) {
    RowSplit *split = user;
    if (!operation_is_reduction(part->op)) {
        return part;
    }
    const Expr *of_row = load_row_result(split, part);
    if (part->op != OP_REDUCE_VARIANCE) {
        return expr_reduce(part->op, of_row);
    }
    // Rows have equal lengths, so it is the mean of their variances plus the variance of their
    // means.
    const Expr *sum = load_row_result(split, expr_reduce(OP_REDUCE_SUM, part->arguments[0]));
    const Expr *length = node_extent_product(split->rows, split->rows->reduced);
    const Expr *count = split->shape.dims[split->shape.rank - 1];
    const Expr *mean = expr_divide(sum, expr_convert(length, part->type));
    return expr_add(
        expr_divide(expr_reduce(OP_REDUCE_SUM, of_row), expr_convert(count, part->type)),
        expr_reduce(OP_REDUCE_VARIANCE, mean));
}

// Makes `reduction` the second stage and returns the first, or returns NULL and leaves it alone.
static Node *split_by_rows(Node *reduction) {
    Graph *graph = reduction->outputs[0]->graph;
    RowSplit split = {.whole = reduction,
                      .rows = WORK_NEW(graph->work, Node, 1),
                      .shape = reduction->outputs[0]->shape};
    int row_axis = split.shape.rank;
    if (row_axis == MAX_RANK || reduction->axis_count < row_axis + 2 ||
        reduction->reduced != (1U << reduction->axis_count) - (1U << row_axis)) {
        return NULL;
    }
    split.shape.dims[split.shape.rank++] = reduction->extents[row_axis];
    *split.rows = *reduction;
    split.rows->output_count = 0;
    split.rows->reduced &= ~(1U << row_axis);

    Node joined = *reduction;
    joined.axis_count = row_axis + 1;
    joined.reduced = 1U << row_axis;
    node_rewrite(&joined, reduce_row_results, &split);
    if (split.has_failed || split.rows->output_count == 0) {
        return NULL;
    }
    *reduction = joined;
    return split.rows;
}

typedef struct Copies {
    const Tensor *first;
    Tensor *second;
} Copies;

static const Expr *read_second_copy(const Expr *part, void *user) {
    const Copies *copies = user;
    if (part->op != OP_LOAD || part->tensor != copies->first) {
        return part;
    }
    return expr_load_if(copies->second, part->arguments + 1, part->arguments[0]);
}

static Node *compute_again(Tensor *tensor, const NodeList *readers) {
    Node *again = WORK_NEW(tensor->graph->work, Node, 1);
    *again = *tensor->producer;
    Copies copies = {tensor, graph_tensor_like(tensor, &tensor->shape)};
    again->outputs[0] = copies.second;
    copies.second->producer = again;
    for (int i = 1; i < readers->count; i++) {
        node_rewrite(readers->items[i], read_second_copy, &copies);
    }
    return again;
}

static bool can_take_two_passes(const Tensor *tensor, const Node *reduction,
                                const NodeList *readers) {
    const Node *producer = tensor->producer;
    return producer && producer->output_count == 1 && !producer->group &&
           node_takes_windows(producer) && node_takes_windows(reduction) &&
           readers->items[0] == reduction;
}

bool recompute_after_statistics(Graph *graph) {
    const NodeList *readers = find_readers(graph);
    const TensorSpan *spans = find_spans(graph, &graph->nodes);
    int tensor_count = graph->tensor_count;
    int64_t largest = 0;
    for (int id = 0; id < tensor_count; id++) {
        largest = spans[id].bytes > largest ? spans[id].bytes : largest;
    }

    NodeList nodes = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        const Expr *load = node->kind == NODE_MAP && node_shrinks(node) ? largest_load(node) : NULL;
        Tensor *tensor = load && load->tensor->id < tensor_count ? load->tensor : NULL;
        bool is_large = tensor && 2 * spans[tensor->id].bytes > largest;
        bool is_worthwhile = is_large && can_take_two_passes(tensor, node, &readers[tensor->id]);
        Node *rows = is_worthwhile ? split_by_rows(node) : NULL;
        if (rows) {
            LIST_PUSH(graph->work, nodes, rows);
        }
        LIST_PUSH(graph->work, nodes, node);
        if (rows && readers[tensor->id].count > 1) {
            Node *again = compute_again(tensor, &readers[tensor->id]);
            LIST_PUSH(graph->work, nodes, again);
        }
    }
    bool has_changed = nodes.count > graph->nodes.count;
    graph->nodes = nodes;
    return has_changed;
}
