// Sequences and optionals inside a graph; see values/compound.h.
#include "builder/onnx/values/sequence.h"
#include "builder/ir/algorithms/scan.h"
#include "builder/ir/tracing.h"
#include "builder/onnx/ops/repeat.h"
#include "builder/onnx/ops/rounds.h"
#include "builder/onnx/values/choice.h"

enum {
    MOST_LISTED_PARTS = 64 // a tensor that is split evenly into more stays packed
};

static const Sequence *sequence_input(const Call *call) {
    return &call->inputs[0]->compound->sequence;
}

static void set_sequence(Call *call, int index, Sequence sequence) {
    set_output(call, index, sequence_value(call->graph, sequence));
}

// ---- Items ----

static void lower_sequence_empty(Call *call) {
    type_attribute(call, "dtype", THIMBLE_FLOAT32);
    set_sequence(call, 0, (Sequence){0});
}

static void lower_sequence_construct(Call *call) {
    set_sequence(call, 0, (Sequence){{call->inputs, call->input_count}});
}

static void lower_sequence_length(Call *call) {
    const Expr *length = sequence_length(call->graph, sequence_input(call));
    set_output(call, 0, graph_from_elements(call->graph, THIMBLE_INT64, &(Shape){0}, &length));
}

// Input `index`, or else `last`, as a position from 0 to `last`. It may count from the end.
static const Expr *position_input(const Call *call, int index, const Expr *length,
                                  const Expr *last) {
    Graph *graph = call->graph;
    const Expr *zero = expr_integer(graph, 0);
    graph_forbid(expr_less(last, zero), "the sequence is empty");
    const Expr *given = scalar_input(call, index);
    if (!given) {
        return last;
    }
    if (expr_is_size(given)) {
        graph_require_at_most(graph, given, last, "a position in the sequence");
        graph_require_at_most(graph, expr_times(given, -1), length,
                              "a position, counted back from the sequence's end,");
        return wrap_index(given, length);
    }
    graph_check_indices(call->inputs[index], expr_times(length, -1), expr_plus(last, 1), NULL);
    return clamped(wrap_index(given, length), zero, last);
}

static const Expr *position_of_item(const Call *call) {
    const Expr *length = sequence_length(call->graph, sequence_input(call));
    return position_input(call, 1, length, expr_plus(length, -1));
}

static void lower_sequence_at(Call *call) {
    set_output(call, 0, sequence_item(call->graph, sequence_input(call), position_of_item(call)));
}

static void lower_sequence_erase(Call *call) {
    set_sequence(call, 0, sequence_erase(sequence_input(call), position_of_item(call)));
}

static void lower_sequence_insert(Call *call) {
    const Expr *length = sequence_length(call->graph, sequence_input(call));
    const Expr *position = position_input(call, 2, length, length);
    set_sequence(call, 0, sequence_insert(sequence_input(call), call->inputs[1], position));
}

// ---- From and to one tensor ----

static bool is_better_listed(const Expr *count) {
    return expr_is_constant(count) && count->max <= MOST_LISTED_PARTS;
}

static Sequence split_evenly(Tensor *x, int axis, const Expr *part) {
    const Expr *dim = x->shape.dims[axis];
    const Expr *count = expr_ceil_divide(dim, part);
    if (!is_better_listed(count)) {
        const Expr *start = expr_multiply(expr_index(0, count), part);
        return sequence_of_parts(x, axis, count, start, expr_min(expr_subtract(dim, start), part));
    }
    Sequence parts = {0};
    for (int i = 0; i < count->max; i++) {
        const Expr *start = expr_times(part, i);
        Tensor *item = view_slice(x, axis, start, expr_min(expr_subtract(dim, start), part));
        LIST_PUSH(x->graph->work, parts.items, item);
    }
    return parts;
}

static Sequence split_into_rows(const Call *call, Tensor *x, int axis, bool keeps_axis) {
    Shape rest = x->shape;
    rest.dims[axis] = expr_integer(call->graph, 1);
    const Shape shape = stacked_shape(call, x->shape.dims[axis], &rest);
    Point source = point_in(&shape);
    source.at[1 + axis] = source.at[0];
    Tensor *rows = graph_map(call->graph, x->type, &shape, expr_load(x, source.at + 1));
    return sequence_of_rows(view_squeeze(rows, keeps_axis ? 0 : 2U << axis));
}

static Sequence split_by_sizes(const Call *call, Tensor *x, int axis) {
    const ExprList sizes = known_sizes(call, 1);
    const Expr *start = expr_integer(call->graph, 0);
    Sequence parts = {0};
    for (int i = 0; i < sizes.count; i++) {
        const Expr *size = checked_dim(call, sizes.items[i]);
        LIST_PUSH(call->graph->work, parts.items, view_slice(x, axis, start, size));
        start = expr_add(start, size);
    }
    graph_require_equal(call->graph, start, x->shape.dims[axis],
                        "the sum of the parts and the size of the axis");
    return parts;
}

static Sequence split_by_data(const Call *call, Tensor *x, int axis) {
    Graph *graph = call->graph;
    Tensor *given = call->inputs[1];
    const Expr *count = given->shape.dims[0];
    const Expr *dim = x->shape.dims[axis];
    const Expr *zero = expr_integer(graph, 0);
    graph_check_indices(given, zero, expr_plus(dim, 1), NULL);
    Tensor *lengths =
        graph_map(graph, THIMBLE_INT64, &given->shape, clamped(load_in_place(given), zero, dim));
    Tensor *ends = graph_scan(lengths, 0, OP_ADD);
    const Expr *total = expr_load_if(ends, EXPRS(expr_plus(count, -1)), expr_less(zero, count));
    graph_require_equal(graph, graph_read_size(total, expr_multiply(count, dim)), dim,
                        "the sum of the parts and the size of the axis");
    const Expr *length = load_in_place(lengths);
    return sequence_of_parts(x, axis, count, expr_subtract(load_in_place(ends), length), length);
}

static void lower_split_to_sequence(Call *call) {
    Tensor *x = ranked_input(call, 0, 1, MAX_RANK);
    Tensor *split = ranked_input(call, 1, 0, 1);
    int axis = axis_attribute(call, 0, x->shape.rank);
    // PyTorch writes `unbind` as a split by 1 without `keepdims`, which ONNX Runtime honours.
    if (!split || (split->shape.rank == 0 && expr_is(known_size(call, 1), 1))) {
        bool keeps_axis = flag_attribute(call, "keepdims", true);
        set_sequence(call, 0, split_into_rows(call, x, axis, keeps_axis));
    } else if (split->shape.rank == 1 && !expr_is_constant(split->shape.dims[0]) &&
               expr_is(trace_value(load_in_place(split)), 1)) {
        graph_require_equal(call->graph, split->shape.dims[0], x->shape.dims[axis],
                            "the sum of the parts and the size of the axis");
        set_sequence(call, 0, split_into_rows(call, x, axis, true));
    } else if (split->shape.rank == 0) {
        const Expr *part = known_size(call, 1);
        const Expr *one = expr_integer(call->graph, 1);
        graph_require_at_most(call->graph, expr_subtract(one, part), number_like(one, 0),
                              "the amount by which a part is shorter than 1");
        set_sequence(call, 0, split_evenly(x, axis, expr_max(part, one)));
    } else {
        bool is_known =
            split->elements || (split->is_constant && split->shape.dims[0]->max <= 1024);
        set_sequence(call, 0, (is_known ? split_by_sizes : split_by_data)(call, x, axis));
    }
}

static void lower_concat_from_sequence(Call *call) {
    const Sequence *sequence = sequence_input(call);
    const Expr *length = sequence_length(call->graph, sequence);
    graph_forbid(expr_equal(length, number_like(length, 0)), "the sequence is empty");
    Packing packing = {0};
    if (!widen_packing(&packing, sequence)) {
        call_fail(call, "the items' ranks must be equal");
    }
    bool stacks = flag_attribute(call, "new_axis", false);
    require_rank_fits(call, packing.shape.rank + stacks);
    int axis = checked_axis(call, required_attribute(call, "axis", ATTRIBUTE_INTEGER)->integer,
                            packing.shape.rank + stacks);
    const TensorList *items = &sequence->items;
    if (sequence->rows) {
        set_output(call, 0,
                   stacks ? view_first_axis_at(sequence_stack(sequence), axis)
                          : sequence_concat(sequence, axis));
    } else {
        set_output(call, 0,
                   stacks ? view_stack(call, *items, axis)
                          : view_concat(items->items, items->count, axis));
    }
}

// ---- SequenceMap ----

static RoundResults map_items(const void *user, const Expr *position, Tensor *const *mapped) {
    const Call *call = user;
    Graph *graph = call->graph;
    Tensor **arguments = WORK_NEW(graph->work, Tensor *, call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        Tensor *input = call->inputs[i];
        arguments[i] = value_is(input, COMPOUND_SEQUENCE)
                           ? sequence_item(graph, &input->compound->sequence, position)
                           : input;
    }
    Tensor **results = lower_subgraph(call, graph_attribute(call, "body"), arguments,
                                      call->input_count, call->output_count);
    for (int i = 0; i < call->output_count; i++) {
        results[i] = with_item_added(mapped[i], results[i]);
    }
    return (RoundResults){results};
}

static void lower_sequence_map(Call *call) {
    Graph *graph = call->graph;
    const Expr *length = sequence_length(graph, sequence_input(call));
    bool is_listed = false;
    for (int i = 0; i < call->input_count; i++) {
        if (value_is(call->inputs[i], COMPOUND_SEQUENCE)) {
            const Sequence *other = &call->inputs[i]->compound->sequence;
            length = graph_require_equal(graph, length, sequence_length(graph, other),
                                         "the lengths of the sequences");
            is_listed |= !other->rows;
        }
    }
    for (int i = 0; i < call->output_count; i++) {
        set_sequence(call, i, (Sequence){0});
    }
    if (!expr_is_constant(length) || !(is_listed || is_better_unrolled(length))) {
        call->outputs = lower_rounds(&(Rounds){call, length, .carried = call->output_count,
                                               call->outputs, .lower = map_items, call});
        return;
    }
    Meter meter = start_meter(graph);
    for (int64_t position = 0; position < length->max; position++) {
        pay_for_rounds(call, meter);
        call->outputs = map_items(call, expr_integer(graph, position), call->outputs).values;
    }
}

// ---- Optionals ----

static void lower_optional(Call *call) {
    set_output(call, 0, call_input(call, 0) ? call->inputs[0] : no_element(call->graph));
}

static void lower_optional_has_element(Call *call) {
    bool has_one = call_input(call, 0) && !value_is(call->inputs[0], COMPOUND_NONE);
    set_output(call, 0, map_filled(call->graph, THIMBLE_BOOL, &(Shape){0}, has_one));
}

static void lower_optional_get_element(Call *call) {
    if (value_is(call->inputs[0], COMPOUND_NONE)) {
        call_fail(call, "its input has no element");
    }
    set_output(call, 0, call->inputs[0]);
}

static const Operator ROWS[] = {
    {"ConcatFromSequence", 11, lower_concat_from_sequence, "sequence", "axis new_axis"},
    {"Optional", 15, lower_optional, "value?", "type"},
    {"OptionalGetElement", 15, lower_optional_get_element, "value"},
    {"OptionalHasElement", 15, lower_optional_has_element, "value?"},
    {"SequenceAt", 11, lower_sequence_at, "sequence integer"},
    {"SequenceConstruct", 11, lower_sequence_construct, "Any Any*"},
    {"SequenceEmpty", 11, lower_sequence_empty, "", "dtype"},
    {"SequenceErase", 11, lower_sequence_erase, "sequence integer?"},
    {"SequenceInsert", 11, lower_sequence_insert, "sequence any integer?"},
    {"SequenceLength", 11, lower_sequence_length, "sequence"},
    {"SequenceMap", 17, lower_sequence_map, "sequence value*", "body"},
    {"SplitToSequence", 11, lower_split_to_sequence, "any integer?", "axis keepdims"},
};

const OperatorFamily SEQUENCE_OPERATORS = {"Sequences and optionals", ROWS, COUNT_OF(ROWS)};
