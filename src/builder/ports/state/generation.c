#include "builder/ports/state/generation.h"

#include "base/element.h"
#include "builder/ir/algorithms/scan.h"
#include "builder/ir/algorithms/sort.h"
#include "builder/ir/computed_sizes.h"
#include "builder/ir/node.h"
#include "builder/ir/opaque_call.h"
#include "builder/ir/views.h"
#include "builder/ports/port_types.h"
#include "builder/ports/state/positions.h"

enum {
    CPU_PIECE = 128, // enough rows for a matmul to be bound by its arithmetic
    GPU_PIECE = 512,
    MOST_NARROWED_MAPS = 32
};

// ---- Inputs ----

// With no row, the kernels that sample have nothing to do, so greedy runs pay nothing for them.
static const thimble_port SAMPLING = {
    "sampling", THIMBLE_FLOAT32, {2, {THIMBLE_UNKNOWN, THIMBLE_SAMPLING_COUNT}}, {"", ""}};
static const thimble_shape_range SAMPLING_RANGE = {{2, {0, THIMBLE_SAMPLING_COUNT}},
                                                   {2, {1, THIMBLE_SAMPLING_COUNT}},
                                                   {2, {1, THIMBLE_SAMPLING_COUNT}}};

static const thimble_shape_range *tokens_up_to(Work *work, const thimble_port *port, int64_t most) {
    thimble_shape_range *range = WORK_NEW(work, thimble_shape_range, 1);
    range->min = port->shape;
    range->min.dims[0] = 1;
    range->opt = range->min;
    range->min.dims[1] = 1;
    range->opt.dims[1] = most;
    range->max = range->opt;
    check_range_fits(work, port, range);
    return range;
}

static int64_t piece_of(const InputChoices *choices, const thimble_port *tokens) {
    int64_t piece = choices->is_for_gpu ? GPU_PIECE : CPU_PIECE;
    piece = choices->state->piece ? choices->state->piece : piece;
    for (int i = 0; i < choices->count; i++) {
        const StateChoice *state = choices->inputs[i].state;
        if (state && state->counts_rows && state->shape.dims[state->axis] < piece) {
            piece = state->shape.dims[state->axis];
        }
    }
    return tokens->shape.dims[1] == THIMBLE_UNKNOWN ? piece : 1;
}

void choose_generation_inputs(Work *work, InputChoices *choices) {
    InputChoice *tokens = find_tokens(choices);
    if (!tokens) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "`generate` needs an input of token ids, and the model has none");
    }
    if (input_has_shapes(tokens) || choices->profile_count > 1) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "`generate` gives input \"%s\" its shapes, and takes at most one profile for the "
                  "others; set the most tokens in a run with `piece`",
                  tokens->port->name);
    }
    int64_t piece = piece_of(choices, tokens->port);
    choices->profile_count = piece > 1 ? 2 : 1;
    for (int i = 0; i < choices->count; i++) { // they would have to come after the new input
        if (choices->inputs[i].is_optional && input_is_port(&choices->inputs[i])) {
            choices->inputs[i].source = SOURCE_NONE;
        }
    }
    InputChoice *sampling = &choices->inputs[choices->count++];
    *sampling = (InputChoice){&SAMPLING, .model_type = SAMPLING.type};
    for (InputChoice *input = choices->inputs; input <= sampling; input++) {
        const thimble_shape_range *range = input->ranges.count ? input->ranges.items[0] : NULL;
        range = input == sampling ? &SAMPLING_RANGE : range;
        // The list that it has is the builder's own.
        input->ranges.count = input->ranges.capacity = 0;
        input->ranges.items = NULL;
        for (int profile = 0; profile < choices->profile_count; profile++) {
            range = input == tokens ? tokens_up_to(work, input->port, profile ? piece : 1) : range;
            LIST_PUSH(work, input->ranges, range);
        }
    }
}

// ---- The last token's logits ----

// Makes a load that stays in one row of a tensor read a tensor that is just that row, computed for
// it. This goes back as far as the matmul that gives the logits. `user` counts down the maps.
static const Expr *read_own_row(const Expr *load, void *user) {
    int *maps_left = user;
    const Node *node = load->op == OP_LOAD ? load->tensor->producer : NULL;
    bool is_map = node && node->kind == NODE_MAP && !node->reduced;
    if (!node || load->tensor->is_constant || load->tensor->is_frozen || node->repeat ||
        (!is_map && node->kind != NODE_MATMUL) || !expr_is(load->arguments[0], 1)) {
        return load;
    }
    Graph *graph = load->graph;
    Node row = *node;
    Shape shape = load->tensor->shape;
    const Expr *fixed[MAX_RANK] = {0};
    const Expr *indices[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        indices[axis] = load->arguments[1 + axis];
        if (expr_is_size(indices[axis]) && !expr_is_constant(shape.dims[axis])) {
            fixed[axis] = indices[axis];
            indices[axis] = expr_integer(graph, 0);
            shape.dims[axis] = row.extents[axis] = expr_integer(graph, 1);
        }
    }
    if (shape_equal(&shape, &load->tensor->shape) || (*maps_left)-- <= 0) {
        return load;
    }
    row.values[0] = expr_substitute(row.values[0], fixed, shape.rank);
    if (is_map) {
        row.values[0] = expr_rewrite(row.values[0], read_own_row, maps_left);
    } else {
        row.left = expr_substitute(row.left, fixed, shape.rank);
        row.right = expr_substitute(row.right, fixed, shape.rank);
    }
    row.outputs[0] = graph_tensor_like(load->tensor, &shape);
    row.outputs[0]->producer = WORK_NEW(graph->work, Node, 1);
    *row.outputs[0]->producer = row;
    LIST_PUSH(graph->work, graph->nodes, row.outputs[0]->producer);
    return expr_load(row.outputs[0], indices);
}

// In float32. It keeps the rank, so that the matmul can store it.
static Tensor *last_row(Tensor *logits) {
    Graph *graph = logits->graph;
    Shape shape = logits->shape;
    int last = shape.rank - 1;
    const Expr *indices[MAX_RANK];
    for (int axis = 0; axis < last; axis++) {
        indices[axis] = expr_plus(shape.dims[axis], -1);
        shape.dims[axis] = expr_integer(graph, 1);
    }
    indices[last] = expr_index(last, shape.dims[last]);
    const Expr *value = read_own_row(expr_load(logits, indices), &(int){MOST_NARROWED_MAPS});
    return plain_copy(graph_map(graph, THIMBLE_FLOAT32, &shape, value));
}

// ---- Picking ----

static const SortOrder LARGEST_FIRST = {.largest_first = true};

static const Expr *element(Tensor *matrix, const Expr *row, const Expr *column) {
    return expr_load(matrix, (const Expr *[]){row, column});
}

static const Expr *setting(Tensor *sampling, thimble_sampling which) {
    return element(sampling, expr_index(0, sampling->shape.dims[0]),
                   expr_integer(sampling->graph, which));
}

// For each row. `term` is over the matrix.
static const Expr *row_sum(Tensor *matrix, thimble_type type, const Expr *term) {
    Graph *graph = matrix->graph;
    Tensor *sums = graph_reduce(graph, type, 2, matrix->shape.dims, 2, 1U << 1,
                                expr_reduce(OP_REDUCE_SUM, term));
    return element(sums, expr_index(0, matrix->shape.dims[0]), expr_integer(graph, 0));
}

// For each row, how many of its elements are below `limit`, but at most `most`.
static const Expr *count_below(Tensor *matrix, const Expr *limit, const Expr *most) {
    const Expr *found = row_sum(matrix, THIMBLE_INT64, expr_less(load_in_place(matrix), limit));
    return expr_min(expr_max(found, expr_integer(matrix->graph, 0)), most);
}

static const Expr *weight_of(Tensor *logits, const Expr *greatest, Tensor *sampling) {
    const Expr *gap = expr_subtract(load_in_place(logits), greatest);
    return expr_unary(OP_EXP, expr_divide(gap, setting(sampling, THIMBLE_SAMPLING_TEMPERATURE)));
}

static const Expr *has_top_p(Tensor *sampling) {
    return expr_less(setting(sampling, THIMBLE_SAMPLING_TOP_P),
                     expr_number(sampling->graph, VALUE_FLOAT, 1));
}

// The tokens that are sorted.
typedef struct Candidates {
    const Expr *count;
    const Expr *rest; // the weight of the others, unless top-k has cut them; NULL if there are none
} Candidates;

// A CPU selects a few tokens in far less time than it sorts them all. To reach a share of the total
// weight, it can do without all that weigh less than an equal part of the remainder. On a GPU, such
// a count would cost a greedy run several launches.
static Candidates few_candidates(Tensor *logits, const Expr *greatest, Tensor *sampling) {
    Graph *graph = logits->graph;
    const Expr *zero = expr_integer(graph, 0);
    const Expr *nothing = expr_number(graph, VALUE_FLOAT, 0);
    const Expr *vocabulary = logits->shape.dims[1];
    Tensor *weights =
        graph_map(graph, THIMBLE_FLOAT32, &logits->shape, weight_of(logits, greatest, sampling));
    const Expr *weight = load_in_place(weights);
    const Expr *share = expr_select(has_top_p(sampling), setting(sampling, THIMBLE_SAMPLING_TOP_P),
                                    setting(sampling, THIMBLE_SAMPLING_DRAW));
    const Expr *part = expr_divide(expr_subtract(expr_number(graph, VALUE_FLOAT, 1), share),
                                   expr_convert(vocabulary, VALUE_FLOAT));
    const Expr *least = expr_multiply(part, row_sum(weights, THIMBLE_FLOAT32, weight));
    const Expr *light = count_below(weights, least, expr_plus(vocabulary, -1));
    const Expr *rest =
        row_sum(weights, THIMBLE_FLOAT32, expr_select(expr_less(weight, least), weight, nothing));

    const Expr *top_k = expr_convert(setting(sampling, THIMBLE_SAMPLING_TOP_K), VALUE_INTEGER);
    const Expr *has_top_k = expr_less(zero, top_k);
    Tensor *counts = graph_map(
        graph, THIMBLE_INT64, &(Shape){1, {logits->shape.dims[0]}},
        expr_select(has_top_k, expr_min(top_k, vocabulary), expr_subtract(vocabulary, light)));
    const Expr *samples = expr_less(zero, sampling->shape.dims[0]);
    const Expr *count = expr_max(expr_load_if(counts, &zero, samples), expr_integer(graph, 1));
    return (Candidates){graph_read_size(count, vocabulary), expr_select(has_top_k, nothing, rest)};
}

// A token for each row of `sampling`. The likeliest come first, so that top-p keeps the start of
// the list, and the draw is a search in its running totals.
static Tensor *sample(Tensor *logits, const Expr *greatest, Tensor *sampling, bool is_for_gpu) {
    Graph *graph = logits->graph;
    const Shape all = {2, {sampling->shape.dims[0], logits->shape.dims[1]}};
    logits = view_broadcast(logits, &all);
    const Candidates candidates =
        is_for_gpu ? (Candidates){all.dims[1]} : few_candidates(logits, greatest, sampling);
    Sorted sorted = graph_top_k(logits, candidates.count, LARGEST_FIRST);

    const Shape shape = sorted.values->shape;
    const Expr *zero = expr_integer(graph, 0);
    const Expr *row = expr_index(0, shape.dims[0]);
    const Expr *weight = weight_of(sorted.values, element(sorted.values, row, zero), sampling);
    const Expr *top_k = expr_convert(setting(sampling, THIMBLE_SAMPLING_TOP_K), VALUE_INTEGER);
    const Expr *is_cut =
        expr_and(expr_less(zero, top_k), expr_less_equal(top_k, expr_index(1, candidates.count)));
    weight = expr_select(is_cut, expr_number(graph, VALUE_FLOAT, 0), weight);
    Tensor *weights = graph_map(graph, THIMBLE_FLOAT32, &shape, weight);
    Tensor *totals = graph_scan(weights, 1, OP_ADD);

    const Expr *last = expr_plus(shape.dims[1], -1);
    const Expr *total = element(totals, row, last);
    total = candidates.rest ? expr_add(total, candidates.rest) : total;
    const Expr *share = setting(sampling, THIMBLE_SAMPLING_TOP_P);
    last = count_below(totals, expr_multiply(share, total), last);
    const Expr *kept = element(totals, row, last);
    kept = candidates.rest ? expr_select(has_top_p(sampling), kept, total) : kept;
    const Expr *draw = setting(sampling, THIMBLE_SAMPLING_DRAW);
    const Expr *drawn = count_below(totals, expr_multiply(draw, kept), last);
    return graph_map(graph, THIMBLE_INT64, &(Shape){2, {shape.dims[0], expr_integer(graph, 1)}},
                     element(sorted.positions, row, drawn));
}

static Tensor *pick(Tensor *logits, Tensor *sampling, bool is_for_gpu) {
    Graph *graph = logits->graph;
    const Expr *zero = expr_integer(graph, 0);
    const Expr *one = expr_integer(graph, 1);
    Sorted likeliest = graph_top_k(logits, one, LARGEST_FIRST);
    const Expr *first[MAX_RANK];
    for (int axis = 0; axis < logits->shape.rank; axis++) {
        first[axis] = zero;
    }
    const Expr *greatest = expr_load(likeliest.values, first);
    Tensor *row =
        view_reshape(logits, &(Shape){2, {one, logits->shape.dims[logits->shape.rank - 1]}});
    const Expr *samples = expr_less(zero, sampling->shape.dims[0]);
    const Expr *sampled = expr_load_if(sample(row, greatest, sampling, is_for_gpu),
                                       (const Expr *[]){zero, zero}, samples);
    return graph_map(graph, THIMBLE_INT64, &(Shape){2, {one, one}},
                     expr_select(samples, sampled, load_in_place(likeliest.positions)));
}

void add_generation_outputs(Graph *graph, Tensor *sampling, bool is_for_gpu) {
    Tensor *logits = tensor_named(&graph->outputs, "logits");
    logits = !logits && graph->outputs.count > 0 ? graph->outputs.items[0] : logits;
    if (!logits || !type_is_float(logits->type) || logits->shape.rank < 2 ||
        !expr_is_constant(logits->shape.dims[logits->shape.rank - 1]) ||
        shape_element_count(graph, &logits->shape)->max == 0) {
        graph_fail(graph, THIMBLE_ERROR_ARGUMENT,
                   "`generate` needs an output of logits, with the vocabulary as its last axis");
    }
    drop_output(logits);
    Tensor *row = last_row(logits);
    graph->origin = "next_token";
    graph_output(graph, "next_token", pick(row, sampling, is_for_gpu));
    graph->origin = NULL;
    graph_output(graph, "logits", row);
}
