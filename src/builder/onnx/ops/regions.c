// RoiAlign and MaxRoiPool. A fixed number of samples is a map, and one that goes with each region's
// size is an algorithm.
#include "builder/ir/algorithms/regions.h"
#include "builder/onnx/ops/sampling.h"

// ---- Bins whose samples depend on the data ----

// Along one axis of a bin. These are over the regions and the bins, which are axes 0 and 1.
typedef struct BinSamples {
    const Expr *first;
    const Expr *step;
    const Expr *count;
    const Expr *weight;
} BinSamples;

static Tensor *span_table(const Shape *pooled, int k, BinSamples samples) {
    const Expr *count = as_float(relu(expr_convert(samples.count, VALUE_INTEGER))); // not NaN
    const Expr *fields[] = {samples.first, samples.step, count, samples.weight};
    Shape shape =
        SHAPE(pooled->dims[0], pooled->dims[2 + k], expr_integer(count->graph, COUNT_OF(fields)));
    const Expr *field = expr_index(2, shape.dims[2]);
    const Expr *value = fields[0];
    for (int i = 1; i < (int)COUNT_OF(fields); i++) {
        value = expr_select(expr_less(field, number_like(field, i)), value, fields[i]);
    }
    return graph_map(count->graph, THIMBLE_FLOAT32, &shape, value);
}

// `pictures` has each region's place in the batch. The result is channels-last.
static Tensor *pool_bins(const Call *call, const Shape *pooled, Tensor *pictures,
                         const BinSamples *samples, RegionPooling pooling) {
    Tensor *image = call->inputs[0];
    const Expr *batch = image->shape.dims[0];
    graph_require_at_most(call->graph, pooled->dims[0], expr_times(batch, MAX_DIMENSION),
                          "the number of regions, which is 0 for an empty batch,");
    const Expr *picture = relu(expr_min(load_in_place(pictures), expr_plus(batch, -1)));
    Tensor *inputs[] = {map_cast(view_transpose(image, (int[]){0, 2, 3, 1}), THIMBLE_FLOAT32),
                        graph_map(call->graph, THIMBLE_INT64, &pictures->shape, picture),
                        span_table(pooled, 0, samples[0]), span_table(pooled, 1, samples[1])};
    return view_transpose(graph_pool_regions(inputs, pooling), (int[]){0, 3, 1, 2});
}

// ---- RoiAlign ----

typedef struct RegionSide {
    const Expr *start;
    const Expr *length;
} RegionSide;

// On spatial axis `k`, of the region whose number is axis 0.
static RegionSide side_of_region(const Call *call, const Expr *regions, int k) {
    static const char *const TRANSFORMS[] = {"half_pixel", "output_half_pixel", NULL};
    Graph *graph = call->graph;
    bool is_centered = call->opset >= 16 &&
                       choice_attribute(call, "coordinate_transformation_mode", TRANSFORMS) == 0;
    double scale = real_attribute(call, "spatial_scale", 1);
    const Expr *region = expr_index(0, regions);
    const Expr *start = scaled(LOAD(call->inputs[1], region, expr_integer(graph, 1 - k)), scale);
    const Expr *end = scaled(LOAD(call->inputs[1], region, expr_integer(graph, 3 - k)), scale);
    const Expr *length = expr_subtract(end, start);
    return is_centered ? (RegionSide){shifted(start, -0.5), length}
                       : (RegionSide){start, expr_max(length, number_like(length, 1))};
}

// The coordinate, on spatial axis `k`, of a new axis of the domain: the samples within a bin.
static const Expr *roi_coordinate(const Call *call, Domain *domain, int k) {
    RegionSide side = side_of_region(call, domain->extents[0], k);
    ValueType type = side.length->type;
    const Expr *bins = domain->extents[2 + k];
    int64_t samples = count_attribute(call, "sampling_ratio", 0);
    const Expr *sample = expr_add(expr_times(expr_index(2 + k, bins), samples),
                                  domain_add_axis(domain, expr_integer(call->graph, samples)));
    const Expr *spacing = expr_divide(side.length, expr_convert(expr_times(bins, samples), type));
    return expr_add(side.start, expr_multiply(shifted(expr_convert(sample, type), 0.5), spacing));
}

// A convolution's result lies channels-last, so that each sample is a few whole vectors. The
// caller's own image is worth copying into that order, unless little of it is read.
static Tensor *with_channels_last(Tensor *image, const Shape *pooled) {
    enum {
        FEWEST_CHANNELS = 16,
        PIXELS_PER_BIN = 16
    };
    const Expr *const *dims = image->shape.dims;
    double bins =
        (double)pooled->dims[0]->max * (double)pooled->dims[2]->max * (double)pooled->dims[3]->max;
    double pixels = (double)dims[0]->min * (double)dims[2]->min * (double)dims[3]->min;
    if (image->input_index < 0 || dims[1]->max < FEWEST_CHANNELS ||
        bins * PIXELS_PER_BIN < pixels) {
        return image;
    }
    Tensor *copy = view_transpose(image, (int[]){0, 2, 3, 1});
    copy->is_frozen = true;
    return view_transpose(copy, (int[]){0, 3, 1, 2});
}

static Tensor *align_with_fixed_samples(const Call *call, const Shape *shape, bool takes_maximum) {
    Tensor *image = with_channels_last(call->inputs[0], shape);
    Domain domain = domain_over(call->graph, shape, 0);
    Point source = point_in(shape);
    source.at[0] = LOAD(call->inputs[2], source.at[0]);
    const Expr *is_near = expr_in_range(source.at[0], image->shape.dims[0]);
    Taps taps[2];
    for (int k = 0; k < 2; k++) {
        // Up to a pixel outside the image, a sample is that of the edge.
        const Expr *coordinate = roi_coordinate(call, &domain, k);
        const Expr *size = expr_convert(image->shape.dims[2 + k], coordinate->type);
        is_near = expr_and(is_near, expr_less_equal(number_like(size, -1), coordinate));
        is_near = expr_and(is_near, expr_less_equal(coordinate, size));
        coordinate = clamped(coordinate, number_like(size, 0), shifted(size, -1));
        taps[k] = takes_maximum ? weighted_taps(coordinate, false) : taps_around(coordinate, false);
    }
    const Expr *sample =
        combine_taps(image, source, 2, taps, takes_maximum ? OP_MAX : OP_ADD, is_near);
    const Expr *pooled = takes_maximum ? domain_reduce(&domain, OP_REDUCE_MAX, sample)
                                       : domain_mean(&domain, sample);
    return domain_compute(&domain, image->type, pooled);
}

// Leaves out the samples that are far outside the image, so that a wild box takes no longer than
// the image does. One stays on each side, since a maximum counts its 0.
static BinSamples near_samples(BinSamples all, const Expr *size) {
    const Expr *end = as_float(size);
    const Expr *before = expr_divide(expr_subtract(number_like(end, -1), all.first), all.step);
    const Expr *skipped = relu(shifted(expr_unary(OP_FLOOR, before), -1));
    const Expr *within = expr_divide(expr_subtract(end, all.first), all.step);
    const Expr *last = expr_min(all.count, shifted(expr_unary(OP_CEIL, within), 2));
    const int most_outside = 12; // where there are several, samples are over half a pixel apart
    return (BinSamples){
        expr_add(all.first, expr_multiply(skipped, all.step)), all.step,
        expr_min(expr_subtract(last, skipped), shifted(scaled(end, 2), most_outside)), all.weight};
}

static Tensor *align_adaptively(const Call *call, const Shape *shape, bool takes_maximum) {
    BinSamples samples[2];
    for (int k = 0; k < 2; k++) {
        RegionSide side = side_of_region(call, shape->dims[0], k);
        const Expr *bin = expr_divide(as_float(side.length), as_float(shape->dims[2 + k]));
        const Expr *count = relu(expr_unary(OP_CEIL, bin));
        const Expr *step = expr_divide(bin, count);
        const Expr *offset = expr_multiply(as_float(expr_index(1, shape->dims[2 + k])), bin);
        const Expr *first = expr_add(expr_add(as_float(side.start), offset), scaled(step, 0.5));
        const Expr *weight = takes_maximum ? number_like(count, 1) : reciprocal(count);
        samples[k] = near_samples((BinSamples){first, step, count, weight},
                                  call->inputs[0]->shape.dims[2 + k]);
    }
    Tensor *pooled = pool_bins(call, shape, call->inputs[2], samples,
                               takes_maximum ? REGIONS_WEIGHTED_MAX : REGIONS_SUM);
    return map_cast(pooled, call->inputs[0]->type);
}

void lower_roi_align(Call *call) {
    static const char *const MODES[] = {"avg", "max", NULL};
    Graph *graph = call->graph;
    const Shape *image = &ranked_input(call, 0, 4, 4)->shape;
    const Expr *regions = ranked_input(call, 2, 1, 1)->shape.dims[0];
    shaped_input(call, 1, &SHAPE(regions, expr_integer(graph, 4)));
    const Expr *height = expr_integer(graph, count_attribute(call, "output_height", 1));
    const Expr *width = expr_integer(graph, count_attribute(call, "output_width", 1));
    Shape shape = SHAPE(regions, image->dims[1], height, width);
    // ONNX defines the maximum over the weighted pixels, not over their interpolated sums.
    bool takes_maximum = choice_attribute(call, "mode", MODES) == 1;
    set_output(call, 0,
               integer_attribute(call, "sampling_ratio", 0) == 0
                   ? align_adaptively(call, &shape, takes_maximum)
                   : align_with_fixed_samples(call, &shape, takes_maximum));
    graph_check_indices(call->inputs[2], expr_integer(graph, 0), image->dims[0], call->outputs[0]);
}

// ---- MaxRoiPool ----

// Column `column` of the regions, as a whole pixel. A half goes away from 0.
static const Expr *whole_corner(const Call *call, int column) {
    Tensor *regions = call->inputs[1];
    const Expr *given =
        LOAD(regions, expr_index(0, regions->shape.dims[0]), expr_integer(call->graph, column));
    const Expr *at = as_float(scaled(given, real_attribute(call, "spatial_scale", 1)));
    const Expr *size = expr_unary(OP_FLOOR, shifted(expr_unary(OP_ABS, at), 0.5));
    return expr_select(is_negative(at), expr_unary(OP_NEGATE, size), size);
}

void lower_max_roi_pool(Call *call) {
    Graph *graph = call->graph;
    Tensor *image = ranked_input(call, 0, 4, 4);
    const Expr *count = ranked_input(call, 1, 2, 2)->shape.dims[0];
    Tensor *regions = shaped_input(call, 1, &SHAPE(count, expr_integer(graph, 5)));
    IntegerList bins = integers_attribute(call, "pooled_shape");
    require_count(call, bins.count, 2, "pooled_shape");
    Shape shape = SHAPE(count, image->shape.dims[1]);
    const Expr *one = expr_number(graph, VALUE_FLOAT, 1);
    BinSamples samples[2];
    for (int k = 0; k < 2; k++) {
        const Expr *extent = shape.dims[shape.rank++] =
            checked_dim(call, expr_integer(graph, bins.items[k]));
        const Expr *start = whole_corner(call, 2 - k);
        const Expr *length = shifted(relu(expr_subtract(whole_corner(call, 4 - k), start)), 1);
        const Expr *bin = expr_divide(length, as_float(extent));
        const Expr *ends[2];
        for (int side = 0; side < 2; side++) {
            const Expr *offset =
                expr_multiply(as_float(expr_plus(expr_index(1, extent), side)), bin);
            ends[side] = clamped(expr_add(start, expr_unary(side ? OP_CEIL : OP_FLOOR, offset)),
                                 number_like(bin, 0), as_float(image->shape.dims[2 + k]));
        }
        samples[k] = (BinSamples){ends[0], one, expr_subtract(ends[1], ends[0]), one};
    }
    Tensor *pictures = map_cast(view_at(regions, 1, 0), THIMBLE_INT64);
    set_output(
        call, 0,
        map_cast(pool_bins(call, &shape, pictures, samples, REGIONS_PIXEL_MAX), image->type));
    graph_check_indices(pictures, expr_integer(graph, 0), image->shape.dims[0], call->outputs[0]);
}
