// The launch of a convolution or a matrix product. Both become positions, taps and channels.
#include "builder/ir/bytes.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cpu/epilogue.h"
#include "builder/targets/cpu/lower.h"
#include "builder/targets/cpu/shortcuts.h"

#include <inttypes.h>
#include <string.h>

// The node's index on this axis walks the input on the left, and the output in the epilogue.
typedef struct PositionAxis {
    Axis axis;
    const Expr *input_extent;
    const Expr *padding;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
} PositionAxis;

enum {
    LEFT,
    EPILOGUE,
    RIGHT, // has no results if the weights are packed
    FORMULA_COUNT
};

typedef struct ProductLowering {
    Graph *graph;
    PositionAxis positions[CPU_MAX_AXES];
    int position_count;
    Axis input_channels; // of all groups
    Axis output_channels;
    int64_t groups;
    const Expr *group_inputs;
    Formula formulas[FORMULA_COUNT];
    Epilogue epilogue;
    PackedWeights weights;
    int zero; // these two are of a product of bytes
    Tensor *weight_sums;
    Text kernel;
} ProductLowering;

bool product_has_kernel(const Node *node) {
    if (node->left->type != VALUE_FLOAT || node->right->type != VALUE_FLOAT) {
        return false;
    }
    const Convolution *conv = &node->conv;
    for (int axis = 2; node->kind == NODE_CONV && axis < conv->weights.rank; axis++) {
        if (conv->weights.dims[axis]->max > CPU_MAX_STEP ||
            conv->strides[axis - 2] > CPU_MAX_STEP || conv->dilations[axis - 2] > CPU_MAX_STEP) {
            return false;
        }
    }
    return true;
}

static PositionAxis pointwise(Axis axis) {
    return (PositionAxis){.axis = axis,
                          .input_extent = axis.extent,
                          .padding = expr_integer(axis.extent->graph, 0),
                          .taps = 1,
                          .stride = 1,
                          .dilation = 1};
}

static bool is_pointwise(const PositionAxis *position) {
    return position->taps == 1 && position->stride == 1 && expr_is(position->padding, 0) &&
           position->input_extent == position->axis.extent;
}

// A depthwise kernel gives each output the input of the same number, so one with several outputs
// for each input reads a view that repeats the inputs.
static const Expr *repeat_inputs(ProductLowering *product, const Expr *left) {
    const Expr *outputs = product->output_channels.extent;
    const Expr *multiplier = expr_integer(product->graph, outputs->max / product->groups);
    const Expr *indices[] = {NULL, expr_floor_divide(expr_index(1, outputs), multiplier)};
    product->input_channels = whole_axis(1, outputs);
    product->groups = 1;
    return expr_substitute(left, indices, 2);
}

static void describe_conv(ProductLowering *product, PlanBuilder *plan, const Node *node) {
    const Convolution *conv = &node->conv;
    product->positions[product->position_count++] = pointwise(axis_of_node(node, 0));
    for (int axis = 2; axis < conv->input.rank; axis++) {
        product->positions[product->position_count++] =
            (PositionAxis){.axis = axis_of_node(node, axis),
                           .input_extent = conv->input.dims[axis],
                           .padding = conv->pads_before[axis - 2],
                           .taps = conv->weights.dims[axis]->max,
                           .stride = conv->strides[axis - 2],
                           .dilation = conv->dilations[axis - 2]};
    }
    product->input_channels = whole_axis(1, conv->input.dims[1]);
    product->output_channels = axis_of_node(node, 1);
    product->groups = conv->groups;
    product->group_inputs = conv->weights.dims[1];
    Filter filter = {.value = node->right,
                     .shape = conv->weights,
                     .groups = conv->groups,
                     .has_bytes = has_byte_weights(node),
                     .meets_bytes = is_byte_product(node)};
    product->weights = pack_weights(plan, &filter);

    bool is_depthwise = product->weights.layout == CPU_WEIGHTS_DEPTHWISE;
    product->formulas[LEFT] =
        formula_of_operand(is_depthwise ? repeat_inputs(product, node->left) : node->left);
    text_append(&product->kernel, "%s", is_depthwise ? "depthwise conv" : "conv");
    for (int axis = 2; axis < conv->input.rank; axis++) {
        text_append(&product->kernel, "%c%" PRId64, axis == 2 ? ' ' : 'x',
                    conv->weights.dims[axis]->max);
    }
}

static void describe_matmul(ProductLowering *product, PlanBuilder *plan, const Node *node) {
    int depth_axis = node->axis_count - 1;
    int column_axis = node->axis_count - 2;
    for (int axis = 0; axis < column_axis; axis++) {
        product->positions[product->position_count++] = pointwise(axis_of_node(node, axis));
    }
    const Expr *depth = node->extents[depth_axis];
    product->input_channels = whole_axis(depth_axis, depth);
    product->output_channels = axis_of_node(node, column_axis);
    product->groups = 1;
    product->group_inputs = depth;
    product->formulas[LEFT] = formula_of_operand(node->left);
    text_append(&product->kernel, "matmul");

    QuantizedWeights quantized;
    Filter filter = matmul_filter(node);
    if (filter.value && as_quantized_weights(node, &quantized)) {
        const QuantizedMatrix *codes = pack_quantized_weights(&quantized, CPU_PANEL);
        product->weights = (PackedWeights){CPU_WEIGHTS_CODES, THIMBLE_UINT32,
                                           plan_buffer(plan, codes->words), codes};
        text_append(&product->kernel, " int%d weights in blocks of %" PRId64 "%s", codes->bits,
                    codes->block, rounds_input(codes) ? ", rounded input" : "");
    } else if (filter.value) {
        product->weights = pack_weights(plan, &filter);
    } else {
        product->weights = (PackedWeights){CPU_WEIGHTS_FORMULA, THIMBLE_FLOAT32};
        product->formulas[RIGHT] = formula_of_operand(node->right);
    }
}

// The kernels take uint8, so the values of an int8 input count from 128 higher.
static void describe_bytes(ProductLowering *product, const Node *node) {
    ByteOperand left;
    as_byte_operand(node->left, &left);
    product->zero = left.type == THIMBLE_INT8 ? left.zero - INT8_MIN : left.zero;

    const Axis *channels = &product->output_channels;
    const Expr *indices[MAX_AXES] = {0};
    indices[channels->index] = expr_index(0, channels->extent);
    const Expr *sum = expr_substitute(weight_sums(node), indices, MAX_AXES);
    product->weight_sums =
        pack_constant(product->graph, &(Shape){1, {channels->extent}}, sum, THIMBLE_INT32);
}

// The products of a projection have the same positions, and must keep them so.
static bool merge_for_all(ProductLowering *products, int count, const Axis *outer, Axis *inner) {
    Formula formulas[CPU_MOST_PROJECTED * FORMULA_COUNT];
    for (int i = 0; i < count * FORMULA_COUNT; i++) {
        formulas[i] = products[i / FORMULA_COUNT].formulas[i % FORMULA_COUNT];
    }
    bool are_merged = merge_axes(formulas, count * FORMULA_COUNT, outer, inner);
    for (int i = 0; i < count * FORMULA_COUNT; i++) {
        products[i / FORMULA_COUNT].formulas[i % FORMULA_COUNT] = formulas[i];
    }
    return are_merged;
}

static void merge_positions(ProductLowering *product, int product_count) {
    int count = 0;
    for (int i = 0; i < product->position_count; i++) {
        PositionAxis position = product->positions[i];
        if (is_pointwise(&position) && axis_is_trivial(&position.axis)) {
            continue;
        }
        const PositionAxis *outer = count > 0 ? &product->positions[count - 1] : NULL;
        if (outer && is_pointwise(outer) && is_pointwise(&position) &&
            merge_for_all(product, product_count, &outer->axis, &position.axis)) {
            position.input_extent = position.axis.extent;
            count--;
        }
        product->positions[count++] = position;
    }
    product->position_count = count;
    for (int i = 1; i < product_count; i++) {
        product[i].position_count = count;
        memcpy(product[i].positions, product->positions, sizeof product->positions);
    }
}

// A tile spans the last two position axes, and has one set of weights.
static void complete_tile_axes(ProductLowering *product) {
    int shared = 0;
    while (shared < product->position_count &&
           !formula_uses(&product->formulas[RIGHT],
                         &product->positions[product->position_count - 1 - shared].axis)) {
        shared++;
    }
    for (; shared < 2; shared++) {
        int place = product->position_count++;
        for (int moved = 0; moved < shared; moved++, place--) {
            product->positions[place] = product->positions[place - 1];
        }
        product->positions[place] = pointwise(spare_axis(product->graph));
    }
}

static uint32_t optional_operand(Encoder *encoder, Tensor *tensor) {
    return tensor ? encode_operand(encoder, plan_buffer(encoder->plan, tensor)) : CPU_NONE;
}

static SizeId encode_float(Encoder *encoder, float value) {
    return plan_size(encoder->plan, expr_number(encoder->graph, VALUE_FLOAT, value));
}

static void encode_header(Encoder *encoder, const ProductLowering *product, int piece_count) {
    PlanBuilder *plan = encoder->plan;
    const Epilogue *epilogue = &product->epilogue;
    const Expr *outputs = expr_floor_divide(product->output_channels.extent,
                                            expr_integer(product->graph, product->groups));
    Window channels = product->groups == 1 ? product->output_channels.window
                                           : whole_axis(NO_INDEX, outputs).window;
    bool is_packed = product->weights.layout != CPU_WEIGHTS_FORMULA;

    // One statement each: the order in which they add to the plan decides the engine's bytes.
    CpuProductHeader header = {.position_count = (uint32_t)product->position_count,
                               .piece_count = (uint32_t)piece_count,
                               .groups = (uint32_t)product->groups,
                               .weight_layout = product->weights.layout,
                               .weight_type = product->weights.type,
                               .sums_in_output = epilogue->sums_in_output};
    header.inputs = plan_size(plan, product->group_inputs);
    header.outputs = plan_size(plan, outputs);
    header.channels = encode_range(encoder, channels);
    header.weights = is_packed ? encode_operand(encoder, product->weights.buffer) : CPU_NONE;
    header.scale = optional_operand(encoder, epilogue->scale);
    header.bias = optional_operand(encoder, epilogue->bias);
    header.residual = optional_operand(encoder, epilogue->residual);
    header.low = encode_float(encoder, epilogue->low);
    header.high = encode_float(encoder, epilogue->high);
    encode_words(encoder, &header, sizeof header);
}

static void encode_byte_product(Encoder *encoder, const ProductLowering *product) {
    const ByteSteps *steps = &product->epilogue.bytes;
    CpuByteProduct words = {.zero = (uint32_t)product->zero,
                            .rounds = steps->rounds,
                            .residual_zero = (uint32_t)steps->residual_zero};
    words.weight_sums = optional_operand(encoder, product->weight_sums);
    words.inner_factor = encode_float(encoder, steps->inner.factor);
    words.inner_low = encode_float(encoder, steps->inner.low);
    words.inner_high = encode_float(encoder, steps->inner.high);
    words.inner_step = encode_float(encoder, steps->inner_step);
    words.byte_residual = optional_operand(encoder, steps->residual);
    words.residual_scale = encode_float(encoder, steps->residual_scale);
    words.factor = encode_float(encoder, steps->factor);
    encode_words(encoder, &words, sizeof words);
}

static CpuCodes describe_codes(const QuantizedMatrix *codes) {
    return (CpuCodes){.bits = (uint32_t)codes->bits,
                      .block = (uint32_t)codes->block,
                      .block_count = (uint32_t)quantized_blocks(codes),
                      .scale_type = codes->scales->stored_type,
                      .zero_type = codes->zeros ? codes->zeros->stored_type : THIMBLE_UINT8,
                      .zero = (uint32_t)codes->zero,
                      .rounds_input = rounds_input(codes)};
}

static void encode_codes(Encoder *encoder, const QuantizedMatrix *codes) {
    CpuCodes words = describe_codes(codes);
    words.scales = optional_operand(encoder, codes->scales);
    words.zeros = optional_operand(encoder, codes->zeros);
    encode_words(encoder, &words, sizeof words);
}

static void encode_position(Encoder *encoder, const PositionAxis *position) {
    CpuPositionAxis words = {.range = encode_range(encoder, position->axis.window),
                             .taps = (uint32_t)position->taps,
                             .stride = (uint32_t)position->stride,
                             .dilation = (uint32_t)position->dilation};
    words.input_extent = plan_size(encoder->plan, position->input_extent);
    words.padding = plan_size(encoder->plan, position->padding);
    encode_words(encoder, &words, sizeof words);
}

static void encode_product(Encoder *encoder, const ProductLowering *product) {
    Piece *pieces = WORK_NEW(product->graph->work, Piece, CPU_MAX_PIECES);
    int piece_count = split_into_pieces(&product->formulas[LEFT], &product->input_channels, pieces);
    encode_header(encoder, product, piece_count);
    if (product->weights.layout == CPU_WEIGHTS_QUADS) {
        encode_byte_product(encoder, product);
    } else if (product->weights.codes) {
        encode_codes(encoder, product->weights.codes);
    }

    Axis axes[CPU_MAX_AXES];
    int count = product->position_count;
    for (int i = 0; i < count; i++) {
        encode_position(encoder, &product->positions[i]);
        axes[i] = product->positions[i].axis;
    }
    axes[count] = product->input_channels;
    for (int i = 0; i < piece_count; i++) {
        CpuRange channels = encode_range(encoder, (Window){pieces[i].begin, pieces[i].extent});
        encode_words(encoder, &channels, sizeof channels);
        encode_formula(encoder, &pieces[i].formula, axes, count + 1);
    }
    if (product->weights.layout == CPU_WEIGHTS_FORMULA) {
        axes[count + 1] = product->output_channels;
        encode_formula(encoder, &product->formulas[RIGHT], axes, count + 2);
    }
    axes[count] = product->output_channels;
    encode_formula(encoder, &product->formulas[EPILOGUE], axes, count + 1);
}

// A product by codes reads its weights again for each tile of rows that it has prepared.
static size_t room_for_more_rows(const PlanBuilder *plan, const ProductLowering *product) {
    enum {
        MOST_BYTES = 192 * 1024
    };
    if (!product->weights.codes) {
        return 0;
    }
    CpuCodes codes = describe_codes(product->weights.codes);
    int64_t most = codes.rounds_input ? CPU_MOST_ROUNDED_ROWS : CPU_MOST_FLOAT_ROWS;
    int64_t rows =
        plan_bound(plan, product->positions[product->position_count - 1].axis.window.extent);
    size_t bytes =
        rows > 1 ? (size_t)((rows < most ? rows : most) - 1) * cpu_prepared_row_bytes(&codes) : 0;
    return ((bytes < MOST_BYTES ? bytes : MOST_BYTES) + 63) / 64 * 64;
}

// Winograd's method wants room for a few dozen tiles of every input and of a block of outputs.
static size_t welcome_scratch(const Encoder *encoder, const ProductLowering *product,
                              int64_t row_length) {
    enum {
        FEWEST_INPUTS = 8,
        BYTES_PER_INPUT = 7 * 1024,
        FIXED_BYTES = 252 * 1024,
        FEWEST_LINE_INPUTS = 16,
        FEWEST_ROW_INPUTS = 6, // for one row of taps
        SHORTEST_LINE = 32,
        BYTES_PER_LINE_INPUT = 2560,
        FIXED_LINE_BYTES = 180 * 1024,
        MOST_BYTES = 496 * 1024 // two threads stay under 1 MiB
    };
    CpuWords words = {encoder->words.items, (size_t)encoder->words.count};
    CpuProduct encoded;
    cpu_read_product_part(encoder->launch.kind, &words, &encoded);
    size_t inputs = (size_t)product->group_inputs->max;
    size_t line_inputs = inputs * (size_t)product->positions[product->position_count - 2].taps;
    size_t bytes = cpu_product_scratch(&encoded).total;
    if (cpu_suits_winograd(&encoded) && inputs >= FEWEST_INPUTS) {
        bytes += FIXED_BYTES + inputs * BYTES_PER_INPUT;
    } else if (cpu_suits_winograd_lines(&encoded) && inputs >= FEWEST_ROW_INPUTS &&
               line_inputs >= FEWEST_LINE_INPUTS && row_length >= SHORTEST_LINE) {
        bytes += FIXED_LINE_BYTES + line_inputs * BYTES_PER_LINE_INPUT;
    } else {
        return 0;
    }
    return bytes < MOST_BYTES ? bytes : MOST_BYTES;
}

static void describe(ProductLowering *product, PlanBuilder *plan, const Node *node) {
    Graph *graph = node->outputs[0]->graph;
    *product = (ProductLowering){.graph = graph, .kernel = {graph->work}};
    if (node->kind == NODE_CONV) {
        describe_conv(product, plan, node);
    } else {
        describe_matmul(product, plan, node);
    }
    if (product->weights.layout == CPU_WEIGHTS_QUADS) {
        describe_bytes(product, node);
        text_append(&product->kernel, " int8");
    } else if (product->weights.type == THIMBLE_INT8) {
        text_append(&product->kernel, " int8 weights");
    }
    product->epilogue =
        split_epilogue(plan, node, product->output_channels.index, &product->weights);
    product->formulas[EPILOGUE] = product->epilogue.rest;
    text_append(&product->kernel, "%s", describe_epilogue(&product->epilogue));
}

const char *encode_matmuls(Encoder *encoder, const Node *matmuls, int count) {
    ProductLowering *products = WORK_NEW(encoder->graph->work, ProductLowering, (size_t)count);
    for (int i = 0; i < count; i++) {
        describe(&products[i], encoder->plan, &matmuls[i]);
    }
    merge_positions(products, count);
    for (int i = 0; i < count; i++) {
        complete_tile_axes(&products[i]);
        encode_product(encoder, &products[i]);
    }
    encoder->spare_scratch = room_for_more_rows(encoder->plan, products);
    return text_string(&products[count - 1].kernel);
}

const char *encode_conv(Encoder *encoder, const Node *conv) {
    ProductLowering product;
    describe(&product, encoder->plan, conv);
    encode_product(encoder, &product);
    return text_string(&product.kernel);
}

void lower_product(PlanBuilder *plan, const Node *node) {
    ProductLowering product;
    describe(&product, plan, node);
    merge_positions(&product, 1);
    complete_tile_axes(&product);

    const PositionAxis *last = &product.positions[product.position_count - 1];
    double rows = (double)plan_bound(plan, last->axis.window.extent) *
                  (double)plan_bound(plan, last[-1].axis.window.extent);
    AllowedShortcuts allowed = allow_shortcuts(node, &product.weights, rows);
    Encoder encoder = encoder_begin(
        product.graph, plan, allowed.kinds ? CPU_LAUNCH_SHORTCUT_PRODUCT : CPU_LAUNCH_PRODUCT);
    if (allowed.kinds) {
        CpuShortcuts words = {allowed.kinds, encode_float(&encoder, allowed.weight_size)};
        encode_words(&encoder, &words, sizeof words);
    }
    encode_product(&encoder, &product);
    // With no spare scratch, the runtime keeps to the direct method.
    bool is_direct = node->saves_scratch || node->conv.is_exact;
    int64_t row_length = plan_high_estimate(plan, node->extents[node->axis_count - 1]);
    encoder.welcome_scratch = is_direct ? 0 : welcome_scratch(&encoder, &product, row_length);
    encoder.spare_scratch =
        node->saves_scratch ? 0 : room_for_more_rows(plan, &product) + allowed.spare_scratch;
    encoder_finish(&encoder, text_string(&product.kernel));
}
