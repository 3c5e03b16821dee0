#include "builder/ir/algorithms/nms.h"

#include "builder/ir/control.h"

#include <math.h>

static float float_in(const HostElements *x, int64_t at) {
    return (float)value_load(x->type, x->data, at).real;
}

typedef struct Interval {
    float low;
    float high;
} Interval;

static Interval side_of_box(const HostElements *boxes, int64_t at, bool is_centered) {
    float a = float_in(boxes, at);
    float b = float_in(boxes, at + 2);
    if (is_centered) {
        return (Interval){a - b / 2, a + b / 2};
    }
    return a >= b ? (Interval){b, a} : (Interval){a, b};
}

static bool overlap_too_much(const HostElements *inputs, int64_t a, int64_t b, bool is_centered) {
    // Volatile, so that no compiler fuses a product into the sum.
    volatile float areas[] = {1, 1, 1};
    for (int side = 0; side < 2; side++) {
        Interval ours = side_of_box(&inputs[NMS_BOXES], 4 * a + side, is_centered);
        Interval theirs = side_of_box(&inputs[NMS_BOXES], 4 * b + side, is_centered);
        float common = fminf(ours.high, theirs.high) - fmaxf(ours.low, theirs.low);
        if (!(common > 0)) {
            return false;
        }
        areas[0] *= ours.high - ours.low;
        areas[1] *= theirs.high - theirs.low;
        areas[2] *= common;
    }
    return areas[2] / (areas[0] + areas[1] - areas[2]) > float_in(&inputs[NMS_IOU_THRESHOLD], 0);
}

// Returns -1 if all are NaN.
static int64_t best_of(const float *scores, int64_t length) {
    int64_t best = -1;
    for (int64_t box = 0; box < length; box++) {
        best = !isnan(scores[box]) && (best < 0 || scores[box] > scores[best]) ? box : best;
    }
    return best;
}

static void keep_best(float *scores, int64_t length, int64_t count, float *spare) {
    for (int64_t box = 0; box < length; box++) {
        spare[box] = scores[box];
        scores[box] = NAN;
    }
    int64_t best = 0;
    for (int64_t i = 0; i < count && (best = best_of(spare, length)) >= 0; i++) {
        scores[best] = spare[best];
        spare[best] = NAN;
    }
}

static void store_pick(const HostElements *picks, int64_t row, const Value *pick) {
    for (int column = 0; column < 3; column++) {
        value_store(picks->type, picks->data, 3 * row + column, pick[column]);
    }
}

static void interpret_nms(Work *work, const HostElements *inputs, const HostElements *outputs,
                          const Value *arguments) {
    int64_t classes = arguments[NMS_CLASSES].integer;
    int64_t length = arguments[NMS_LENGTH].integer;
    const HostElements *least = &inputs[NMS_SCORE_THRESHOLD];
    const HostElements *limit = &inputs[NMS_LIMIT];
    Value most = limit->data ? value_load(limit->type, limit->data, 0) : arguments[NMS_MOST];
    float *scores = WORK_NEW(work, float, 2 * (size_t)length + 1); // NaN for a box that is out
    int64_t count = 0;
    for (int64_t list = 0; list < arguments[NMS_BATCHES].integer * classes; list++) {
        for (int64_t box = 0; box < length; box++) {
            float score = float_in(&inputs[NMS_SCORES], list * length + box);
            scores[box] = !least->data || score > float_in(least, 0) ? score : NAN;
        }
        if (arguments[NMS_CANDIDATES].integer < length) {
            keep_best(scores, length, arguments[NMS_CANDIDATES].integer, scores + length);
        }
        int64_t first = list / classes * length;
        int64_t best = 0;
        for (int64_t i = 0; i < most.integer && (best = best_of(scores, length)) >= 0; i++) {
            store_pick(outputs, count++, (Value[]){{list / classes}, {list % classes}, {best}});
            scores[best] = NAN;
            for (int64_t box = 0; box < length; box++) {
                if (!isnan(scores[box]) && overlap_too_much(inputs, first + best, first + box,
                                                            arguments[NMS_IS_CENTERED].integer)) {
                    scores[box] = NAN;
                }
            }
        }
        while (arguments[NMS_IS_PADDED].integer &&
               count < (list + 1) * arguments[NMS_MOST].integer) {
            store_pick(outputs, count++, (Value[]){{-1}, {-1}, {-1}});
        }
    }
    value_store(outputs[1].type, outputs[1].data, 0, (Value){count});
}

static double nms_steps(const Value *arguments) {
    return (double)arguments[NMS_BATCHES].integer * (double)arguments[NMS_CLASSES].integer *
           (double)arguments[NMS_LENGTH].integer * (double)(arguments[NMS_MOST].integer + 1);
}

static const Expr *nms_index_end(const Expr *const *arguments, int output) {
    const Expr *lists = expr_max(arguments[NMS_BATCHES], arguments[NMS_CLASSES]);
    const Expr *length = arguments[NMS_LENGTH];
    bool has_indices = output == 0 && expr_is(arguments[NMS_IS_PADDED], 0);
    return !has_indices ? NULL : lists->max <= 1 ? length : expr_max(lists, length);
}

static const Algorithm NMS = {ALGORITHM_NMS, "nms", interpret_nms, nms_steps,
                              .index_end = nms_index_end};

static AlgorithmCall nms_call(Tensor *const inputs[NMS_INPUTS], const Expr *most,
                              bool is_centered) {
    Graph *graph = most->graph;
    const Expr *const *dims = inputs[NMS_SCORES]->shape.dims;
    Shape picks = {2, {expr_multiply(expr_product(graph, dims, 2), most), expr_integer(graph, 3)}};
    AlgorithmCall call = {&NMS,
                          NMS_INPUTS,
                          {0},
                          2,
                          {graph_tensor(graph, THIMBLE_INT64, &picks),
                           graph_tensor(graph, THIMBLE_INT64, &(Shape){0})},
                          NMS_ARGUMENTS,
                          {[NMS_BATCHES] = dims[0],
                           [NMS_CLASSES] = dims[1],
                           [NMS_LENGTH] = dims[2],
                           [NMS_MOST] = most,
                           [NMS_IS_CENTERED] = expr_integer(graph, is_centered),
                           [NMS_CANDIDATES] = dims[2],
                           [NMS_IS_PADDED] = expr_integer(graph, 0)}};
    for (int i = 0; i < NMS_INPUTS; i++) {
        call.inputs[i] = inputs[i];
    }
    return call;
}

Tensor *graph_padded_nms(Tensor *const inputs[NMS_INPUTS], const Expr *candidates,
                         const Expr *most) {
    AlgorithmCall call = nms_call(inputs, most, false);
    call.arguments[NMS_CANDIDATES] = candidates;
    call.arguments[NMS_IS_PADDED] = expr_integer(most->graph, 1);
    graph_algorithm(&call);
    return call.outputs[0];
}

Tensor *graph_nms(Tensor *const inputs[NMS_INPUTS], const Expr *most, bool is_centered) {
    AlgorithmCall call = nms_call(inputs, most, is_centered);
    graph_algorithm(&call);
    return graph_leading_rows(call.outputs[0], call.outputs[1]);
}
