// NonMaxSuppression, as a repeat that picks a box from every list in each round.
#include "builder/ir/algorithms/scan.h"
#include "builder/ir/control.h"
#include "builder/onnx/ops/shared.h"
#include "builder/onnx/ordering.h"

#include <float.h>
#include <math.h>

enum {
    INPUT_BOXES,
    INPUT_SCORES,
    INPUT_LIMIT,
    INPUT_OVERLAP,
    INPUT_THRESHOLD
};

typedef struct Interval {
    const Expr *low;
    const Expr *high;
} Interval;

static Interval side_of_box(const Call *call, const Expr *batch, const Expr *box, int side) {
    Tensor *boxes = call->inputs[INPUT_BOXES];
    const Expr *a = LOAD(boxes, batch, box, expr_integer(call->graph, side));
    const Expr *b = LOAD(boxes, batch, box, expr_integer(call->graph, side + 2));
    if (flag_attribute(call, "center_point_box", false)) {
        return (Interval){expr_subtract(a, scaled(b, 0.5)), expr_add(a, scaled(b, 0.5))};
    }
    return (Interval){expr_min(a, b), expr_max(a, b)};
}

static const Expr *overlap_too_much(const Call *call, const Expr *batch, const Expr *a,
                                    const Expr *b) {
    const Expr *one = expr_number(call->graph, value_type_of(call->inputs[INPUT_BOXES]->type), 1);
    const Expr *zero = number_like(one, 0);
    const Expr *shared = one;
    const Expr *areas[] = {one, one};
    for (int side = 0; side < 2; side++) {
        Interval ours = side_of_box(call, batch, a, side);
        Interval theirs = side_of_box(call, batch, b, side);
        const Expr *common =
            expr_subtract(expr_min(ours.high, theirs.high), expr_max(ours.low, theirs.low));
        shared = expr_multiply(shared, expr_max(common, zero));
        areas[0] = expr_multiply(areas[0], expr_subtract(ours.high, ours.low));
        areas[1] = expr_multiply(areas[1], expr_subtract(theirs.high, theirs.low));
    }
    const Expr *ratio = expr_divide(shared, expr_subtract(expr_add(areas[0], areas[1]), shared));
    const Expr *most = scalar_input(call, INPUT_OVERLAP);
    return expr_less(most ? most : zero, ratio);
}

// The boxes that pass the threshold, for each picture and class, padded to the longest list.
typedef struct Candidates {
    Tensor *boxes;
    Tensor *scores; // minus infinity where there is none
} Candidates;

static Candidates find_candidates(const Call *call) {
    Graph *graph = call->graph;
    Tensor *scores = call->inputs[INPUT_SCORES];
    const Expr *threshold = scalar_input(call, INPUT_THRESHOLD);
    const Expr *score = load_in_place(scores);
    const Expr *passes = threshold ? expr_less(threshold, score) : expr_not(is_nan(score));
    Tensor *totals = graph_scan(graph_map(graph, THIMBLE_INT64, &scores->shape, passes), 2, OP_ADD);

    Shape shape = scores->shape;
    Point row = point_in(&shape);
    const Expr *last = expr_plus(shape.dims[2], -1);
    const Expr *count =
        expr_load_if(totals, EXPRS(row.at[0], row.at[1], last), expr_not(is_negative(last)));
    Domain rows = domain_over(graph, &SHAPE(shape.dims[0], shape.dims[1]), axis_range(0, 2));
    const Expr *most = expr_max(domain_reduce(&rows, OP_REDUCE_MAX, count), number_like(count, 0));
    shape.dims[2] =
        graph_read_size(load_in_place(domain_compute(&rows, THIMBLE_INT64, most)), shape.dims[2]);

    Point own = point_in(&shape);
    Tensor *boxes =
        graph_map(graph, THIMBLE_INT64, &shape, position_of_flag(totals, own, 2, own.at[2]));
    score = LOAD(scores, own.at[0], own.at[1], load_in_place(boxes));
    score = expr_select(expr_less(own.at[2], count), expr_max(score, number_like(score, -FLT_MAX)),
                        number_like(score, -INFINITY));
    return (Candidates){boxes, graph_map(graph, THIMBLE_FLOAT64, &shape, score)};
}

static const Expr *is_candidate(const Expr *score) {
    return expr_less(number_like(score, -INFINITY), score);
}

// Picks each list's best box, or -1, and takes it and what it suppresses out of the scores.
static Tensor *pick_best(const Call *call, Candidates *candidates) {
    const Shape *shape = &candidates->boxes->shape;
    Point own = point_in(shape);
    const Expr *zero = expr_integer(call->graph, 0);
    const Expr *score = load_in_place(candidates->scores);
    Domain lists = domain_over(call->graph, shape, 1U << 2);
    const Expr *best =
        LOAD(domain_compute(&lists, THIMBLE_FLOAT64, domain_reduce(&lists, OP_REDUCE_MAX, score)),
             own.at[0], own.at[1], zero);
    const Expr *box = load_in_place(candidates->boxes);
    const Expr *tied =
        expr_select(expr_equal(score, best), box, expr_integer(call->graph, MAX_DIMENSION));
    const Expr *winner =
        LOAD(domain_compute(&lists, THIMBLE_INT64, domain_reduce(&lists, OP_REDUCE_MIN, tied)),
             own.at[0], own.at[1], zero);

    const Expr *leaves =
        expr_or(expr_equal(box, winner), overlap_too_much(call, own.at[0], box, winner));
    candidates->scores =
        map_like(candidates->scores, expr_select(leaves, number_like(score, -INFINITY), score));
    return graph_map(call->graph, THIMBLE_INT64, &SHAPE(shape->dims[0], shape->dims[1]),
                     expr_select(is_candidate(best), winner, number_like(winner, -1)));
}

static const Expr *any_candidate(Tensor *scores) {
    Domain all = domain_over(scores->graph, &scores->shape, axis_range(0, 3));
    const Expr *best = domain_reduce(&all, OP_REDUCE_MAX, load_in_place(scores));
    return load_in_place(domain_compute(&all, THIMBLE_BOOL, is_candidate(best)));
}

// Returns the picks as [round, picture, class]. All lists advance together, a box in each round.
static Tensor *pick_all(const Call *call, Candidates candidates) {
    Graph *graph = call->graph;
    const Shape *shape = &call->inputs[INPUT_SCORES]->shape;
    const Expr *zero = expr_integer(graph, 0);
    const Expr *limit = call_input(call, INPUT_LIMIT) ? scalar_input(call, INPUT_LIMIT) : zero;
    const Expr *most = expr_is_size(limit) ? clamped(limit, zero, shape->dims[2]) : shape->dims[2];

    Tensor *picks =
        state_create(graph, THIMBLE_INT64, &SHAPE(most, shape->dims[0], shape->dims[1]));
    Tensor *done = state_from(map_filled(graph, THIMBLE_INT64, &(Shape){0}, 0));
    Tensor *scores = state_from(candidates.scores);
    const Expr *goes_on =
        graph_read_flag(expr_and(any_candidate(candidates.scores), expr_less(zero, limit)));
    const Expr *round = graph_open_repeat(graph, expr_multiply(goes_on, most))->index;
    candidates.scores = state_read(scores);
    state_write_row(picks, round, pick_best(call, &candidates));
    state_write(scores, candidates.scores);
    state_write(done, map_like(done, expr_plus(round, 1)));
    graph_read_again(
        goes_on, expr_and(any_candidate(candidates.scores), expr_less(expr_plus(round, 1), limit)));
    graph_close_repeat(graph);
    return state_read_rows(picks, graph_read_size(load_in_place(state_read(done)), most));
}

void lower_non_max_suppression(Call *call) {
    Graph *graph = call->graph;
    const Shape *scores = &ranked_input(call, INPUT_SCORES, 3, 3)->shape;
    shaped_input(call, INPUT_BOXES,
                 &SHAPE(scores->dims[0], scores->dims[2], expr_integer(graph, 4)));
    Shape shape = SHAPE(expr_integer(graph, 0), expr_integer(graph, 3));
    if (shape_element_count(graph, scores)->max == 0 || !call_input(call, INPUT_LIMIT)) {
        set_output(call, 0, map_filled(graph, THIMBLE_INT64, &shape, 0));
        return;
    }
    Tensor *picks = view_transpose(pick_all(call, find_candidates(call)), (int[]){1, 2, 0});
    Tensor *flat = view_flat(picks);
    Tensor *positions = graph_compact(
        graph_map(graph, THIMBLE_BOOL, &flat->shape, expr_not(is_negative(load_in_place(flat)))));

    shape.dims[0] = positions->shape.dims[0];
    Point own = point_in(&shape);
    Point pick;
    unflatten_index(LOAD(positions, own.at[0]), picks->shape.dims, 3, pick.at);
    const Expr *value =
        expr_select(expr_less(own.at[1], expr_integer(graph, 1)), pick.at[0], pick.at[1]);
    value =
        expr_select(expr_less(own.at[1], expr_integer(graph, 2)), value, expr_load(picks, pick.at));
    set_output(call, 0, graph_map(graph, THIMBLE_INT64, &shape, value));
}
