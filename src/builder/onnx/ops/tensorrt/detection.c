// The plugins that end a detector. Each class's boxes are suppressed apart, and the best of those
// that are left fill outputs of a fixed size, so no size depends on the data.
#include "builder/ir/algorithms/nms.h"
#include "builder/ir/algorithms/sort.h"
#include "builder/onnx/ops/tensorrt/fields.h"

#include <math.h>

typedef struct Detector {
    Tensor *boxes;  // (batch, boxes, classes or 1, 4)
    Tensor *scores; // (batch, boxes, classes)
    int64_t background;
    float least_score;  // a box must be above it
    float most_overlap; // and its IoU with a better one at most this
    int64_t candidates; // of each class; 0 or less for all
    int64_t kept;       // of all classes
    bool counts_pixels; // a box includes its far sides, so it is longer by 1
} Detector;

// Each is (batch, kept), best first.
typedef struct Detections {
    Tensor *boxes; // their numbers, or -1 where there are no more
    Tensor *classes;
    Tensor *scores;
} Detections;

static void read_inputs(const Call *call, Detector *detector) {
    Tensor *scores = ranked_input(call, 1, 3, 4);
    const Expr *const *dims = scores->shape.dims;
    const Expr *classes = expr_product(call->graph, dims + 2, scores->shape.rank - 2);
    detector->scores = view_reshape(scores, &SHAPE(dims[0], dims[1], classes));
    const Shape *given = &ranked_input(call, 0, 3, 4)->shape;
    const Expr *four = expr_integer(call->graph, 4);
    if (given->rank == 3) {
        detector->boxes =
            view_unsqueeze(shaped_input(call, 0, &SHAPE(dims[0], dims[1], four)), 1U << 2);
    } else {
        const Expr *sets = expr_is(given->dims[2], 1) ? given->dims[2] : classes;
        detector->boxes = shaped_input(call, 0, &SHAPE(dims[0], dims[1], sets, four));
    }
    if (detector->kept < 1 || detector->kept > MAX_DIMENSION) {
        call_fail(call, "it is to keep %" PRId64 " detections", detector->kept);
    }
}

static bool shares_boxes(const Detector *detector) {
    return expr_is(detector->boxes->shape.dims[2], 1);
}

// ---- Suppression ----

// No threshold lets the background through.
static Tensor *foreground_scores(const Detector *detector) {
    Tensor *scores = detector->scores;
    const Expr *score = load_in_place(scores);
    const Expr *label = expr_index(2, scores->shape.dims[2]);
    const Expr *is_background =
        expr_equal(label, expr_integer(scores->graph, detector->background));
    return map_like(scores, expr_select(is_background, number_like(score, -INFINITY), score));
}

static Tensor *compared_boxes(const Detector *detector) {
    Tensor *boxes = detector->boxes;
    if (!detector->counts_pixels) {
        return boxes;
    }
    Point opposite = point_in(&boxes->shape);
    const Expr *is_far = quotient_by(opposite.at[3], 2);
    opposite.at[3] = remainder_by(expr_plus(opposite.at[3], 2), 4);
    const Expr *own = load_in_place(boxes);
    const Expr *other = expr_load(boxes, opposite.at);
    return graph_map(boxes->graph, THIMBLE_FLOAT32, &boxes->shape,
                     expr_select(is_far, shifted(expr_max(own, other), 1), expr_min(own, other)));
}

// Returns (batch, classes * most): the numbers of each class's boxes, and then -1.
static Tensor *suppress(const Detector *detector, const Expr *most) {
    Graph *graph = most->graph;
    const Expr *const *dims = detector->scores->shape.dims;
    const Expr *length = dims[1];
    // A class that has boxes of its own is like a picture of its own.
    const Expr *pictures = shares_boxes(detector) ? dims[0] : expr_multiply(dims[0], dims[2]);
    const Expr *classes = shares_boxes(detector) ? dims[2] : number_like(length, 1);
    Tensor *boxes = view_transpose(compared_boxes(detector), (int[]){0, 2, 1, 3});
    Tensor *scores = view_transpose(foreground_scores(detector), (int[]){0, 2, 1});
    Tensor *inputs[NMS_INPUTS] = {
        [NMS_BOXES] = map_cast(
            view_reshape(boxes, &SHAPE(pictures, length, number_like(length, 4))), THIMBLE_FLOAT32),
        [NMS_SCORES] =
            map_cast(view_reshape(scores, &SHAPE(pictures, classes, length)), THIMBLE_FLOAT32),
        [NMS_IOU_THRESHOLD] =
            map_filled(graph, THIMBLE_FLOAT32, &(Shape){0}, detector->most_overlap),
        [NMS_SCORE_THRESHOLD] =
            map_filled(graph, THIMBLE_FLOAT32, &(Shape){0}, detector->least_score)};
    const Expr *candidates = detector->candidates > 0
                                 ? expr_min(expr_integer(graph, detector->candidates), length)
                                 : length;
    Tensor *picks = view_at(graph_padded_nms(inputs, candidates, most), 1, 2);
    return view_reshape(picks, &SHAPE(dims[0], expr_multiply(dims[2], most)));
}

static const Expr *score_of(const Detector *detector, const Expr *box, const Expr *label) {
    const Expr *picture = expr_index(0, detector->scores->shape.dims[0]);
    return expr_load_if(detector->scores, EXPRS(picture, box, label), expr_not(is_negative(box)));
}

static Detections detect(const Detector *detector) {
    Graph *graph = detector->scores->graph;
    const Expr *kept = expr_integer(graph, detector->kept);
    const Expr *most =
        expr_min(kept, expr_max(detector->scores->shape.dims[1], number_like(kept, 1)));
    Tensor *picks = suppress(detector, most);
    const Expr *pick = load_in_place(picks);
    const Expr *score =
        score_of(detector, pick, expr_floor_divide(expr_index(1, picks->shape.dims[1]), most));
    Tensor *merits =
        graph_map(graph, THIMBLE_FLOAT32, &picks->shape,
                  expr_select(is_negative(pick), number_like(score, -INFINITY), score));
    const Expr *ranked = expr_min(kept, picks->shape.dims[1]);
    Tensor *places = graph_top_k(merits, ranked, (SortOrder){.largest_first = true}).positions;

    Shape shape = SHAPE(detector->scores->shape.dims[0], kept);
    Point out = point_in(&shape);
    const Expr *exists = expr_less(out.at[1], ranked);
    const Expr *place = expr_load_if(places, out.at, exists);
    const Expr *box = expr_select(exists, expr_load_if(picks, EXPRS(out.at[0], place), exists),
                                  number_like(place, -1));
    const Expr *label = expr_floor_divide(place, most);
    return (Detections){
        graph_map(graph, THIMBLE_INT32, &shape, box),
        graph_map(graph, THIMBLE_INT32, &shape, label),
        graph_map(graph, detector->scores->type, &shape, score_of(detector, box, label))};
}

// A box that the classes share competes with its best score alone, since that suppresses the
// others.
static Detections detect_across_classes(const Call *call, const Detector *detector) {
    Graph *graph = call->graph;
    const Expr *const *dims = detector->scores->shape.dims;
    const Expr *one = expr_integer(graph, 1);
    Tensor *scores = foreground_scores(detector);
    Detector flat = *detector;
    flat.background = -1;
    if (!shares_boxes(detector)) {
        const Expr *length = expr_multiply(dims[1], dims[2]);
        flat.boxes = view_reshape(flat.boxes, &SHAPE(dims[0], length, one, number_like(one, 4)));
        flat.scores = view_reshape(scores, &SHAPE(dims[0], length, one));
        Detections found = detect(&flat);
        const Expr *pick = load_in_place(found.boxes);
        return (Detections){map_like(found.boxes, expr_floor_divide(pick, dims[2])),
                            map_like(found.boxes, expr_modulo(pick, dims[2])), found.scores};
    }
    Domain rows = domain_over(graph, &scores->shape, 1U << 2);
    flat.scores = domain_compute(&rows, scores->type,
                                 domain_reduce(&rows, OP_REDUCE_MAX, load_in_place(scores)));
    Detections found = detect(&flat);
    Shape shape = SHAPE(dims[0], found.boxes->shape.dims[1], dims[2]);
    Point at = point_in(&shape);
    flat.scores = graph_map(graph, scores->type, &shape,
                            score_of(detector, expr_load(found.boxes, at.at), at.at[2]));
    flat.background = detector->background;
    Tensor *best = position_of_extreme(foreground_scores(&flat), 2, OP_REDUCE_MAX, false);
    found.classes = map_cast(view_squeeze(best, 1U << 2), THIMBLE_INT32);
    return found;
}

// ---- Outputs ----

static const Expr *is_found(const Detections *found) {
    return expr_not(is_negative(load_in_place(found->boxes)));
}

static Tensor *count_of(const Detections *found) {
    Domain rows = domain_over(found->boxes->graph, &found->boxes->shape, 1U << 1);
    return domain_compute(&rows, THIMBLE_INT32,
                          domain_reduce(&rows, OP_REDUCE_SUM, is_found(found)));
}

static Tensor *padded(const Detections *found, const Expr *value, thimble_type type,
                      double filler) {
    return graph_map(value->graph, type, &found->boxes->shape,
                     expr_select(is_found(found), value, number_like(value, filler)));
}

static Tensor *corners_of(const Detector *detector, const Detections *found, bool clips) {
    const Expr *const *dims = found->boxes->shape.dims;
    Shape shape = SHAPE(dims[0], dims[1], number_like(dims[1], 4));
    Point out = point_in(&shape);
    const Expr *corner = expr_load_if(
        detector->boxes,
        EXPRS(out.at[0], load_in_place(found->boxes), load_in_place(found->classes), out.at[2]),
        is_found(found));
    corner = clips ? clamped(corner, number_like(corner, 0), number_like(corner, 1)) : corner;
    return graph_map(corner->graph, detector->boxes->type, &shape, corner);
}

// ---- EfficientNMS_TRT ----

// On the axis of the corner being computed: the first value of a box, or the second.
static const Expr *box_part(Tensor *boxes, const Shape *shape, int part) {
    Point source = point_in(shape);
    source.at[0] = broadcast_index(boxes->shape.dims[0], shape->dims[0], source.at[0]);
    source.at[3] = expr_plus(remainder_by(source.at[3], 2), 2LL * part);
    return expr_load(boxes, source.at);
}

static Tensor *decoded_corners(const Call *call, Tensor *boxes, bool is_centered) {
    const Shape *shape = &boxes->shape;
    const Expr *first = box_part(boxes, shape, 0);
    const Expr *second = box_part(boxes, shape, 1);
    Tensor *anchors = ranked_input(call, 2, 3, 3);
    if (anchors) {
        const Expr *batch = anchors->shape.dims[0];
        graph_require_equal(
            call->graph,
            expr_select(expr_equal(batch, number_like(batch, 1)), shape->dims[0], batch),
            shape->dims[0], "the batch sizes of the anchors and the boxes");
        anchors = view_unsqueeze(
            shaped_input(call, 2, &SHAPE(batch, shape->dims[1], shape->dims[3])), 1U << 2);
        const Expr *start = box_part(anchors, shape, 0);
        const Expr *end = box_part(anchors, shape, 1); // or its size
        const Expr *moved = is_centered ? expr_add(expr_multiply(first, end), start)
                                        : expr_add(expr_min(first, second), expr_min(start, end));
        second = is_centered ? expr_multiply(end, expr_unary(OP_EXP, second))
                             : expr_add(expr_max(first, second), expr_max(start, end));
        first = moved;
    } else if (!is_centered) {
        return boxes;
    }
    const Expr *half = scaled(second, 0.5);
    return map_like(boxes, expr_select(quotient_by(expr_index(3, shape->dims[3]), 2),
                                       is_centered ? expr_add(first, half) : second,
                                       is_centered ? expr_subtract(first, half) : first));
}

static bool has_logits(const Call *call) {
    return integer_field(call, "score_activation", 0) != 0;
}

// A score at its threshold passes, and an overlap at its threshold suppresses.
static Detector read_efficient(const Call *call, const char *kept_field, const char *coding_field) {
    enum {
        USUALLY_KEPT = 100
    };
    double least = real_field(call, "score_threshold", 0.5);
    if (has_logits(call)) {
        least = least <= 0 ? -INFINITY : least >= 1 ? INFINITY : log(least / (1 - least));
    }
    Detector detector = {.background = integer_field(call, "background_class", -1),
                         .least_score = nextafterf((float)least, -INFINITY),
                         .most_overlap =
                             nextafterf((float)real_field(call, "iou_threshold", 0.5), -INFINITY),
                         .kept = integer_field(call, kept_field, USUALLY_KEPT)};
    read_inputs(call, &detector);
    detector.boxes = decoded_corners(call, detector.boxes, integer_field(call, coding_field, 0));
    return detector;
}

static void lower_efficient_nms(Call *call) {
    Detector detector = read_efficient(call, "max_output_boxes", "box_coding");
    Detections found = integer_field(call, "class_agnostic", 0)
                           ? detect_across_classes(call, &detector)
                           : detect(&detector);
    const Expr *score = load_in_place(found.scores);
    score = has_logits(call) ? expr_unary(OP_SIGMOID, score) : score;
    set_output(call, 0, count_of(&found));
    set_output(call, 1, corners_of(&detector, &found, false));
    set_output(call, 2, padded(&found, score, found.scores->type, 0));
    set_output(call, 3, padded(&found, load_in_place(found.classes), THIMBLE_INT32, 0));
}

// Rows of picture, class and box, of which the last is repeated to fill the output. Whatever its
// name says, the limit is for all of a picture's classes together.
static void lower_efficient_onnx_nms(Call *call) {
    Graph *graph = call->graph;
    Detector detector = read_efficient(call, "max_output_boxes_per_class", "center_point_box");
    Detections found = detect(&detector);
    const Expr *kept = found.boxes->shape.dims[1];
    const Expr *rows = expr_multiply(found.boxes->shape.dims[0], kept);
    Shape one_row = SHAPE(number_like(rows, 1), rows);
    Detections all = {view_reshape(found.boxes, &one_row), view_reshape(found.classes, &one_row)};
    Tensor *flags = graph_map(graph, THIMBLE_FLOAT32, &one_row, is_found(&all));
    Tensor *order = graph_top_k(flags, rows, (SortOrder){.largest_first = true}).positions;

    Shape shape = SHAPE(rows, number_like(rows, 3));
    Point out = point_in(&shape);
    const Expr *zero = number_like(rows, 0);
    const Expr *last = expr_plus(expr_load(count_of(&all), EXPRS(zero, zero)), -1);
    const Expr *place = expr_load(order, EXPRS(zero, expr_max(expr_min(out.at[0], last), zero)));
    const Expr *label_or_box =
        expr_select(quotient_by(out.at[1], 2), expr_load(all.boxes, EXPRS(zero, place)),
                    expr_load(all.classes, EXPRS(zero, place)));
    const Expr *value =
        expr_select(expr_equal(out.at[1], zero), expr_floor_divide(place, kept), label_or_box);
    set_output(
        call, 0,
        graph_map(graph, THIMBLE_INT32, &shape, expr_select(is_negative(last), last, value)));
}

// ---- BatchedNMS_TRT and its kin ----

// The boxes' shape says what shareLocation and numClasses do.
static void lower_batched_nms(Call *call) {
    bool is_normalized = integer_field(call, "isNormalized", 1) != 0;
    Detector detector = {.background = integer_field(call, "backgroundLabelId", -1),
                         .least_score = (float)real_field(call, "scoreThreshold", 0),
                         .most_overlap = (float)real_field(call, "iouThreshold", 0),
                         .candidates = integer_field(call, "topK", 0),
                         .kept = integer_field(call, "keepTopK", 0),
                         .counts_pixels =
                             !is_normalized && integer_field(call, "caffeSemantics", 1)};
    read_inputs(call, &detector);
    Detections found = detect(&detector);
    bool is_dynamic = call->op->variant;
    set_output(call, 0, view_squeeze(count_of(&found), is_dynamic ? 0 : 1U << 1));
    set_output(call, 1,
               corners_of(&detector, &found, is_normalized && integer_field(call, "clipBoxes", 1)));
    set_output(call, 2, found.scores);
    set_output(call, 3, padded(&found, load_in_place(found.classes), found.scores->type, -1));
}

static void lower_mmdeploy_nms(Call *call) {
    Detector detector = {.background = integer_field(call, "background_label_id", -1),
                         .least_score = (float)real_field(call, "score_threshold", 0),
                         .most_overlap = (float)real_field(call, "iou_threshold", 0),
                         .candidates = integer_field(call, "topk", 0),
                         .kept = integer_field(call, "keep_topk", 0)};
    read_inputs(call, &detector);
    Detections found = detect(&detector);
    bool clips = integer_field(call, "is_normalized", 1) && integer_field(call, "clip_boxes", 1);
    Tensor *parts[] = {corners_of(&detector, &found, clips), view_unsqueeze(found.scores, 1U << 2)};
    set_output(call, 0, view_concat(parts, 2, 2));
    const Expr *label = load_in_place(found.classes);
    set_output(call, 1, padded(&found, label, THIMBLE_INT32, -1));
    const Expr *index = load_in_place(found.boxes);
    if (!shares_boxes(&detector)) {
        index = expr_add(index, expr_multiply(label, detector.scores->shape.dims[1]));
    }
    set_output(call, 2, padded(&found, index, THIMBLE_INT32, -1));
}

#define BATCHED_ATTRIBUTES                                                                         \
    PLUGIN_ATTRIBUTES "backgroundLabelId caffeSemantics clipBoxes iouThreshold isNormalized "      \
                      "keepTopK numClasses scoreBits scoreThreshold shareLocation topK"

static const Operator ROWS[] = {
    {"BatchedNMSDynamic_TRT", 1, lower_batched_nms, "Float Float", BATCHED_ATTRIBUTES, true},
    {"BatchedNMS_TRT", 1, lower_batched_nms, "Float Float", BATCHED_ATTRIBUTES},
    {"EfficientNMS_ONNX_TRT", 1, lower_efficient_onnx_nms, "Float Float",
     PLUGIN_ATTRIBUTES "center_point_box iou_threshold max_output_boxes_per_class score_threshold",
     .limits = "If nothing is found, every row is -1."},
    {"EfficientNMS_TRT", 1, lower_efficient_nms, "Float Float Float?",
     PLUGIN_ATTRIBUTES "background_class box_coding class_agnostic iou_threshold max_output_boxes "
                       "score_activation score_threshold",
     .limits = "It looks at all boxes that pass the threshold, and not only the best 4,096."},
    {"TRTBatchedNMS", 1, lower_mmdeploy_nms, "Float Float",
     PLUGIN_ATTRIBUTES "background_label_id clip_boxes iou_threshold is_normalized keep_topk "
                       "num_classes return_index score_threshold topk"},
};

const OperatorFamily PLUGIN_DETECTION_OPERATORS = {"TensorRT's and MMDeploy's plugins for NMS",
                                                   ROWS, COUNT_OF(ROWS), .ignores_domain = true};
