// Operators that read an image between its pixels, at places that their data gives.
#include "builder/onnx/ops/sampling.h"

#include "builder/onnx/ops/sliding.h"

// A whole coordinate as an index. Anything far outside stays outside, and cannot overflow.
static const Expr *to_index(const Expr *whole) {
    const Expr *index = expr_convert(whole, VALUE_INTEGER);
    return clamped(index, number_like(index, -MAX_DIMENSION), number_like(index, MAX_DIMENSION));
}

Taps weighted_taps(const Expr *coordinate, bool is_cubic) {
    const Expr *whole = expr_unary(OP_FLOOR, coordinate);
    return interpolation_taps(to_index(whole), expr_subtract(coordinate, whole), is_cubic, -0.75);
}

Taps taps_around(const Expr *coordinate, bool is_cubic) {
    const Expr *whole = expr_unary(OP_FLOOR, coordinate);
    // A coordinate that is NaN keeps its weights, and so gives NaN.
    const Expr *is_between = expr_not(expr_equal(whole, coordinate));
    return without_zero_weights(weighted_taps(coordinate, is_cubic), to_index(whole), is_between);
}

const Expr *combine_taps(Tensor *image, Point source, int axis, const Taps *taps, Operation op,
                         const Expr *is_inside) {
    if (axis == image->shape.rank) {
        return expr_load_if(image, source.at, is_inside);
    }
    const Expr *result = NULL;
    for (int i = 0; i < taps->count; i++) {
        source.at[axis] = taps->indices[i];
        const Expr *exists =
            expr_and(is_inside, expr_in_range(source.at[axis], image->shape.dims[axis]));
        const Expr *pixel = combine_taps(image, source, axis + 1, taps + 1, op, exists);
        const Expr *term = expr_multiply(pixel, expr_convert(taps->weights[i], pixel->type));
        result = result ? expr_binary(op, result, term) : term;
    }
    return result;
}

// ---- GridSample and AffineGrid ----

typedef enum GridMode {
    GRID_LINEAR,
    GRID_NEAREST,
    GRID_CUBIC
} GridMode;

typedef enum Border {
    BORDER_ZEROS,
    BORDER_EDGE,
    BORDER_REFLECT
} Border;

// Mirrors at the centres of the outer pixels, or else at their outer edges.
static const Expr *reflect_index(const Expr *index, const Expr *size, bool aligns_corners) {
    const Expr *period = expr_times(aligns_corners ? expr_plus(size, -1) : size, 2);
    const Expr *phase = expr_modulo(index, expr_max(period, number_like(size, 1)));
    return expr_min(phase, expr_subtract(aligns_corners ? period : expr_plus(period, -1), phase));
}

// A nearest pixel is chosen after mirroring, because a tie goes to the even side.
static const Expr *reflect_coordinate(const Expr *coordinate, const Expr *length, double start) {
    const Expr *period = scaled(length, 2);
    const Expr *distance = expr_unary(OP_ABS, shifted(coordinate, -start));
    const Expr *phase =
        expr_binary(OP_REMAINDER, distance, expr_max(period, number_like(period, 1)));
    return shifted(expr_min(phase, expr_subtract(period, phase)), start);
}

static Taps grid_taps(const Call *call, GridMode mode, const Expr *normalized, const Expr *size) {
    static const char *const BORDERS[] = {"zeros", "border", "reflection", NULL};
    Border border = (Border)choice_attribute(call, "padding_mode", BORDERS);
    bool aligns_corners = flag_attribute(call, "align_corners", false);
    const Expr *length =
        expr_convert(aligns_corners ? expr_plus(size, -1) : size, normalized->type);
    const Expr *doubled = expr_multiply(shifted(normalized, 1), length);
    const Expr *coordinate = scaled(aligns_corners ? doubled : shifted(doubled, -1), 0.5);

    Taps taps = taps_around(coordinate, mode == GRID_CUBIC);
    if (mode == GRID_NEAREST) {
        if (border == BORDER_REFLECT) {
            coordinate = reflect_coordinate(coordinate, length, aligns_corners ? 0 : -0.5);
        }
        taps =
            (Taps){1, {to_index(expr_unary(OP_ROUND, coordinate))}, {number_like(coordinate, 1)}};
    }
    for (int i = 0; i < taps.count; i++) {
        if (border == BORDER_EDGE) {
            taps.indices[i] = clamped(taps.indices[i], number_like(size, 0), expr_plus(size, -1));
        } else if (border == BORDER_REFLECT) {
            taps.indices[i] = reflect_index(taps.indices[i], size, aligns_corners);
        }
    }
    return taps;
}

static void lower_grid_sample(Call *call) {
    static const char *const MODES[] = {"linear", "nearest", "cubic", NULL};
    static const char *const EARLY_MODES[] = {"bilinear", "nearest", "bicubic", NULL};
    GridMode mode =
        (GridMode)choice_attribute(call, "mode", call->opset >= 20 ? MODES : EARLY_MODES);
    Tensor *image = ranked_input(call, 0, 3, MAX_RANK);
    int rank = image->shape.rank;
    int spatial_rank = rank - 2;
    Shape expected = ranked_input(call, 1, rank, rank)->shape;
    expected.dims[0] = image->shape.dims[0];
    expected.dims[rank - 1] = expr_integer(call->graph, spatial_rank);
    Tensor *grid = shaped_input(call, 1, &expected);
    if (mode == GRID_CUBIC && spatial_rank > MAX_SPATIAL_RANK) {
        call_refuse(call, "cubic sampling takes up to three spatial axes");
    }
    if (mode != GRID_NEAREST && !type_is_float(image->type)) {
        image = map_cast(image, THIMBLE_FLOAT64);
    }

    Shape shape = image->shape;
    for (int k = 0; k < spatial_rank; k++) {
        shape.dims[2 + k] = grid->shape.dims[1 + k];
    }
    Point out = point_in(&shape);
    Point lookup = {{out.at[0]}};
    for (int k = 0; k < spatial_rank; k++) {
        lookup.at[1 + k] = out.at[2 + k];
    }
    Taps taps[MAX_RANK] = {0};
    for (int k = 0; k < spatial_rank; k++) {
        // A grid lists x first, which is the last axis.
        lookup.at[rank - 1] = expr_integer(call->graph, spatial_rank - 1 - k);
        taps[k] = grid_taps(call, mode, expr_load(grid, lookup.at), image->shape.dims[2 + k]);
    }
    const Expr *value = combine_taps(image, out, 2, taps, OP_ADD, expr_integer(call->graph, 1));
    Tensor *y = graph_map(call->graph, image->type, &shape, value);
    set_output(call, 0, map_cast(y, call->inputs[0]->type));
}

static void lower_affine_grid(Call *call) {
    Graph *graph = call->graph;
    Shape image = known_shape(call, 1);
    int spatial_rank = image.rank - 2;
    if (spatial_rank != 2 && spatial_rank != 3) {
        call_fail(call, "size has %d values, but must have 4 or 5", image.rank);
    }
    const Expr *coordinates = expr_integer(graph, spatial_rank);
    Tensor *theta =
        shaped_input(call, 0, &SHAPE(image.dims[0], coordinates, expr_plus(coordinates, 1)));
    Shape shape = SHAPE(image.dims[0]);
    for (int k = 0; k < spatial_rank; k++) {
        shape.dims[shape.rank++] = image.dims[2 + k];
    }
    shape.dims[shape.rank++] = coordinates;

    bool aligns_corners = flag_attribute(call, "align_corners", false);
    Point out = point_in(&shape);
    const Expr *row = out.at[shape.rank - 1];
    const Expr *sum = LOAD(theta, out.at[0], row, coordinates);
    for (int k = 0; k < spatial_rank; k++) {
        const Expr *size = shape.dims[1 + k];
        // Counted from the centre, so that a single position lies there, as in PyTorch.
        const Expr *doubled = expr_subtract(expr_plus(expr_times(out.at[1 + k], 2), 1), size);
        const Expr *length =
            aligns_corners ? expr_max(expr_plus(size, -1), number_like(size, 1)) : size;
        const Expr *normalized =
            expr_divide(expr_convert(doubled, sum->type), expr_convert(length, sum->type));
        const Expr *factor = LOAD(theta, out.at[0], row, expr_integer(graph, spatial_rank - 1 - k));
        sum = expr_add(sum, expr_multiply(factor, normalized));
    }
    set_output(call, 0, graph_map(graph, theta->type, &shape, sum));
}

// ---- DeformConv ----

// What each tap of each window sees: batch, offset group, channel, tap, position.
static Tensor *deformed_windows(const Call *call, const Sliding *sliding, const Shape *output) {
    Graph *graph = call->graph;
    Tensor *image = call->inputs[0];
    const Expr *const *kernel = call->inputs[1]->shape.dims + 2;
    const Expr *tap_count = expr_product(graph, kernel, sliding->rank);
    int64_t groups = count_attribute(call, "offset_group", 1);
    const Expr *group_size = exact_quotient(call, image->shape.dims[1], groups, "the channels");
    Shape shape = *output;
    shape.dims[1] = expr_times(tap_count, groups);
    Tensor *mask = shaped_input(call, 4, &shape);
    shape.dims[1] = expr_times(shape.dims[1], sliding->rank);
    Tensor *offsets = shaped_input(call, 2, &shape);

    // Channels have an axis of their own, along which the samples' places stay the same.
    const Expr *positions = expr_product(graph, output->dims + 2, sliding->rank);
    Shape windows =
        SHAPE(shape.dims[0], expr_integer(graph, groups), group_size, tap_count, positions);
    Point at = point_in(&windows);
    Point out = {{at.at[0]}};
    unflatten_index(at.at[4], output->dims + 2, sliding->rank, out.at + 2);
    Point source = {{at.at[0], expr_add(expr_multiply(at.at[1], group_size), at.at[2])}};
    const Expr *flat_tap = at.at[3];
    const Expr *entry = expr_add(expr_multiply(at.at[1], tap_count), flat_tap);
    Point tap = {0};
    unflatten_index(flat_tap, kernel, sliding->rank, tap.at);
    Point lookup = out;
    Taps taps[MAX_SPATIAL_RANK] = {0};
    for (int k = 0; k < sliding->rank; k++) {
        lookup.at[1] = expr_plus(expr_times(entry, sliding->rank), k);
        const Expr *offset = expr_load(offsets, lookup.at);
        const Expr *regular = sliding_source(&sliding->axes[k], out.at[2 + k], tap.at[k]);
        taps[k] = taps_around(expr_add(expr_convert(regular, offset->type), offset), false);
    }
    const Expr *value = combine_taps(image, source, 2, taps, OP_ADD, expr_integer(graph, 1));
    lookup.at[1] = entry;
    return graph_map(graph, image->type, &windows,
                     mask ? expr_multiply(value, expr_load(mask, lookup.at)) : value);
}

static void lower_deform_conv(Call *call) {
    Graph *graph = call->graph;
    Tensor *image = ranked_input(call, 0, 3, 2 + MAX_SPATIAL_RANK);
    Tensor *weights = ranked_input(call, 1, image->shape.rank, image->shape.rank);
    int64_t group_count = count_attribute(call, "group", 1);
    graph_require_equal(graph, image->shape.dims[1],
                        expr_times(weights->shape.dims[1], group_count),
                        "the input's channels and those that the weights expect");
    Sliding sliding = read_sliding(call, image->shape.rank - 2, weights->shape.dims + 2);
    Shape shape = slide_over_all(call, &sliding, &image->shape);
    shape.dims[1] = weights->shape.dims[0];

    const Expr *groups = expr_integer(graph, group_count);
    const Expr *rows = exact_quotient(call, shape.dims[1], group_count, "the output channels");
    const Expr *depth = expr_product(graph, weights->shape.dims + 1, weights->shape.rank - 1);
    const Expr *positions = expr_product(graph, shape.dims + 2, sliding.rank);
    Tensor *windows = view_reshape(deformed_windows(call, &sliding, &shape),
                                   &SHAPE(shape.dims[0], groups, depth, positions));
    Tensor *product =
        matrix_product(call, view_reshape(weights, &SHAPE(groups, rows, depth)), windows);
    set_output(call, 0, add_channel_bias(call, view_reshape(product, &shape), 3));
}

#define ROI_ATTRIBUTES "mode output_height output_width sampling_ratio spatial_scale"
#define ROI_LIMITS "With sampling_ratio 0, it works in float32."

static const Operator ROWS[] = {
    {"AffineGrid", 20, lower_affine_grid, "float integer", "align_corners"},
    {"DeformConv", 19, lower_deform_conv, "Float Float Float Float? Float?",
     "dilations group kernel_shape offset_group pads strides"},
    {"GridSample", 16, lower_grid_sample, "any float", "align_corners mode padding_mode",
     .limits = "Cubic on up to three spatial axes."},
    {"MaxRoiPool", 1, lower_max_roi_pool, "Float Float", "pooled_shape spatial_scale",
     .limits = "It works in float32."},
    {"RoiAlign", 10, lower_roi_align, "Float Float integer", ROI_ATTRIBUTES, .limits = ROI_LIMITS},
    {"RoiAlign", 16, lower_roi_align, "Float Float integer",
     "coordinate_transformation_mode " ROI_ATTRIBUTES, .limits = ROI_LIMITS},
};

const OperatorFamily SAMPLING_OPERATORS = {"Sampling", ROWS, COUNT_OF(ROWS)};
