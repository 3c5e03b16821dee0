// NonMaxSuppression.
#include "builder/ir/algorithms/nms.h"
#include "builder/onnx/ops/shared.h"

static Tensor *input_as(const Call *call, int index, thimble_type type) {
    Tensor *x = call_input(call, index);
    return x ? map_cast(x, type) : NULL;
}

// The algorithm takes its inputs in the operator's order.
void lower_non_max_suppression(Call *call) {
    Graph *graph = call->graph;
    const Expr *zero = expr_integer(graph, 0);
    const Shape *scores = &ranked_input(call, NMS_SCORES, 3, 3)->shape;
    const Expr *length = scores->dims[2];
    shaped_input(call, NMS_BOXES, &SHAPE(scores->dims[0], length, expr_integer(graph, 4)));
    Tensor *inputs[NMS_INPUTS];
    for (int i = 0; i < NMS_INPUTS; i++) {
        if (i > NMS_SCORES) {
            scalar_input(call, i); // refuses any other shape
        }
        inputs[i] = input_as(call, i, i == NMS_LIMIT ? THIMBLE_INT64 : THIMBLE_FLOAT32);
    }
    if (!inputs[NMS_IOU_THRESHOLD]) {
        inputs[NMS_IOU_THRESHOLD] = map_filled(graph, THIMBLE_FLOAT32, &(Shape){0}, 0);
    }
    const Expr *limit = inputs[NMS_LIMIT] ? scalar_input(call, NMS_LIMIT) : zero;
    const Expr *most = length;
    if (expr_is_size(limit)) {
        most = clamped(limit, zero, length);
        inputs[NMS_LIMIT] = NULL;
    }
    if (shape_element_count(graph, scores)->max == 0 || most->max == 0) {
        Shape none = SHAPE(zero, expr_integer(graph, 3));
        set_output(call, 0, map_filled(graph, THIMBLE_INT64, &none, 0));
        return;
    }
    set_output(call, 0, graph_nms(inputs, most, flag_attribute(call, "center_point_box", false)));
}
