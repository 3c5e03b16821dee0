// Makes a product with quantised weights read the bytes themselves, in the forms of ir/bytes.h. The
// scales move to the epilogue, and so does each zero point that a kernel cannot take:
//
//     sum((q - z) * (w - y)) = sum(q * w) - z * sum(w) - y * sum(q - z)
#include "builder/ir/interpreter.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/passes/decoding.h"
#include "builder/passes/passes.h"
#include "builder/passes/refill.h"
#include "builder/passes/usage.h"

// ---- Weights ----

// They equal (bytes - zero) * scale. The last two are over the product's own axes.
typedef struct Weights {
    const Expr *bytes; // within int8
    const Expr *zero;
    const Expr *scale; // NULL for integers
} Weights;

typedef struct ElementBounds {
    int64_t least;
    int64_t most;
} ElementBounds;

static void widen_bounds(void *user, const void *elements, size_t count) {
    ElementBounds *bounds = user;
    for (size_t i = 0; i < count; i++) {
        int64_t element = ((const int64_t *)elements)[i];
        bounds->least = element < bounds->least ? element : bounds->least;
        bounds->most = element > bounds->most ? element : bounds->most;
    }
}

// Quantisers write a zero point for each channel even where all are the same.
static const Expr *as_one_number(const Expr *zero) {
    if (!zero->tensor) {
        return zero;
    }
    ElementBounds bounds = {INT64_MAX, INT64_MIN};
    evaluate_constant(zero->tensor, THIMBLE_INT64, widen_bounds, &bounds);
    return bounds.least == bounds.most ? expr_integer(zero->graph, bounds.least) : zero;
}

static bool reads_within_bounds(const Expr *value) {
    ExprList loads = {0};
    expr_collect_loads(value, &loads);
    for (int i = 0; i < loads.count; i++) {
        const Shape *shape = &loads.items[i]->tensor->shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            const Expr *index = loads.items[i]->arguments[1 + axis];
            if (!expr_is(expr_in_range(index, shape->dims[axis]), 1)) {
                return false;
            }
        }
    }
    return true;
}

// A zero point or a scale of the weights, over the product's axes; NULL if it varies within a sum.
static const Expr *for_each_sum(const Node *product, const Expr *parameter) {
    if (product->kind == NODE_MATMUL) {
        return parameter->axes & product->reduced ? NULL : parameter;
    }
    const uint32_t filter_axis = 1U << 0; // of the weights
    const Expr *channel = node_index(product, node_channel_axis(product));
    return parameter->axes & ~filter_axis ? NULL : expr_substitute(parameter, &channel, 1);
}

static bool find_weights(const Node *product, Weights *weights) {
    const Expr *value = product->right;
    Graph *graph = value->graph;
    if (!value_is_constant(value)) {
        return false;
    }
    // Views of the weights may pad them with zeros, as a transposed convolution's do.
    const Expr *is_valid = expr_integer(graph, 1);
    while (value->tensor && !type_is_byte(value->tensor->type) &&
           is_pointwise_result(value->tensor)) {
        is_valid = expr_and(is_valid, value->arguments[0]);
        value = inline_load(expr_load(value->tensor, value->arguments + 1));
    }
    Decoding decoding;
    if (!as_decoding(value, &decoding)) {
        return false;
    }
    const Expr *zero = as_one_number(decoding.zero);
    const Expr *scale = decoding.scale;
    if (!expr_is(is_valid, 1) &&
        (!reads_within_bounds(zero) || (scale && !reads_within_bounds(scale)))) {
        return false;
    }
    int shift = INT8_MIN - least_byte(decoding.load->tensor->type); // from uint8 to int8
    const Expr *load = expr_guard(decoding.load, is_valid);
    weights->bytes = expr_select(is_valid, expr_plus(load, shift), expr_plus(zero, shift));
    weights->zero = for_each_sum(product, expr_plus(zero, shift));
    weights->scale = scale ? for_each_sum(product, scale) : NULL;
    return weights->zero && (weights->scale || !scale);
}

// ---- Inputs ----

static bool find_byte_input(const Node *product, Decoding *input) {
    const Expr *left = product->left;
    if (!left->tensor || !is_decoded(left->tensor, input) ||
        !as_decoding(inline_load(left), input)) {
        return false;
    }
    uint32_t axes = input->zero->axes | (input->scale ? input->scale->axes : 0);
    // Neither may vary within a sum. A convolution takes only one of each.
    return product->kind == NODE_MATMUL ? !(axes & product->reduced) : axes == 0;
}

// The same convolution over the sums of each group's channels, which its taps then share.
static Node with_channels_summed(const Node *product) {
    Node summed = *product;
    Convolution *conv = &summed.conv;
    Graph *graph = product->left->graph;
    const Expr *channels = conv->weights.dims[1];
    int rank = conv->input.rank;
    conv->input.dims[1] = expr_integer(graph, conv->groups);
    conv->weights.dims[1] = expr_integer(graph, 1);
    const Expr *extents[MAX_AXES] = {0};
    for (int axis = 0; axis <= rank; axis++) {
        extents[axis] = axis < rank ? conv->input.dims[axis] : channels;
    }
    const Expr *channel =
        expr_add(expr_multiply(expr_index(1, extents[1]), channels), expr_index(rank, channels));
    const Expr *term = expr_substitute(product->left, (const Expr *[]){NULL, channel}, 2);
    Tensor *sums = graph_reduce(graph, THIMBLE_FLOAT32, rank, extents, rank + 1, 1U << rank,
                                expr_reduce(OP_REDUCE_SUM, term));
    sums->keeps_fp32 = true;
    summed.left = load_in_place(sums);
    return summed;
}

// The sum of the inputs that each result reads. It is computed once for all of a group's channels.
static const Expr *input_sums(const Node *product) {
    Graph *graph = product->left->graph;
    int rank = product->outputs[0]->shape.rank;
    int channel_axis = node_channel_axis(product);
    bool is_conv = product->kind == NODE_CONV;
    const Shape *weights = &product->conv.weights;
    bool has_both = is_conv && weights->dims[1]->max > 1 &&
                    expr_product(graph, weights->dims + 2, rank - 2)->max > 1;
    const Node summed = has_both ? with_channels_summed(product) : *product;
    Node whole = node_as_product(&summed);
    const Expr *groups = expr_integer(graph, is_conv ? product->conv.groups : 1);
    const Expr *group_size = expr_floor_divide(whole.extents[channel_axis], groups);

    const Expr *first_of_group[MAX_AXES] = {0};
    first_of_group[channel_axis] = expr_multiply(expr_index(channel_axis, groups), group_size);
    const Expr *term = expr_substitute(whole.left, first_of_group, MAX_AXES);
    whole.extents[channel_axis] = groups;
    Tensor *sums = graph_reduce(graph, THIMBLE_FLOAT32, rank, whole.extents, whole.axis_count,
                                whole.reduced, expr_reduce(OP_REDUCE_SUM, term));
    sums->keeps_fp32 = true;

    const Expr *indices[MAX_RANK];
    shape_indices(&product->outputs[0]->shape, indices);
    indices[channel_axis] = expr_floor_divide(indices[channel_axis], group_size);
    return expr_load(sums, indices);
}

// A kernel pads with a zero point that it knows. One that is computed needs a padded copy.
static const Expr *with_padding_stored(Node *node, const Decoding *input) {
    Graph *graph = input->load->graph;
    Convolution *conv = &node->conv;
    Shape padded = conv->input;
    const Expr *source[MAX_RANK];
    shape_indices(&padded, source);
    const Expr *is_inside = expr_integer(graph, 1);
    for (int axis = 2; axis < padded.rank; axis++) {
        int64_t span = (conv->weights.dims[axis]->max - 1) * conv->dilations[axis - 2] + 1;
        const Expr *last = expr_times(expr_plus(node->extents[axis], -1), conv->strides[axis - 2]);
        padded.dims[axis] = expr_plus(last, span);
        source[axis] =
            expr_subtract(expr_index(axis, padded.dims[axis]), conv->pads_before[axis - 2]);
        is_inside = expr_and(is_inside, expr_in_range(source[axis], conv->input.dims[axis]));
    }
    if (expr_is(is_inside, 1)) {
        return input->load;
    }
    const Expr *byte = expr_guard(expr_substitute(input->load, source, padded.rank), is_inside);
    conv->input = padded;
    for (int axis = 2; axis < padded.rank; axis++) {
        conv->pads_before[axis - 2] = expr_integer(graph, 0);
    }
    thimble_type type = input->load->tensor->type;
    return load_in_place(
        graph_map(graph, type, &padded, expr_select(is_inside, byte, input->zero)));
}

// ---- Products ----

static const Expr *less_product(const Expr *sum, const Expr *zero, const Expr *sums) {
    return expr_subtract(sum, expr_multiply(expr_convert(zero, VALUE_FLOAT), sums));
}

// Changes the operands, and returns what the sum used to be. `input` is NULL if that stays float.
static const Expr *read_bytes(Node *product, const Decoding *input, const Weights *weights) {
    const Expr *sum = expr_accumulator(product->left->graph, VALUE_FLOAT);
    product->right = expr_convert(weights->bytes, VALUE_FLOAT);
    sum->graph->has_int8_weights = true;
    if (input) {
        product->left = expr_convert(expr_subtract(input->load, input->zero), VALUE_FLOAT);
    }
    const Expr *sums_of_inputs = expr_is(weights->zero, 0) ? NULL : input_sums(product);
    if (input && !expr_is_constant(input->zero)) {
        bool is_conv = product->kind == NODE_CONV;
        product->left =
            byte_operand(is_conv ? with_padding_stored(product, input) : input->load, 0);
        sum = less_product(sum, input->zero, weight_sums(product));
    }
    if (sums_of_inputs) {
        sum = less_product(sum, weights->zero, sums_of_inputs);
    }
    if (weights->scale) {
        sum = expr_multiply(sum, weights->scale);
    }
    return input && input->scale ? expr_multiply(sum, input->scale) : sum;
}

static bool is_only_converted(const Tensor *tensor, const Node *reader) {
    ExprList parts = {0};
    expr_collect(reader->values[0], &parts);
    bool is_converted = reader->kind == NODE_MAP && reader->values[0]->tensor != tensor;
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        for (int k = 0; k < part->argument_count; k++) {
            is_converted &= part->arguments[k]->tensor != tensor ||
                            (part->op == OP_CONVERT && part->type == VALUE_FLOAT);
        }
    }
    return is_converted;
}

static bool is_plain_sum(const Node *product) {
    const Expr *sum = expr_accumulator(product->left->graph, VALUE_INTEGER);
    return product->values[0] == expr_cast(sum, THIMBLE_INT32);
}

static bool adds_bias_to(Tensor *sum, const Node *reader) {
    ExprList loads = node_loads(reader);
    if (!is_pointwise_result(reader->outputs[0]) || loads.count != 2) {
        return false;
    }
    const Expr *bias = loads.items[loads.items[0]->tensor == sum];
    return bias->type == VALUE_INTEGER && bias->tensor != sum &&
           reader->values[0] == expr_cast(expr_add(load_in_place(sum), bias), THIMBLE_INT32);
}

// Whether a float is as good as the integer sum, because the model rounds that anyway, at once or
// after adding a bias. `readers` is by tensor id.
static bool is_rounded(Tensor *sum, const NodeList *readers, bool may_add) {
    bool is_converted = sum->output_index < 0;
    for (int i = 0; i < readers[sum->id].count; i++) {
        const Node *reader = readers[sum->id].items[i];
        is_converted &=
            is_only_converted(sum, reader) || (may_add && adds_bias_to(sum, reader) &&
                                               is_rounded(reader->outputs[0], readers, false));
    }
    return is_converted;
}

typedef struct Replacement {
    const Tensor *integers;
    Tensor *floats;
} Replacement;

static const Expr *read_floats(const Expr *part, void *user) {
    const Replacement *replacement = user;
    const Expr *load = part->op == OP_CONVERT ? part->arguments[0] : NULL;
    if (!load || part->type != VALUE_FLOAT || load->tensor != replacement->integers) {
        return part;
    }
    return expr_load_if(replacement->floats, load->arguments + 1, load->arguments[0]);
}

// Gives an integer product a float result. Returns a map for whoever still reads the integers.
static Node *store_floats(Node *product, const Expr *sum, const NodeList *readers) {
    Tensor *integers = product->outputs[0];
    Tensor *floats = graph_tensor(integers->graph, THIMBLE_FLOAT32, &integers->shape);
    floats->name = integers->name;
    floats->keeps_fp32 = true;
    floats->producer = product;
    product->outputs[0] = floats;
    product->values[0] = sum;
    for (int i = 0; i < readers->count; i++) {
        node_rewrite(readers->items[i], read_floats, &(Replacement){integers, floats});
    }
    return graph_map_node(integers, expr_convert(load_in_place(floats), VALUE_INTEGER));
}

// ---- Sums of integers ----

enum {
    EXACT_FLOATS = 1 << 24,
    MOST_PARTS = 24,   // a map can read them all, and their total fits in int32
    PART_MULTIPLE = 16 // kernels read that many channels at once
};

// Of a matmul, or the channels of a convolution.
static const Expr *depth_of(const Node *product) {
    bool is_conv = product->kind == NODE_CONV;
    return is_conv ? product->conv.weights.dims[1] : product->extents[product->axis_count - 1];
}

// Narrows a product to a part of its depth.
static void take_part(Node *product, int64_t begin, int64_t length) {
    const Expr *extent = expr_integer(product->left->graph, length);
    int axis = product->kind == NODE_CONV ? 1 : product->axis_count - 1;
    const Expr *indices[MAX_AXES] = {0};
    indices[axis] = expr_plus(expr_index(axis, extent), begin);
    product->left = expr_substitute(product->left, indices, MAX_AXES);
    product->right = expr_substitute(product->right, indices, MAX_AXES);
    if (product->kind == NODE_CONV) {
        product->conv.input.dims[1] = product->conv.weights.dims[1] = extent;
    } else {
        product->extents[axis] = extent;
    }
}

static bool is_centered_bytes(const Expr *operand) {
    Decoding decoding;
    return operand->tensor && is_decoded(operand->tensor, &decoding) && !decoding.scale;
}

// Differences of bytes are exact as floats, even as halves.
static const Expr *read_as_float(const Expr *operand) {
    Tensor *integers = operand->tensor;
    Tensor *floats = graph_map(operand->graph, THIMBLE_FLOAT32, &integers->shape,
                               expr_convert(inline_load(load_in_place(integers)), VALUE_FLOAT));
    floats->keeps_fp32 = floats->is_constant; // or else they might be quantised again
    return expr_load_if(floats, operand->arguments + 1, operand->arguments[0]);
}

// Changes the operands of a product that has byte weights, and returns its sum as a float.
static const Expr *sum_as_float(Node *product) {
    Weights weights;
    Decoding input;
    if (product->left->type == VALUE_INTEGER && find_weights(product, &weights) &&
        find_byte_input(product, &input)) {
        return read_bytes(product, &input, &weights);
    }
    return expr_accumulator(product->left->graph, VALUE_FLOAT);
}

// Adds a product for each part of the depth, and returns the sum of their results as integers.
static const Expr *sum_in_parts(const Node *product, int64_t length) {
    Tensor *output = product->outputs[0];
    Graph *graph = output->graph;
    int64_t depth = depth_of(product)->max;
    const Expr *total = expr_integer(graph, 0);
    for (int64_t begin = 0; begin < depth; begin += length) {
        Node *part = WORK_NEW(graph->work, Node, 1);
        *part = *product;
        part->origins = (NameList){0};
        node_add_origins(part, product);
        take_part(part, begin, length < depth - begin ? length : depth - begin);
        part->values[0] = sum_as_float(part);
        Tensor *floats = graph_tensor(graph, THIMBLE_FLOAT32, &output->shape);
        floats->name = output->name;
        floats->keeps_fp32 = true;
        floats->producer = part;
        part->outputs[0] = floats;
        LIST_PUSH(graph->work, graph->nodes, part);
        total = expr_add(total, expr_convert(load_in_place(floats), VALUE_INTEGER));
    }
    return total;
}

// The longest part of the depth whose sums are exact as floats; 0 if that is too short.
static int64_t exact_length(const Node *product, double bound) {
    const Expr *depth = depth_of(product);
    if (!expr_is_constant(depth) || (product->kind == NODE_CONV && product->conv.groups > 1)) {
        return 0;
    }
    int64_t longest = (int64_t)((double)depth->max * EXACT_FLOATS / bound);
    int64_t multiple = longest < PART_MULTIPLE ? 1 : PART_MULTIPLE;
    longest -= longest % multiple;
    return longest * MOST_PARTS >= depth->max ? longest : 0;
}

// Moves an integer product of bytes to the kernels for floats, whose results are exact up to 2^24.
// Returns what takes its place.
static Node *sum_in_floats(Node *product, const NodeList *readers) {
    Weights weights;
    Decoding input;
    bool has_weights = find_weights(product, &weights) && find_byte_input(product, &input);
    if (!is_plain_sum(product) || (!has_weights && !(is_centered_bytes(product->left) &&
                                                     is_centered_bytes(product->right)))) {
        return product;
    }
    Node whole = node_as_product(product);
    double largest_weight = has_weights && expr_is(weights.zero, 0) ? -INT8_MIN : UINT8_MAX;
    const Expr *terms = node_extent_product(&whole, whole.reduced);
    double bound = (double)terms->max * UINT8_MAX * largest_weight;
    // A sum that overflows int32 is wrong anyway, so a depth that is dynamic is taken not to.
    bool may_round = is_rounded(product->outputs[0], readers, true) &&
                     (bound <= INT32_MAX || !expr_is_constant(terms));
    bool is_whole = may_round || bound <= EXACT_FLOATS;
    int64_t length = is_whole ? 0 : exact_length(product, bound);
    if (!is_whole && length == 0) {
        return product;
    }
    product->conv.is_exact = true;
    if (!has_weights) {
        product->left = read_as_float(product->left);
        product->right = read_as_float(product->right);
    }
    if (!is_whole) {
        return graph_map_node(product->outputs[0], sum_in_parts(product, length));
    }
    Node *follower =
        store_floats(product, sum_as_float(product), &readers[product->outputs[0]->id]);
    LIST_PUSH(product->left->graph->work, product->left->graph->nodes, product);
    return follower;
}

static void rewrite_floats(Node *product) {
    Weights weights;
    if (!has_byte_weights(product) && find_weights(product, &weights)) {
        Decoding input;
        const Expr *sum =
            read_bytes(product, find_byte_input(product, &input) ? &input : NULL, &weights);
        product->values[0] =
            expr_replace(product->values[0], expr_accumulator(sum->graph, VALUE_FLOAT), sum);
    }
}

void multiply_bytes(Graph *graph, const Target *target) {
    (void)target;
    const NodeList *readers = find_readers(graph);
    const NodeList nodes = begin_refill(graph);
    for (int i = 0; i < nodes.count; i++) {
        Node *node = nodes.items[i];
        build_in_place_of(node);
        if (node->left && node->left->type == VALUE_FLOAT) {
            rewrite_floats(node);
        } else if (node->left && node->left->type == VALUE_INTEGER) {
            node = sum_in_floats(node, readers);
        }
        LIST_PUSH(graph->work, graph->nodes, node);
    }
    end_refill(graph);
}
