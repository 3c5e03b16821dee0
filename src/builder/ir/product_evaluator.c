#include "builder/ir/product_evaluator.h"

#include <string.h>

// An operand, written out in row-major order.
typedef struct Dense {
    float *values;
    int64_t dims[MAX_RANK];
} Dense;

static void append(void *user, const void *elements, size_t count) {
    float **next = user;
    memcpy(*next, elements, count * sizeof(float));
    *next += count;
}

static Dense write_out(const Expr *operand, const Shape *shape, const MapInputs *inputs) {
    Graph *graph = operand->graph;
    size_t count = (size_t)expr_evaluate(shape_element_count(graph, shape), inputs->symbols);
    Dense dense = {work_borrow(graph->work, (count + 1) * sizeof(float))};
    for (int axis = 0; axis < shape->rank; axis++) {
        dense.dims[axis] = expr_evaluate(shape->dims[axis], inputs->symbols);
    }
    const Node *map = graph_map_node(graph_tensor(graph, THIMBLE_FLOAT32, shape), operand);
    float *next = dense.values;
    evaluate_map(map, 0, inputs, THIMBLE_FLOAT32, append, (void *)&next);
    return dense;
}

// ---- Matmul ----

// The domain, with size 1 on the axes before K that the operand does not depend on.
static Shape operand_shape(const Node *node, const Expr *operand) {
    Shape shape = {node->axis_count};
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_needed = operand->axes >> axis & 1 || axis == shape.rank - 1;
        shape.dims[axis] = is_needed ? node->extents[axis] : expr_integer(operand->graph, 1);
    }
    return shape;
}

// The operand's values along K, for one point of the output.
static const float *row_for(const Dense *operand, const int64_t *dims, int rank, int64_t point) {
    int64_t offset = 0;
    int64_t stride = operand->dims[rank];
    for (int axis = rank - 1; axis >= 0 && dims[axis] > 0; axis--) {
        offset += operand->dims[axis] > 1 ? point % dims[axis] * stride : 0;
        stride *= operand->dims[axis];
        point /= dims[axis];
    }
    return operand->values + offset;
}

static void multiply(const Shape *output, const SymbolValues *symbols, const Dense *left,
                     const Dense *right, float *sums) {
    int64_t dims[MAX_RANK] = {0};
    int64_t points = 1;
    for (int axis = 0; axis < output->rank; axis++) {
        dims[axis] = expr_evaluate(output->dims[axis], symbols);
        points *= dims[axis];
    }
    for (int64_t point = 0; point < points; point++) {
        const float *a = row_for(left, dims, output->rank, point);
        const float *b = row_for(right, dims, output->rank, point);
        double sum = 0;
        for (int64_t k = 0; k < left->dims[output->rank]; k++) {
            sum += (double)a[k] * b[k];
        }
        sums[point] = (float)sum;
    }
}

// ---- Convolution ----

typedef struct SpatialAxis {
    int64_t input;
    int64_t output;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t pad;
} SpatialAxis;

// Every convolution is taken as three-dimensional, with leading axes of size 1.
typedef struct Volume {
    SpatialAxis depth;
    SpatialAxis height;
    SpatialAxis width;
} Volume;

static SpatialAxis spatial_axis(const Node *node, const SymbolValues *symbols, int from_end) {
    const Convolution *conv = &node->conv;
    int axis = conv->input.rank - 1 - from_end;
    if (axis < 2) {
        return (SpatialAxis){.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};
    }
    return (SpatialAxis){
        .input = expr_evaluate(conv->input.dims[axis], symbols),
        .output = expr_evaluate(node->extents[axis], symbols),
        .taps = expr_evaluate(conv->weights.dims[axis], symbols),
        .stride = conv->strides[axis - 2],
        .dilation = conv->dilations[axis - 2],
        .pad = expr_evaluate(conv->pads_before[axis - 2], symbols),
    };
}

// The input position that a tap reads, or -1 in the padding.
static int64_t reach(const SpatialAxis *axis, int64_t position, int64_t tap) {
    int64_t index = position * axis->stride + tap * axis->dilation - axis->pad;
    return index >= 0 && index < axis->input ? index : -1;
}

// Adds one tap of one input channel to every position of one output channel.
static void add_tap(const Volume *volume, const float *channel, int64_t tap, double weight,
                    double *totals) {
    const SpatialAxis *width = &volume->width;
    const SpatialAxis *height = &volume->height;
    int64_t tap_x = tap % width->taps;
    int64_t tap_y = tap / width->taps % height->taps;
    int64_t tap_z = tap / width->taps / height->taps;
    for (int64_t row = 0; row < volume->depth.output * height->output; row++) {
        int64_t z = reach(&volume->depth, row / height->output, tap_z);
        int64_t y = reach(height, row % height->output, tap_y);
        int64_t row_start = (z * height->input + y) * width->input;
        for (int64_t column = 0; column < width->output; column++) {
            int64_t x = reach(width, column, tap_x);
            bool is_inside = z >= 0 && y >= 0 && x >= 0;
            totals[row * width->output + column] +=
                weight * (is_inside ? channel[row_start + x] : 0);
        }
    }
}

static void convolve(const Node *node, const SymbolValues *symbols, const Dense *input,
                     const Dense *weights, float *sums) {
    const Volume volume = {spatial_axis(node, symbols, 2), spatial_axis(node, symbols, 1),
                           spatial_axis(node, symbols, 0)};
    int64_t input_size = volume.depth.input * volume.height.input * volume.width.input;
    int64_t positions = volume.depth.output * volume.height.output * volume.width.output;
    int64_t taps = volume.depth.taps * volume.height.taps * volume.width.taps;
    int64_t filters = weights->dims[0];
    int64_t group_channels = weights->dims[1];

    Work *work = node->left->graph->work;
    double *totals = work_borrow(work, (size_t)(positions + 1) * sizeof(double));
    for (int64_t plane = 0; plane < input->dims[0] * filters; plane++) {
        int64_t filter = plane % filters;
        int64_t group = filter / (filters / node->conv.groups);
        int64_t first_channel = plane / filters * input->dims[1] + group * group_channels;
        const float *filter_weights = weights->values + filter * group_channels * taps;
        memset(totals, 0, (size_t)positions * sizeof(double));
        for (int64_t term = 0; term < group_channels * taps; term++) {
            const float *channel = input->values + (first_channel + term / taps) * input_size;
            add_tap(&volume, channel, term % taps, filter_weights[term], totals);
        }
        for (int64_t i = 0; i < positions; i++) {
            sums[plane * positions + i] = (float)totals[i];
        }
    }
    work_give_back(work, totals);
}

// ---- Either ----

bool has_plain_sums(const Node *node) {
    bool is_product = node->kind == NODE_CONV || node->kind == NODE_MATMUL;
    return is_product && node->left->type == VALUE_FLOAT && node->axis_count <= MAX_RANK;
}

void evaluate_sums(const Node *node, const MapInputs *inputs, float *sums) {
    bool is_conv = node->kind == NODE_CONV;
    Shape left_shape = is_conv ? node->conv.input : operand_shape(node, node->left);
    Shape right_shape = is_conv ? node->conv.weights : operand_shape(node, node->right);
    Dense left = write_out(node->left, &left_shape, inputs);
    Dense right = write_out(node->right, &right_shape, inputs);
    if (is_conv) {
        convolve(node, inputs->symbols, &left, &right, sums);
    } else {
        multiply(&node->outputs[0]->shape, inputs->symbols, &left, &right, sums);
    }
    work_give_back(node->left->graph->work, right.values);
    work_give_back(node->left->graph->work, left.values);
}
