// Resize. Coordinates are fractions of integers wherever the model allows, so that no pixel depends
// on how a float was rounded, and so that a whole factor becomes a plain division of the index.
#include "builder/onnx/ops/shared.h"

#include <math.h>

typedef enum Mode {
    MODE_NEAREST,
    MODE_LINEAR,
    MODE_CUBIC
} Mode;

typedef enum Transform {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL_FOR_NN,
    TF_CROP_AND_RESIZE
} Transform;

typedef enum Rounding {
    ROUND_PREFER_FLOOR,
    ROUND_PREFER_CEIL,
    ROUND_FLOOR,
    ROUND_CEIL,
    ROUND_UP_WHEN_SHRINKING // and down otherwise; the only rule before opset 11
} Rounding;

// Either two integers, the second positive, or two floats.
typedef struct Fraction {
    const Expr *numerator;
    const Expr *denominator;
} Fraction;

typedef struct ResizedAxis {
    int axis;
    const Expr *input_size;
    const Expr *output_size;
    Fraction scale;
    const Expr *crop_start; // as fractions of the input, for TF_CROP_AND_RESIZE
    const Expr *crop_end;
} ResizedAxis;

typedef struct Resize {
    Mode mode;
    Transform transform;
    Rounding rounding;
    double cubic_a;
    bool excludes_outside;
    bool antialiases;
    int axis_count;
    ResizedAxis axes[MAX_RANK];
} Resize;

// ---- Fractions ----

static const Expr *real_value(Fraction x, ValueType type) {
    return expr_divide(expr_convert(x.numerator, type), expr_convert(x.denominator, type));
}

static const Expr *floor_of(Fraction x) {
    if (x.numerator->type == VALUE_INTEGER) {
        return expr_floor_divide(x.numerator, x.denominator);
    }
    return expr_convert(expr_unary(OP_FLOOR, real_value(x, x.numerator->type)), VALUE_INTEGER);
}

static const Expr *ceil_of(Fraction x) {
    if (x.numerator->type == VALUE_INTEGER) {
        return expr_ceil_divide(x.numerator, x.denominator);
    }
    return expr_convert(expr_unary(OP_CEIL, real_value(x, x.numerator->type)), VALUE_INTEGER);
}

// x - floor(x)
static const Expr *fractional_part(Fraction x, ValueType type) {
    if (x.numerator->type == VALUE_INTEGER) {
        return real_value((Fraction){expr_modulo(x.numerator, x.denominator), x.denominator}, type);
    }
    const Expr *real = real_value(x, x.numerator->type);
    return expr_convert(expr_subtract(real, expr_unary(OP_FLOOR, real)), type);
}

static Fraction plus_halves(Fraction x, int halves) {
    return (Fraction){expr_add(expr_times(x.numerator, 2), expr_times(x.denominator, halves)),
                      expr_times(x.denominator, 2)};
}

// Constant ones are reduced by the expressions themselves, when they are divided.
static Fraction ratio_of(const Expr *numerator, const Expr *denominator) {
    const Expr *one = number_like(numerator, 1);
    if (numerator->min >= 0 && denominator->min >= 0 && numerator->max > 0 &&
        denominator->max > 0) {
        if (expr_is(expr_modulo(numerator, denominator), 0)) {
            return (Fraction){expr_floor_divide(numerator, denominator), one};
        }
        if (expr_is(expr_modulo(denominator, numerator), 0)) {
            return (Fraction){one, expr_floor_divide(denominator, numerator)};
        }
    }
    return (Fraction){numerator, denominator};
}

// The simplest fraction that rounds to this float: whoever wrote 0.7 meant 7/10, not 0.699999988.
// These are the convergents of its continued fraction.
static Fraction intended_fraction(Graph *graph, double scale) {
    int64_t numerators[2] = {0, 1};
    int64_t denominators[2] = {1, 0};
    for (double rest = scale;;) {
        double whole = floor(rest);
        int64_t numerator = (int64_t)whole * numerators[1] + numerators[0];
        int64_t denominator = (int64_t)whole * denominators[1] + denominators[0];
        if ((float)((double)numerator / (double)denominator) == (float)scale || rest == whole) {
            return (Fraction){expr_integer(graph, numerator), expr_integer(graph, denominator)};
        }
        numerators[0] = numerators[1];
        numerators[1] = numerator;
        denominators[0] = denominators[1];
        denominators[1] = denominator;
        rest = 1 / (rest - whole);
    }
}

// ---- Where an output element lies in the input ----

static Fraction cropped_coordinate(const ResizedAxis *axis, const Expr *position) {
    const Expr *last_input = expr_convert(expr_plus(axis->input_size, -1), VALUE_FLOAT);
    const Expr *last_output = expr_convert(expr_plus(axis->output_size, -1), VALUE_FLOAT);
    const Expr *length = expr_multiply(expr_subtract(axis->crop_end, axis->crop_start), last_input);
    const Expr *along =
        expr_divide(expr_multiply(expr_convert(position, VALUE_FLOAT), length), last_output);
    const Expr *is_single = expr_equal(axis->output_size, number_like(position, 1));
    const Expr *offset = expr_select(is_single, scaled(length, 0.5), along);
    return (Fraction){expr_add(expr_multiply(axis->crop_start, last_input), offset),
                      number_like(offset, 1)};
}

static Fraction coordinate_of(const Resize *resize, const ResizedAxis *axis) {
    const Expr *position = expr_index(axis->axis, axis->output_size);
    const Expr *one = number_like(position, 1);
    const Expr *up = axis->scale.numerator;
    const Expr *down = axis->scale.denominator;
    const Expr *start = expr_multiply(expr_convert(position, up->type), down);
    const Expr *twice_center = expr_add(expr_times(start, 2), down);
    Fraction half_pixel = {expr_subtract(twice_center, up), expr_times(up, 2)};

    switch (resize->transform) {
    case HALF_PIXEL_SYMMETRIC: {
        // What was lost by rounding the output's size is shared between both ends.
        const Expr *wanted = expr_multiply(expr_convert(axis->input_size, up->type), up);
        const Expr *given = expr_multiply(expr_convert(axis->output_size, up->type), down);
        half_pixel.numerator = expr_add(half_pixel.numerator, expr_subtract(wanted, given));
        return half_pixel;
    }
    case PYTORCH_HALF_PIXEL:
        half_pixel.numerator = expr_select(expr_less(one, axis->output_size), half_pixel.numerator,
                                           number_like(up, 0));
        return half_pixel;
    case ALIGN_CORNERS:
        return (Fraction){expr_multiply(position, expr_plus(axis->input_size, -1)),
                          expr_max(expr_plus(axis->output_size, -1), one)};
    case ASYMMETRIC:
        return (Fraction){start, up};
    case TF_HALF_PIXEL_FOR_NN:
        return (Fraction){twice_center, expr_times(up, 2)};
    case TF_CROP_AND_RESIZE:
        return cropped_coordinate(axis, position);
    default:
        return half_pixel;
    }
}

static const Expr *clamp_to_input(const ResizedAxis *axis, const Expr *index) {
    return clamped(index, number_like(index, 0), expr_plus(axis->input_size, -1));
}

// ---- Nearest ----

static const Expr *nearest_index(const Resize *resize, const ResizedAxis *axis) {
    Fraction coordinate = coordinate_of(resize, axis);
    Rounding rounding = resize->rounding;
    bool is_centered = resize->transform == HALF_PIXEL && rounding <= ROUND_PREFER_CEIL;
    bool is_cornered = resize->transform == ASYMMETRIC &&
                       (rounding == ROUND_FLOOR || rounding == ROUND_UP_WHEN_SHRINKING);
    const Expr *factor = axis->scale.numerator;
    bool is_whole = factor->type == VALUE_INTEGER && expr_is(axis->scale.denominator, 1);
    if (is_whole && (is_centered || is_cornered)) {
        return expr_floor_divide(expr_index(axis->axis, axis->output_size), factor);
    }
    if (rounding == ROUND_UP_WHEN_SHRINKING) {
        const Expr *shrinks = expr_less(axis->scale.numerator, axis->scale.denominator);
        return clamp_to_input(axis,
                              expr_select(shrinks, ceil_of(coordinate), floor_of(coordinate)));
    }
    if (rounding == ROUND_PREFER_FLOOR || rounding == ROUND_PREFER_CEIL) {
        coordinate = plus_halves(coordinate, rounding == ROUND_PREFER_FLOOR ? -1 : 1);
    }
    bool goes_up = rounding == ROUND_PREFER_FLOOR || rounding == ROUND_CEIL;
    return clamp_to_input(axis, goes_up ? ceil_of(coordinate) : floor_of(coordinate));
}

static Tensor *resize_nearest(const Resize *resize, Tensor *x) {
    Shape shape = x->shape;
    Point source = point_in(&shape);
    for (int i = 0; i < resize->axis_count; i++) {
        const ResizedAxis *axis = &resize->axes[i];
        shape.dims[axis->axis] = axis->output_size;
        source.at[axis->axis] = nearest_index(resize, axis);
    }
    return graph_map(x->graph, x->type, &shape, expr_load(x, source.at));
}

// ---- Linear and cubic ----

// The cubic convolution kernel, for a distance up to 1 or for one from 1 to 2.
static const Expr *cubic_weight(const Expr *distance, double a, bool is_near) {
    if (is_near) {
        return shifted(expr_multiply(shifted(scaled(distance, a + 2), -(a + 3)), squared(distance)),
                       1);
    }
    const Expr *inner = shifted(expr_multiply(shifted(distance, -5), distance), 8);
    return scaled(shifted(expr_multiply(inner, distance), -4), a);
}

Taps interpolation_taps(const Expr *whole, const Expr *fraction, bool is_cubic, double cubic_a) {
    const Expr *rest = expr_subtract(number_like(fraction, 1), fraction);
    if (!is_cubic) {
        return (Taps){2, {whole, expr_plus(whole, 1)}, {rest, fraction}};
    }
    Taps taps = {4};
    const Expr *distances[] = {shifted(fraction, 1), fraction, rest, shifted(rest, 1)};
    for (int i = 0; i < taps.count; i++) {
        taps.indices[i] = expr_plus(whole, i - 1);
        taps.weights[i] = cubic_weight(distances[i], cubic_a, i == 1 || i == 2);
    }
    return taps;
}

Taps without_zero_weights(Taps taps, const Expr *whole, const Expr *is_between) {
    for (int i = 0; i < taps.count; i++) {
        // Each share equals those before it together, so their sum is exact.
        const Expr *share = number_like(taps.weights[i], ldexp(1, (i > 0 ? i : 1) - taps.count));
        const Expr *offset = expr_subtract(taps.indices[i], whole);
        taps.indices[i] = expr_add(whole, expr_multiply(offset, is_between));
        taps.weights[i] = expr_select(is_between, taps.weights[i], share);
    }
    return taps;
}

static const Expr *is_between_pixels(Fraction x) {
    bool is_real = x.numerator->type != VALUE_INTEGER;
    if (!is_real && expr_is_multiple(expr_plus(x.numerator, 1), 2) &&
        expr_is_multiple(x.denominator, 2)) {
        return number_like(x.numerator, 1); // as in an image that is doubled
    }
    const Expr *rest =
        is_real ? fractional_part(x, x.numerator->type) : expr_modulo(x.numerator, x.denominator);
    return expr_less(number_like(rest, 0), rest);
}

static Taps taps_of(const Resize *resize, const ResizedAxis *axis, ValueType type) {
    Fraction coordinate = coordinate_of(resize, axis);
    bool is_cubic = resize->mode == MODE_CUBIC;
    Taps taps = interpolation_taps(floor_of(coordinate), fractional_part(coordinate, type),
                                   is_cubic, resize->cubic_a);
    taps = without_zero_weights(taps, floor_of(coordinate), is_between_pixels(coordinate));
    if (resize->excludes_outside && is_cubic) {
        const Expr *zero = expr_number(axis->input_size->graph, type, 0);
        const Expr *total = zero;
        for (int i = 0; i < taps.count; i++) {
            const Expr *is_inside = expr_in_range(taps.indices[i], axis->input_size);
            taps.weights[i] = expr_select(is_inside, taps.weights[i], zero);
            total = expr_add(total, taps.weights[i]);
        }
        for (int i = 0; i < taps.count; i++) {
            taps.weights[i] = expr_divide(taps.weights[i], total);
        }
    }
    for (int i = 0; i < taps.count; i++) {
        taps.indices[i] = clamp_to_input(axis, taps.indices[i]);
    }
    return taps;
}

// The weighted sum over the taps of `count` axes, the first outermost.
static const Expr *interpolate(const Resize *resize, const ResizedAxis *axes, int count, Tensor *x,
                               Point source) {
    if (count == 0) {
        return expr_load(x, source.at);
    }
    Taps taps = taps_of(resize, axes, value_type_of(x->type));
    const Expr *sum = number_like(taps.weights[0], 0);
    for (int i = 0; i < taps.count; i++) {
        source.at[axes->axis] = taps.indices[i];
        const Expr *sample = interpolate(resize, axes + 1, count - 1, x, source);
        sum = expr_add(sum, expr_multiply(sample, taps.weights[i]));
    }
    return sum;
}

// When shrinking, the filter is stretched to cover every input element that an output replaces.
static Tensor *antialias_axis(const Resize *resize, const ResizedAxis *axis, Tensor *x) {
    ValueType type = value_type_of(x->type);
    int radius = resize->mode == MODE_CUBIC ? 2 : 1;
    Fraction stretch = {expr_times(axis->scale.denominator, radius), axis->scale.numerator};
    const Expr *reach =
        graph_read_size(expr_max(ceil_of(stretch), expr_integer(x->graph, radius)), NULL);
    Shape shape = x->shape;
    shape.dims[axis->axis] = axis->output_size;
    Domain domain = domain_over(x->graph, &shape, 0);
    const Expr *tap = domain_add_axis(&domain, expr_times(reach, 2));

    Fraction coordinate = coordinate_of(resize, axis);
    const Expr *offset = expr_plus(expr_subtract(tap, reach), 1);
    const Expr *index = expr_add(floor_of(coordinate), offset);
    const Expr *gap = expr_subtract(expr_convert(offset, type), fractional_part(coordinate, type));
    const Expr *zero = number_like(gap, 0);
    const Expr *one = number_like(gap, 1);
    const Expr *distance =
        expr_multiply(expr_unary(OP_ABS, gap), expr_min(real_value(axis->scale, type), one));
    const Expr *weight = expr_subtract(one, distance);
    if (resize->mode == MODE_CUBIC) {
        weight =
            expr_select(expr_less(distance, one), cubic_weight(distance, resize->cubic_a, true),
                        cubic_weight(distance, resize->cubic_a, false));
    }
    const Expr *counts = expr_less(distance, number_like(gap, radius));
    if (resize->excludes_outside) {
        counts = expr_and(counts, expr_in_range(index, axis->input_size));
    }
    weight = expr_select(counts, weight, zero);

    Point source = point_in(&shape);
    source.at[axis->axis] = clamp_to_input(axis, index);
    const Expr *term = expr_multiply(expr_load_if(x, source.at, counts), weight);
    const Expr *sum = domain_reduce(&domain, OP_REDUCE_SUM, term);
    return domain_compute(&domain, x->type,
                          expr_divide(sum, domain_reduce(&domain, OP_REDUCE_SUM, weight)));
}

// Many rows then share each row that was stretched along the last axis, and those few are worth
// storing.
static bool has_many_rows_for_each(const Resize *resize) {
    enum {
        LEAST_FACTOR = 4
    };
    Fraction scale = resize->axes[0].scale;
    return resize->axis_count == 2 && !resize->antialiases &&
           scale.numerator->type == VALUE_INTEGER &&
           expr_is(expr_less(scale.numerator, expr_times(scale.denominator, LEAST_FACTOR)), 0);
}

static Tensor *interpolate_axes(const Resize *resize, const ResizedAxis *axes, int count,
                                Tensor *x) {
    Shape shape = x->shape;
    for (int i = 0; i < count; i++) {
        shape.dims[axes[i].axis] = axes[i].output_size;
    }
    return graph_map(x->graph, x->type, &shape,
                     interpolate(resize, axes, count, x, point_in(&shape)));
}

static Tensor *resize_smoothly(const Resize *resize, Tensor *input) {
    // The loads of one map multiply with each axis, so more axes than this take several maps.
    int axes_at_once = resize->mode == MODE_CUBIC ? 2 : 3;
    Tensor *x = type_is_float(input->type) ? input : map_cast(input, THIMBLE_FLOAT64);
    int axis_count = resize->axis_count;
    if (axis_count > 0 && has_many_rows_for_each(resize)) {
        x = interpolate_axes(resize, &resize->axes[--axis_count], 1, x);
    }
    for (int done = 0; done < axis_count;) {
        const ResizedAxis *axes = resize->axes + done;
        if (resize->antialiases) {
            x = antialias_axis(resize, axes, x);
            done++;
            continue;
        }
        int count = axis_count - done < axes_at_once ? axis_count - done : axes_at_once;
        x = interpolate_axes(resize, axes, count, x);
        done += count;
    }
    if (x->type == input->type) {
        return x;
    }
    return graph_map(x->graph, input->type, &x->shape,
                     round_and_saturate(load_in_place(x), input->type));
}

static Tensor *fill_outside_crop(const Call *call, const Resize *resize, Tensor *y) {
    const Expr *is_inside = expr_integer(call->graph, 1);
    for (int i = 0; i < resize->axis_count; i++) {
        const ResizedAxis *axis = &resize->axes[i];
        const Expr *coordinate = coordinate_of(resize, axis).numerator;
        const Expr *last = expr_convert(expr_plus(axis->input_size, -1), coordinate->type);
        is_inside = expr_and(is_inside, expr_not(is_negative(coordinate)));
        is_inside = expr_and(is_inside, expr_less_equal(coordinate, last));
    }
    const Expr *element = load_in_place(y);
    const Expr *filler = number_like(element, real_attribute(call, "extrapolation_value", 0));
    return map_like(y, expr_select(is_inside, element, filler));
}

// Leaves out the axes that it would copy unchanged.
static Tensor *apply_resize(const Call *call, const Resize *wanted, Tensor *x) {
    Resize resize = *wanted;
    resize.axis_count = 0;
    for (int i = 0; i < wanted->axis_count; i++) {
        const ResizedAxis *axis = &wanted->axes[i];
        bool is_cropped =
            axis->crop_start && !(expr_is(axis->crop_start, 0) && expr_is(axis->crop_end, 1));
        if (axis->scale.numerator == axis->scale.denominator && !is_cropped) {
            continue;
        }
        graph_require_at_most(call->graph, axis->output_size,
                              expr_times(axis->input_size, MAX_DIMENSION),
                              "the new size of an axis, which is 0 for an empty one,");
        resize.axes[resize.axis_count++] = *axis;
    }
    Tensor *y =
        resize.mode == MODE_NEAREST ? resize_nearest(&resize, x) : resize_smoothly(&resize, x);
    return resize.transform == TF_CROP_AND_RESIZE ? fill_outside_crop(call, &resize, y) : y;
}

// ---- Reading the operator ----

static void set_scale(const Call *call, ResizedAxis *axis, const Expr *scale) {
    axis->scale =
        (Fraction){expr_convert(scale, VALUE_FLOAT), expr_number(call->graph, VALUE_FLOAT, 1)};
    if (expr_is_constant(scale)) {
        double value = axis->scale.numerator->value.real;
        if (!(value >= 0x1p-24 && value <= 0x1p24)) {
            call_fail(call, "a scale is %g, but must be from 2^-24 to 2^24", value);
        }
        axis->scale = intended_fraction(call->graph, value);
    }
    const Expr *up = axis->scale.numerator;
    Fraction size = {expr_multiply(expr_convert(axis->input_size, up->type), up),
                     axis->scale.denominator};
    axis->output_size = checked_dim(call, floor_of(size));
}

// The one scale that makes the result fit within the sizes, or cover them.
static void keep_aspect_ratio(const Call *call, Resize *resize, bool fits_within) {
    Fraction scale = resize->axes[0].scale;
    for (int i = 1; i < resize->axis_count; i++) {
        Fraction other = resize->axes[i].scale;
        const Expr *is_smaller = expr_less(expr_multiply(other.numerator, scale.denominator),
                                           expr_multiply(scale.numerator, other.denominator));
        const Expr *wins = fits_within ? is_smaller : expr_not(is_smaller);
        scale = (Fraction){expr_select(wins, other.numerator, scale.numerator),
                           expr_select(wins, other.denominator, scale.denominator)};
    }
    for (int i = 0; i < resize->axis_count; i++) {
        ResizedAxis *axis = &resize->axes[i];
        Fraction size = {expr_multiply(axis->input_size, scale.numerator), scale.denominator};
        axis->scale = scale;
        axis->output_size = checked_dim(call, floor_of(plus_halves(size, 1)));
    }
}

static void read_sizes(const Call *call, Resize *resize, ExprList sizes) {
    static const char *const POLICIES[] = {"stretch", "not_larger", "not_smaller", NULL};
    require_count(call, sizes.count, resize->axis_count, "sizes");
    for (int i = 0; i < resize->axis_count; i++) {
        ResizedAxis *axis = &resize->axes[i];
        axis->output_size = checked_dim(call, sizes.items[i]);
        axis->scale = ratio_of(axis->output_size, axis->input_size);
    }
    int policy = choice_attribute(call, "keep_aspect_ratio_policy", POLICIES);
    if (policy > 0) {
        keep_aspect_ratio(call, resize, policy == 1);
    }
}

static void read_scales(const Call *call, Resize *resize, ExprList scales) {
    require_count(call, scales.count, resize->axis_count, "scales");
    for (int i = 0; i < resize->axis_count; i++) {
        set_scale(call, &resize->axes[i], scales.items[i]);
    }
}

static void read_crop(const Call *call, Resize *resize) {
    Tensor *roi =
        shaped_input(call, 1, &SHAPE(expr_integer(call->graph, 2 * (int64_t)resize->axis_count)));
    if (!roi) {
        call_fail(call, "tf_crop_and_resize needs the input roi");
    }
    for (int i = 0; i < resize->axis_count; i++) {
        const Expr *start = LOAD(roi, expr_integer(call->graph, i));
        const Expr *end = LOAD(roi, expr_integer(call->graph, resize->axis_count + i));
        resize->axes[i].crop_start = expr_convert(start, VALUE_FLOAT);
        resize->axes[i].crop_end = expr_convert(end, VALUE_FLOAT);
    }
}

static Resize read_resize(const Call *call) {
    static const char *const MODES[] = {"nearest", "linear", "cubic", NULL};
    static const char *const TRANSFORMS[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    static const char *const ROUNDINGS[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    const Shape *shape = &ranked_input(call, 0, 1, MAX_RANK)->shape;
    IntegerList axes =
        axes_or_first(call, integers_attribute(call, "axes"), shape->rank, shape->rank);
    Resize resize = {
        .mode = (Mode)choice_attribute(call, "mode", MODES),
        .transform =
            (Transform)choice_attribute(call, "coordinate_transformation_mode", TRANSFORMS),
        .rounding = (Rounding)choice_attribute(call, "nearest_mode", ROUNDINGS),
        .cubic_a = real_attribute(call, "cubic_coeff_a", -0.75),
        .excludes_outside = flag_attribute(call, "exclude_outside", false),
        .antialiases = flag_attribute(call, "antialias", false),
        .axis_count = axes.count,
    };
    for (int i = 0; i < axes.count; i++) {
        resize.axes[i] = (ResizedAxis){(int)axes.items[i], shape->dims[axes.items[i]]};
    }
    return resize;
}

static void lower_resize(Call *call) {
    Resize resize = read_resize(call);
    ExprList scales = known_values(call, 2);
    ExprList sizes = known_values(call, 3);
    if ((scales.count > 0) == (sizes.count > 0)) {
        call_fail(call, "it must have either scales or sizes");
    }
    if (sizes.count) {
        read_sizes(call, &resize, sizes);
    } else {
        read_scales(call, &resize, scales);
    }
    if (resize.transform == TF_CROP_AND_RESIZE) {
        read_crop(call, &resize);
    }
    set_output(call, 0, apply_resize(call, &resize, call->inputs[0]));
}

// Upsample, and Resize at opset 10, which have scales and a mode but nothing else.
static void lower_upsample(Call *call) {
    Resize resize = read_resize(call);
    resize.transform = ASYMMETRIC;
    resize.rounding = ROUND_UP_WHEN_SHRINKING;
    ExprList scales = known_values(call, 1);
    const OnnxAttribute *listed = find_attribute(call, "scales", ATTRIBUTE_FLOATS);
    for (int i = 0; listed && i < listed->reals.count; i++) {
        const Expr *scale = expr_number(call->graph, VALUE_FLOAT, listed->reals.items[i]);
        LIST_PUSH(call->graph->work, scales, scale);
    }
    read_scales(call, &resize, scales);
    set_output(call, 0, apply_resize(call, &resize, call->inputs[0]));
}

static const Operator ROWS[] = {
    {"Resize", 10, lower_upsample, "any float", "mode"},
    {"Resize", 11, lower_resize, "any float? float? integer?",
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", 7, lower_upsample, "any", "mode scales"},
    {"Upsample", 9, lower_upsample, "any float", "mode"},
};

const OperatorFamily RESIZE_OPERATORS = {"Resizing", ROWS, COUNT_OF(ROWS)};
